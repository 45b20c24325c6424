"""Builds the book, and copies its sources out."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lib import profiles, records
from lib.errors import UserError
from lib.progress import say
from lib.report.site import BUILDING
from lib.report.sources import BOOK

# These read `long` if a profile has no prompted readers.
PROMPTED = ("evidence", "strong_readers", "validity")


def build(profile: str = "cpu", output: Path | None = None) -> Path:
    """Run every chapter in a staging tree, and compile that. Returns the folder of pages."""
    loaded = profiles.load(profile)
    root = records.book_root()
    if root.is_relative_to(records.LIB):
        raise UserError("There is no book here. Make one with `mcqbook init DIR`, and go there.")
    output = (output or root / "_build").resolve()
    staging = output / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    _copy(root, staging, "records")
    environment = os.environ | BUILDING | {"MCQBOOK_RUNS": str(records.local_folder())}

    def call(what: str, *command: Any, **variables: str) -> None:
        done = subprocess.run(
            [sys.executable, *map(str, command)],
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise UserError(f"{what} failed:\n{(done.stdout + done.stderr)[-3000:]}")
        say(f"Done: {what}")

    def execute(notebook: Path) -> None:
        own = profile_of(notebook, loaded)
        options = ["-p", "profile", own, "--cwd", Path.cwd(), "--no-progress-bar"]
        call(
            notebook.stem, "-m", "papermill", notebook, notebook, *options, OMP_NUM_THREADS=threads
        )
        _drop_idle_cells(notebook)

    # Live chapters train, so they start first.
    notebooks = staging.glob("notebooks/*.ipynb")
    chapters = sorted(notebooks, key=_is_live, reverse=True)
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, (os.cpu_count() or 2) // 2))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(execute, chapters))
    jupyter_book = ["-c", "from jupyter_book.cli.main import main; main()", "build", staging]
    call(
        "compiling",
        *jupyter_book,
        "--warningiserror",
        "--keep-going",
        "--quiet",
        MCQBOOK_STAGED=str(root),
    )
    shutil.rmtree(output / "html", ignore_errors=True)
    return (staging / "_build" / "html").rename(output / "html")


def profile_of(notebook: Path, book: profiles.Profile) -> str:
    """The profile that a chapter is built with. Building needs no GPU, even to show its records."""
    if notebook.stem in PROMPTED and not book.prompted.models:
        return "long"
    return "cpu" if book.runtime.device == "cuda" and _is_live(notebook) else book.name


def _is_live(notebook: Path) -> bool:
    return b"live=True" in notebook.read_bytes()


def init(folder: Path) -> None:
    """Copy the book's sources and published records into a new or empty folder."""
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Choose a new one.")
    try:
        _copy(records.bundled_book(), folder)
    except OSError as error:
        raise UserError(f"Can't write {folder}: {error}.") from error


def _copy(root: Path, target: Path, *without: str) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in BOOK:
        if (root / name).is_dir():
            shutil.copytree(
                root / name, target / name, ignore=shutil.ignore_patterns(".*", *without)
            )
        else:
            shutil.copy(root / name, target)


def _drop_idle_cells(path: Path) -> None:
    """Take out papermill's own cell, and any folded one that shows nothing."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    notebook.cells = [
        cell
        for cell in notebook.cells
        if "injected-parameters" not in cell.metadata.tags
        and ("hide-input" not in cell.metadata.tags or cell.outputs)
    ]
    nbformat.write(notebook, path)
