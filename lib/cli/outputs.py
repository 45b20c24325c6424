"""The check on `--output`, which every command makes before it does any work."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from lib.errors import UserError


def writable(output: Path, suffixes: Collection[str], inputs: Iterable[str | Path] = ()) -> Path:
    """The path to write, unless it has another suffix, can't be written, or is an input."""
    output = output.expanduser()
    if output.suffix.lower() not in suffixes:
        raise UserError(f"{output}: can't tell the format. End it in {' or '.join(suffixes)}.")
    real = os.path.realpath(output)  # new/../quiz.csv doesn't exist until new is made
    for one in filter(os.path.exists, map(os.path.expanduser, inputs)):
        if os.path.exists(real) and os.path.samefile(real, one):
            raise UserError(f"{output} is the input, which is never overwritten. Choose another.")
    folder = next(one for one in output.absolute().parents if os.path.exists(one))
    if os.path.isdir(real) or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{output}: can't write a file there. Choose another place.")
    return output
