"""Bars and notes for a person. A book build sets MCQBOOK_QUIET to keep them out of its pages."""

import os
import sys
from typing import Any

from tqdm import tqdm

from lib.devices import is_main


def _silent() -> bool:
    return bool(os.environ.get("MCQBOOK_QUIET")) or not is_main()


def say(message: str) -> None:
    """Tell the person who is waiting."""
    if not _silent():
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")  # where stderr is red
        print(message, file=sys.stdout if in_notebook else sys.stderr, flush=True)


def bar(name: str, total: int, done: int = 0) -> Any:
    """A bar with the time left. In a log or a notebook it moves only now and then."""
    pause = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc=name, total=total, initial=done, disable=_silent(), mininterval=pause, delay=2)
