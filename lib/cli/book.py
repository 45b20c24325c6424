"""Commands that build the book, and that give an installed package its own copy."""

from pathlib import Path
from typing import Annotated

import typer

from lib.cli.experiments import ProfileName


def build(
    profile: ProfileName = "cpu",
    output: Annotated[Path | None, typer.Option(help="Where to build, instead of _build.")] = None,
) -> None:
    """Run every chapter on the records that exist, and compile the book."""
    from lib.report import book

    print(f"The book is at {book.build(profile, output) / 'index.html'}")


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Copy the book's notebooks, pages and published records into a new folder."""
    from lib.report import book

    book.init(folder)
    print(f"The book's sources are in {folder}. Build it there with `mcqbook build`.")
