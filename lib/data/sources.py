"""Where the datasets come from: download them once, and read them without unpacking."""

import errno
import gzip
import hashlib
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lib.errors import UserError


@dataclass(frozen=True)
class Download:
    """An official file, and its place in the data folder."""

    path: str
    url: str
    checksum: str | None = None  # "sha256:..." or "git:...", a blob id; None if none is published


@dataclass(frozen=True)
class Source:
    """A dataset's files, and where people who unpack its archive end up with its content."""

    downloads: tuple[Download, ...]
    unpacked: tuple[str, ...] = ()


_GITHUB = "https://raw.githubusercontent.com"
_DREAM = f"{_GITHUB}/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
_DREAM_SHA256 = {
    "train": "90942ddea1b56231a0ad2097dc5f115ce1face1cfb86f029041e5bad38e68566",
    "dev": "9d5af2e580d809c73872a7dd43fe93d0b07c6f6086b04a9a9a1917603009d961",
    "test": "d96d7d0752f7eab1ea8f165a582430f35653c428d36633ab4d7f26fc14946c3a",
}
_EVIDENCE_SHA256 = {
    1: "de99b7591a7e4963cc0a0462415cca2d2684ddbf4b807b9b6fd4739a8b0c383f",
    2: "c5b58baf5be34cb0fda0ea19c24ea87faf17f8d2b5216588182748e4340d3e5a",
}


def _archive(path: str, url: str, checksum: str | None, *unpacked: str) -> Source:
    return Source((Download(path, url, checksum),), unpacked)


SOURCES = {
    "dream": Source(
        tuple(
            Download(f"dream/{split}.json", f"{_DREAM}/data/{split}.json", f"sha256:{checksum}")
            for split, checksum in _DREAM_SHA256.items()
        )
    ),
    "race": _archive(
        "RACE.tar.gz",
        "http://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz",
        "sha256:b2769cc9fdc5c546a693300eb9a966cec6870bd349fbc44ed5225f8ad33006e5",
        "RACE",
    ),
    "multirc": _archive(
        "mutlirc-v2.zip",  # the misspelling is the publisher's
        "https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip",
        None,
        "splitv2",
        "mutlirc-v2",
    ),
    "race-c": _archive(
        "race-c/data.zip",
        "https://github.com/mrcdata/race-c/raw/master/data.zip",
        "git:086c01047734bc30a25621c353f786a794c60810",
        "race-c/data",
    ),
    "race-dg": _archive(
        "race-dg/data.tar.gz",
        "https://github.com/Yifan-Gao/Distractor-Generation-RACE/raw/master/data/data.tar.gz",
        "git:58fd42a9db75fb6ab355bebff12c43146624f6e5",
        "race-dg/data",
    ),
    "onestop": _archive(
        "onestop_qa.zip",
        f"{_GITHUB}/berzak/onestop-qa/7a058755e1ff0d3f835a67109c669c7e294d4239"
        "/annotations/onestop_qa.zip",
        "sha256:4e9baf4c09797505f7841466d06f521c3d675f7855a987b96c1b3d1fe9ada1ff",
        "onestop_qa",
        "onestop_qa.json",
    ),
    "race-evidence": Source(
        tuple(
            Download(
                f"race-evidence/race_middle_dev_evidence_annotator{n}.json",
                f"{_GITHUB}/nlpdata/evidence/1fb761fa70c27744457f8493344fdf7de23118c6"
                f"/annotation/race_middle_dev_evidence_annotator{n}.json",
                f"sha256:{checksum}",
            )
            for n, checksum in _EVIDENCE_SHA256.items()
        )
    ),
    "glove.6B": _archive(
        "glove.6B.zip", "https://nlp.stanford.edu/data/glove.6B.zip", None, "glove.6B"
    ),
    "glove.840B": _archive(
        "glove.840B.300d.zip",
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        None,
        "glove.840B.300d",
        "glove.840B.300d.txt",
    ),
}


