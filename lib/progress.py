"""Bars and notes for a person. A book build sets MCQBOOK_QUIET to keep them out of its pages."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from lib.devices import is_main

_IN_BAR = ContextVar("in_bar", default=False)


def _silent() -> bool:
    return bool(os.environ.get("MCQBOOK_QUIET")) or not is_main()


def _stream() -> Any:
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")  # where stderr is red
    return sys.stdout if in_notebook else sys.stderr


def say(message: str) -> None:
    """Tell the person who is waiting."""
    if not _silent():
        print(message, file=_stream(), flush=True)


@contextmanager
def bar(name: str, total: int, done: int = 0, delay: float = 2) -> Iterator[Any]:
    """A bar with the time left, after `delay` seconds. In a log or a notebook it moves seldom.

    Work that is a step of another bar shows none of its own.
    """
    with tqdm(
        desc=name,
        total=total,
        initial=done,
        file=_stream(),
        disable=_silent() or _IN_BAR.get(),
        mininterval=0.2 if sys.stderr.isatty() else 10,
        delay=delay,
    ) as shown:
        before = _IN_BAR.set(True)
        try:
            yield shown
        finally:
            _IN_BAR.reset(before)
