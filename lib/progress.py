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


def say(message: str) -> None:
    """Tell the person who is waiting."""
    if not _silent():
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")  # where stderr is red
        print(message, file=sys.stdout if in_notebook else sys.stderr, flush=True)


@contextmanager
def bar(name: str, total: int, done: int = 0) -> Iterator[Any]:
    """A bar with the time left. In a log or a notebook it moves only now and then.

    Work that is a step of another bar shows none of its own.
    """
    pause = 0.2 if sys.stderr.isatty() else 10
    hidden = _silent() or _IN_BAR.get()
    with tqdm(
        desc=name, total=total, initial=done, disable=hidden, mininterval=pause, delay=2
    ) as shown:
        before = _IN_BAR.set(True)
        try:
            yield shown
        finally:
            _IN_BAR.reset(before)