def folder() -> Path:
    """The data folder: `MCQBOOK_DATA`, or else `mcqbook` in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("MCQBOOK_DATA") or cache / "mcqbook").expanduser().absolute()


def find(name: str) -> Path | None:
    """The archive or folder that holds a source, if it is on disk."""
    source = SOURCES[name]
    files = [folder() / download.path for download in source.downloads]
    if all(file.is_file() for file in files):
        return files[0] if len(files) == 1 else files[0].parent
    return next((path for place in source.unpacked if (path := folder() / place).exists()), None)


def fetch(name: str, check: Callable[[Path], object] | None = None) -> Path:
    """The archive or folder that holds a source, which is downloaded on first use.

    A download with no published checksum is kept only if `check` raises no UserError on it.
    """
    if path := find(name):
        return path
    for download in SOURCES[name].downloads:
        if not (folder() / download.path).is_file():
            _download(download, check)
    return fetch(name)


def members(path: Path, pattern: str = "*") -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name and lines of each file in an archive or folder whose name ends like `pattern`.

    Lines are streamed, so use a member's before asking for the next. The order is arbitrary.
    """

    def wanted(name: str) -> bool:
        member = PurePosixPath(name)
        return member.match(pattern) and not member.name.startswith(".")

    def lines(file: Iterable[bytes] | None) -> Iterator[bytes]:
        with _reading(path):
            yield from file or ()

    with _reading(path):
        if path.suffix == ".zip" or (not path.suffix and path.is_file()):  # or a new download
            with zipfile.ZipFile(path) as zipped:
                for info in zipped.infolist():
                    if not info.is_dir() and wanted(info.filename):
                        with zipped.open(info) as file:
                            yield info.filename, lines(file)
        elif path.suffix == ".gz":
            with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
                for entry in tar:
                    if entry.isfile() and wanted(entry.name):
                        yield entry.name, lines(tar.extractfile(entry))
                stream.read()  # the CRC comes after the last member
        else:
            for item in path.rglob("*") if path.is_dir() else [path]:
                name = item.relative_to(path.parent).as_posix()
                if wanted(name) and item.is_file():
                    with item.open("rb") as file:
                        yield name, lines(file)


def damaged(path: Path, cause: str) -> UserError:
    """The error for a copy in the data folder that can't be used."""
    return UserError(
        f"{path} is damaged or is not the official data: {cause}. "
        "Delete it to have it downloaded again, or replace it with a good copy."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UserError(f"{error.filename} may not be read. Change its permissions.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
        raise damaged(path, str(error)) from error


def _download(download: Download, check: Callable[[Path], object] | None) -> None:
    """Pooch downloads to a scratch file, and moves it into place once it has been checked."""
    import pooch
    import requests

    target, (kind, _, expected) = folder() / download.path, (download.checksum or "").partition(":")

    def get(url: str, name: str, _: object) -> None:
        (file := Path(name)).unlink()  # or it would keep a scratch file's private permissions
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)(url, name, None)
        if kind == "git":
            blob = b"blob %d\0" % file.stat().st_size + file.read_bytes()
            if hashlib.sha1(blob).hexdigest() != expected:
                raise ValueError("wrong blob id")
        elif not kind:
            zipfile.ZipFile(file).close()  # a zip ends with its index, so a cut-off one fails
            if check:
                check(file)

    registry = {target.name: download.checksum if kind == "sha256" else None}
    by_hand = f"Try again, or download it yourself and save it as {target}."
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        store = pooch.Pooch(target.parent, "", registry, {target.name: download.url})
        store.fetch(target.name, downloader=get)
    except requests.HTTPError as error:
        raise UserError(f"The download failed with {error}. {by_hand}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise UserError(f"The download of {download.url} was cut off. {by_hand}") from error
    except requests.RequestException as error:
        raise UserError(f"Can't reach {download.url}: is the network down? {by_hand}") from error
    except (ValueError, zipfile.BadZipFile, UserError) as error:
        raise UserError(f"{download.url} gave an incomplete or wrong file. {by_hand}") from error
    except OSError as error:
        remedy = "Free some space" if error.errno == errno.ENOSPC else "Make the folder writable"
        raise UserError(
            f"Can't save {target}: {error.strerror or 'Permission denied'}. {remedy}, "
            "or set MCQBOOK_DATA elsewhere."
        ) from error
