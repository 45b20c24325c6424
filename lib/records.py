"""A record on disk: `record.json`, Parquet tables, and a `local` folder that is never published."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from lib.config import digest
from lib.errors import UserError

FORMAT = 1
LIB = Path(__file__).parent
SCIENCE = (
    *("data", "models", "metrics", "training", "stages"),
    *("attribution.py", "losses.py"),
)
FIELDS = {"stage", "key", "config", "inputs", "digest", "files", "summary", "created", "code"}


@dataclass(frozen=True)
class Record:
    """What a stage left. `info` is its `record.json`."""

    folder: Path
    info: dict[str, Any]
    published: bool = False

    @classmethod
    def open(cls, folder: Path, published: bool = False) -> "Record":
        """Read a record's description. Its files are checked when they are read."""
        try:
            info = json.loads((folder / "record.json").read_bytes())
            if info["format"] > FORMAT:
                raise UserError(
                    f"The record {folder} has format {info['format']}, and this version of "
                    f"mcqbook reads up to {FORMAT}. Upgrade mcqbook."
                )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(folder, "record.json") from error
        if not info.keys() >= FIELDS:
            raise _damaged(folder, "record.json")
        return cls(folder, info, published)

    @property
    def summary(self) -> dict[str, Any]:
        """The stage's own few numbers."""
        return self.info["summary"]

    @property
    def has_local(self) -> bool:
        """Whether the weights and other unpublished files are on this machine."""
        return all((self.folder / name).exists() for name in self.info["files"])

    def local(self) -> Path:
        """The folder of weights and other unpublished files, checked."""
        for name in self.info["files"]:
            if name.startswith("local/"):
                self._checked(name)
        return self.folder / "local"

    def table(self, name: str) -> pd.DataFrame:
        """A table by name, whether published or local."""
        file = f"{name}.parquet"
        return pd.read_parquet(
            self._checked(file if file in self.info["files"] else f"local/{file}")
        )

    def _checked(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or _checksum(path) != self.info["files"].get(name):
            raise _damaged(self.folder, name)
        return path


def _damaged(folder: Path, name: str) -> UserError:
    return UserError(
        f"The record {folder} is damaged: {name} is missing or has changed. Delete that folder "
        "and run again, or restore it if it is a published one."
    )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(draft: Path, folder: Path, tables: dict[str, pd.DataFrame], info: dict[str, Any]) -> None:
    """Complete the record in `draft`, then move it to `folder` in one step."""
    for name, table in tables.items():
        table.to_parquet(draft / f"{name}.parquet", index=False, compression="zstd")
    paths = sorted(path for path in draft.rglob("*") if path.is_file())
    files = {path.relative_to(draft).as_posix(): _checksum(path) for path in paths}
    weights = [checksum for name, checksum in files.items() if name.endswith(".safetensors")]
    info = {"format": FORMAT, **info, "digest": digest(weights or files), "files": files}
    text = json.dumps(info | provenance(), indent=1, ensure_ascii=False)
    (draft / "record.json").write_text(text + "\n", encoding="utf-8")
    _move(draft, folder)


def publish(record: Record, published: Path) -> None:
    """Copy a record without its local files."""
    draft = published / f".{record.folder.name}"
    shutil.copytree(
        record.folder, draft, ignore=shutil.ignore_patterns("local"), dirs_exist_ok=True
    )
    _move(draft, published / record.folder.name)


def _move(draft: Path, folder: Path) -> None:
    replaced = draft.with_name(f"{draft.name}.replaced")
    shutil.rmtree(replaced, ignore_errors=True)
    if folder.exists():
        folder.rename(replaced)
    draft.rename(folder)
    shutil.rmtree(replaced, ignore_errors=True)


def local_folder() -> Path:
    """Where this machine's records go."""
    return Path(os.environ.get("MCQBOOK_RUNS") or book_root(Path.cwd()) / "runs").resolve()


def published_folder() -> Path:
    """Where the book's records are."""
    return book_root() / "book" / "records"


def book_root(otherwise: Path | None = None) -> Path:
    """The book around the working directory, else `otherwise`, else the one that came with lib."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "_toc.yml").is_file() and (folder / "book" / "records").is_dir():
            return folder
    return otherwise or bundled_book()


def bundled_book() -> Path:
    """The book's sources: inside the package in a wheel, and beside it in a checkout."""
    return LIB / "_book" if (LIB / "_book").is_dir() else LIB.parent


@cache
def science_code() -> str:
    """A hash of the source that decides results."""
    paths = [path for name in SCIENCE for path in (LIB / name, *(LIB / name).rglob("*"))]
    return digest([p.read_text(encoding="utf-8") for p in sorted(paths) if p.suffix == ".py"])


@cache
def provenance() -> dict[str, Any]:
    """The code and packages of this process."""
    commit = None
    if (LIB.parent / ".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        commit = subprocess.run(describe, cwd=LIB, capture_output=True, text=True).stdout.strip()
    names = ("torch", "transformers", "accelerate", "numpy", "pandas", "pyarrow")
    packages = {"python": platform.python_version()} | {n: metadata.version(n) for n in names}
    return {"commit": commit, "code": science_code(), "packages": packages}
