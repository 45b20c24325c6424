"""A record on disk: `record.json`, Parquet tables, and a `local` folder that is never published."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt, ValidationError

from lib.config import digest
from lib.errors import UserError

FORMAT = 1
LIB = Path(__file__).parent
SCIENCE = (
    *("data", "models", "metrics", "training", "stages"),
    *("attribution.py", "flaws.py", "losses.py"),
)
# These decide no number in a record. What is read from a user's file is in the key instead.
NOT_SCIENCE = (
    *(f"data/{name}.py" for name in ("answers", "columns", "files", "layouts", "values")),
    *("data/sheets.py", "data/sources.py", "data/workbooks.py", "metrics/intervals.py"),
    *(
        f"stages/{name}.py"
        for name in ("forecast", "job", "notices", "publishing", "stage", "store", "verify")
    ),
)
CHECKED = "checked-code.txt"  # in book/records: the science code that is the paper's method
EDITED = "edited"  # among local records: those of edited code whose place the paper's method holds
# Logits hardly repeat, so a dictionary of values would only add to them.
PARQUET: dict[str, Any] = {"compression": "zstd", "compression_level": 19, "use_dictionary": False}
PATHS = "paths.json"  # in a local record: its config with the paths that record.json leaves out


class _Hardware(BaseModel, strict=True):
    device: str = "unknown"
    name: str = "unknown"
    instructions: str = ""
    threads: PositiveInt = 1
    processes: PositiveInt = 1
    token_budget: PositiveInt | None = None
    gradient_checkpointing: bool = False


class _Description(BaseModel, strict=True, allow_inf_nan=False):
    """The fields of `record.json`. One that has a default may be absent."""

    stage: str
    key: str
    config: dict[str, Any]
    inputs: dict[str, str]
    digest: str
    files: dict[Annotated[str, Field(pattern=r"^([^./\\][^/\\]*/)*[^/\\]+$")], str]
    summary: dict[str, Any]
    created: NonNegativeFloat
    code: str
    input_code: list[str] = []
    sizes: dict[str, int] = {}
    version: int = 1
    about: str = ""
    seconds: NonNegativeFloat = 0
    processor_seconds: NonNegativeFloat = 0
    tokens: int = 0
    hardware: _Hardware = _Hardware()
    commit: str | None = None
    packages: dict[str, str] = {}
    note: str = ""


_NOT_FILLED = {"input_code", "sizes", "note"}  # these stay absent, and the others get their default
FIELDS = {name for name, field in _Description.model_fields.items() if field.is_required()}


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
            checked = _Description.model_validate(info).model_dump(exclude=_NOT_FILLED)
        except ValidationError as error:
            field = error.errors()[0]["loc"][0]
            raise _damaged(folder, f'"{field}" in record.json') from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(folder, "record.json") from error
        hardware = checked["hardware"] | info.get("hardware", {})
        return cls(folder, checked | info | {"hardware": hardware}, published)

    @property
    def summary(self) -> dict[str, Any]:
        """The stage's own few numbers."""
        return self.info["summary"]

    @property
    def has_local(self) -> bool:
        """Whether the weights and other unpublished files are on this machine."""
        return all((self.folder / name).exists() for name in self.info["files"])

    @property
    def edits(self) -> list[str]:
        """The science code, other than the paper's method, that made it or any of its inputs."""
        return sorted({self.info["code"], *self.info.get("input_code", [])} - vouched())

    @property
    def warning(self) -> str:
        """What to tell whoever is shown this record or uses its model. Usually nothing."""
        edits = self.edits
        return f"{self.folder.name} comes from {edited_code(edits)}." if edits else ""

    def check(self, weights: bool = True) -> None:
        """Fail if a file has changed. Without `weights`, local files are judged by their size."""
        for name in self.info["files"]:
            path = self.folder / name
            if not name.startswith("local/") or (weights and path.exists()):
                self._checked(name)
            elif path.exists():
                size = path.stat().st_size
                if size != self.info.get("sizes", {}).get(name, size or None):
                    raise _damaged(self.folder, name)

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


