"""What a reader is made of. Kept apart from the model, so that keys need no torch."""

import hashlib
from functools import cache
from pathlib import Path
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
    dropout: bool = True

    def keyed(self) -> Any:
        settings = super().keyed() | {"encoder": model_identity(self.encoder)}
        return {k: v for k, v in settings.items() if k != "duma_layers" or self.head == "duma"}


def model_identity(name: str) -> str:
    """A hub name as it is, and a folder by its content, since paths are never keyed."""
    if not (Path(name) / "config.json").is_file():
        return name
    files = sorted(path for path in Path(name).resolve().iterdir() if path.is_file())
    return digest([_content(path, path.stat().st_mtime_ns) for path in files])


@cache
def _content(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
