"""What may go into the book: whole records of the paper's method, with no path in them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lib import data, records
from lib.data.distractors import CORPORA
from lib.errors import UserError
from lib.records import Record
from lib.stages.stage import Stage

MODEL_FILES = ("config.json", "meta.json")  # what marks a Transformers or a spaCy folder


def publish(made: Sequence[tuple[Stage, Record]], with_own: bool = False) -> int:
    """Copy records into the book, and count those that are new. If one is refused, all are."""
    folder = records.published_folder()
    if edits := [code for _, record in made for code in record.edits]:
        raise UserError(
            f"Nothing was published: these records come from {records.edited_code(edits)}. Undo "
            f"the edit, or if it changes no number, run `mcqbook vouch {edits[0]}`."
        )
    public = []
    for stage, record in made:
        record.check(weights=False)
        mine = own(stage)
        record = replace(record, info=record.info | description(stage)) if mine else record
        if _has(folder, record):
            continue
        if mine and not with_own:
            raise UserError(
                f"Nothing was published: these records were made from your own {mine[0]}. Its "
                "name, its questions' ids, any text that a model recites from it, and a function's "
                "source would go into the book. If you mean that, add --own-data."
            )
        public.append(record)
    for record in public:
        records.publish(record, folder)
    return len(public)


def own(stage: Stage) -> list[str]:
    """The names of the user's files, model folders and functions that a stage is made from."""
    functions = [
        f"function {parent['name']}"
        for place, _, parent in _texts(stage.settings())
        if place[-1] == "digest"
    ]
    return [*map(_name, paths(stage)), *functions]


def paths(stage: Stage) -> list[str]:
    """The settings of a stage and its inputs that are paths."""
    texts = _texts(stage.settings())
    return list(dict.fromkeys(text for place, text, _ in texts if _is_path(place, text)))


def description(stage: Stage) -> dict[str, Any]:
    """A record's `about` and `config`, with only the last part of each path."""
    about, config = stage.describe(), stage.settings()
    for place, text, parent in list(_texts(config)):
        if _is_path(place, text):
            parent[place[-1]] = _name(text)
            about = about.replace(text, _name(text)) if os.sep in text else about
    return {"about": about, "config": config}


def _texts(value: Any, place: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str, Any]]:
    """Each string in some settings, with the keys that lead to it and what holds it."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, str):
            yield (*place, key), item, value
        elif isinstance(item, dict | list):
            yield from _texts(item, (*place, key))


def _is_path(place: tuple[Any, ...], text: str) -> bool:
    if place[-1] == "file":
        return True
    if place[-1] == "dataset" or place[-2:] == ("source", "name"):
        return text not in (*data.PUBLIC, *CORPORA, "sample")
    folder = os.path.expanduser(text)
    return os.path.isabs(folder) or any(os.path.isfile(f"{folder}/{one}") for one in MODEL_FILES)


def _name(path: str) -> str:
    return os.path.basename(os.path.abspath(os.path.expanduser(path)))


def _has(folder: Path, record: Record) -> bool:
    """Whether the book has this very record, and whole."""
    with suppress(UserError):
        there = Record.open(folder / record.folder.name)
        there.check()
        return there.info == record.info
    return False
