"""What a reader is made of. Kept apart from the model, so that keys need no torch."""

import hashlib
import os
from functools import cache
from pathlib import Path
from time import time
from typing import Any, Literal

from pydantic import PositiveInt

from lib.config import Config, digest


class ReaderSettings(Config):
    """An encoder, a head, and how a question is laid out for them."""

    encoder: str
    head: Literal["linear", "duma"] = "linear"
    duma_layers: PositiveInt = 1
    max_tokens: PositiveInt = 512
    question_first: bool = False
    spell_speakers: bool = False
    every_blank: bool = False  # share an option such as "nine; bread" among the stem's blanks
    dropout: bool = True
    attention_dropout: bool = True  # the part of dropout that is slow on a CPU

    def keyed(self) -> Any:
        settings = super().keyed() | {"encoder": model_identity(self.encoder)}
        return {k: v for k, v in settings.items() if k != "duma_layers" or self.head == "duma"}


class PromptSettings(Config):
    """An instruction-tuned model, and how a question is laid out for it."""

    model: str
    max_tokens: PositiveInt = 1024  # Flan-T5's 512 is a training length, and no limit
    reverse: bool = False  # list the options last to first, since models favour some letters

    def keyed(self) -> Any:
        return super().keyed() | {"model": model_identity(self.model)}


def model_identity(name: str) -> str:
    """A hub name as it is, and a folder by its content, since paths are never keyed."""
    folder = Path(os.path.expanduser(name))
    if not any((folder / file).is_file() for file in ("config.json", "config.cfg")):  # or spaCy's
        return name
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(p.startswith(".") for p in path.relative_to(folder).parts[:-1])
    ]
    return digest([_content(path.resolve(), _version(path)) for path in files])


def _version(path: Path) -> tuple[float, ...]:
    """What any rewrite of a file changes. Its clock is too coarse to vouch for a very new one."""
    now, stat = time(), path.stat()
    return (now,) if abs(now - stat.st_ctime) < 2 else (stat.st_ctime, stat.st_mtime, stat.st_size)


@cache
def _content(path: Path, version: tuple[float, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