def edited_code(hashes: Iterable[str]) -> str:
    """The words for some `Record.edits`."""
    named = [one + " as it is now" * (one == science_code()) for one in sorted(set(hashes))]
    return f"edited science code ({', '.join(named)}), not from the paper's method"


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
        table.to_parquet(draft / f"{name}.parquet", index=False, **PARQUET)
    paths = sorted(path for path in draft.rglob("*") if path.is_file() and path != draft / PATHS)
    files = {path.relative_to(draft).as_posix(): _checksum(path) for path in paths}
    weights = [checksum for name, checksum in files.items() if name.endswith(".safetensors")]
    info = {"format": FORMAT, **info, "digest": digest(weights or files), "files": files}
    sizes = {name: (draft / name).stat().st_size for name in files}
    _describe(draft, info | {"sizes": sizes} | provenance())
    move(draft, folder)


def publish(record: Record, published: Path) -> None:
    """Copy a record's description and its checked tables, and none of its local files."""
    draft = published / f".{record.folder.name}"
    try:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for name in record.info["files"]:
            if not name.startswith("local/"):
                shutil.copyfile(record._checked(name), draft / name)
        _describe(draft, record.info)
        move(draft, published / record.folder.name)
    except OSError as error:
        raise UserError(
            f"Can't write to {published}: {error.strerror or error}. The records there are "
            "unharmed. Make room or allow writing, and publish again."
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _describe(folder: Path, info: dict[str, Any]) -> None:
    text = json.dumps(info, indent=1, ensure_ascii=False)
    (folder / "record.json").write_text(text + "\n", encoding="utf-8")


def move(draft: Path, folder: Path) -> None:
    """Put a whole record in the place of whatever is at `folder`."""
    folder.parent.mkdir(exist_ok=True)
    replaced = folder.with_name(f".{folder.name}.replaced")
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


def _science() -> dict[Path, str]:
    paths = [path for name in SCIENCE for path in (LIB / name, *(LIB / name).rglob("[!.]*.py"))]
    return {
        path: path.read_text(encoding="utf-8")
        for path in sorted(paths)
        if path.is_file() and path.relative_to(LIB).as_posix() not in NOT_SCIENCE
        if ".ipynb_checkpoints" not in path.parts  # JupyterLab's copy of a file that was opened
    }


_AT_START = _science()


@cache
def science_code() -> str:
    """A hash of the source that decides results, as it was when this process started."""
    return digest(list(_AT_START.values()))


def check_science(imported_too: bool) -> None:
    """Refuse to compute if `science_code` may no longer stand for the code that would run."""
    for path, text in _science().items():
        module = ".".join(path.relative_to(LIB.parent).with_suffix("").parts)
        running = module.removesuffix(".__init__") in sys.modules
        if text != _AT_START.get(path) and (imported_too or not running):
            raise UserError(
                f"{path} has changed since Python started, so a record couldn't say which code "
                "made it. Restart the kernel, or run the command again. Finished stages are kept."
            )


def vouched() -> set[str]:
    """The science code that this book, or the package's own, counts as the paper's method."""
    files = {published_folder() / CHECKED, bundled_book() / "book" / "records" / CHECKED}
    texts = [file.read_text(encoding="utf-8-sig") for file in files if file.is_file()]
    return {word for text in texts for word in re.sub("#.*", "", text).split()}


def is_edited() -> bool:
    """Whether lib's science code is one that nobody has vouched for."""
    return science_code() not in vouched()


def vouch(code: str) -> bool:
    """Count some science code as the paper's method from now on. False if it already is."""
    if not re.fullmatch("[0-9a-f]{16}", code):
        raise UserError(f"{code!r} is not a hash of science code, which has 16 hex digits.")
    if code in vouched():
        return False
    file = published_folder() / CHECKED
    try:
        with file.open("a+", encoding="utf-8") as lines:
            lines.seek(0)
            lines.write("\n" * (lines.read()[-1:] not in "\n") + f"{code}\n")
    except OSError as error:
        raise UserError(f"Can't write {file}: {error.strerror}.") from error
    return True


def provenance() -> dict[str, Any]:
    """The code and packages of this process, and what its user says of the run."""
    note = os.environ.get("MCQBOOK_NOTE", "").strip()
    return {"code": science_code(), **_versions()} | ({"note": note} if note else {})


@cache
def _versions() -> dict[str, Any]:
    commit = None
    if (LIB.parent / ".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        commit = subprocess.run(describe, cwd=LIB, capture_output=True, text=True).stdout.strip()
    names = ("torch", "transformers", "accelerate", "numpy", "pandas", "pyarrow")
    packages = {"python": platform.python_version()} | {n: metadata.version(n) for n in names}
    return {"commit": commit, "packages": packages}
