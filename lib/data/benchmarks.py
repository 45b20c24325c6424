"""DREAM, RACE, RACE-C and MultiRC, from their own formats to questions."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lib.config import digest
from lib.data import paragraphs, sources, values
from lib.data.question import Question

_MARK = re.compile(r"<b>Sent \d+: </b>|<br>")
_LABELS = {"1": True, "true": True} | dict.fromkeys(("0", "false", "-1", "none", ""), False)


def dream(dialogues: Any) -> Iterator[Question]:
    """A DREAM file. Each turn of a dialogue is a paragraph."""
    for turns, questions, name in dialogues:
        for n, item in enumerate(questions):
            correct = (item["choice"].index(item["answer"]),)
            yield Question(f"{name}#{n}", turns, item["question"], item["choice"], correct)


def race(exam: Any, prefix: str = "") -> Iterator[Question]:
    """A RACE or RACE-C file: one article and its questions."""
    passage = paragraphs.split(exam["article"])
    items = zip(exam["questions"], exam["options"], exam["answers"], strict=True)
    for n, (text, options, letter) in enumerate(items):
        yield Question(f"{prefix}{exam['id']}#{n}", passage, text, options, (ord(letter) - 65,))


def multirc(document: Any) -> Iterator[Question]:
    """A MultiRC file. Each marked sentence is a paragraph."""
    for entry in document["data"]:
        marked = _MARK.split(entry["paragraph"]["text"])
        passage = tuple(filter(None, map(str.strip, marked)))
        for n, item in enumerate(entry["paragraph"]["questions"]):
            options = tuple(answer["text"] for answer in item["answers"])
            correct = tuple(i for i, answer in enumerate(item["answers"]) if answer["isAnswer"])
            yield Question(f"{entry['id']}#{n}", passage, item["question"], options, correct, True)


def superglue(entry: Any) -> Iterator[Question]:
    """A passage of SuperGLUE's MultiRC. Its sentences are not marked, so we find them."""
    text = _MARK.sub("\n", values.text(entry["passage"]["text"], "passage"))
    passage = tuple(paragraphs.sentences(text, glued=False))
    for n, item in enumerate(entry["passage"]["questions"]):
        options = tuple(values.text(answer["text"], "option") for answer in item["answers"])
        labels = [_LABELS[str(answer.get("label")).lower()] for answer in item["answers"]]
        correct = tuple(i for i, label in enumerate(labels) if label)
        asked = values.text(item["question"], "question")
        yield Question(f"{entry['idx']}#{n}", passage, asked, options, correct, True)


# What the parsers raise on JSON of another shape, and `json` on what isn't JSON.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

# For each benchmark, the names of a split's files and their parser.
_FORMATS = {
    "dream": ("{split}.json", lambda data, split: dream(data)),
    "race": ("{split}/*/*.txt", lambda data, split: race(data)),
    "multirc": ("{split}_*-fixedIds.json", lambda data, split: multirc(data)),
    "race-c": ("{split}/*.txt", lambda data, split: race(data, f"college-{split}-")),
}
BENCHMARKS = tuple(_FORMATS)
_FINGERPRINTS = json.loads(Path(__file__).with_name("fingerprints.json").read_bytes())


def content(questions: Iterable[Question]) -> str:
    """A digest of what the questions say, however they were stored."""
    return digest(
        [(q.id, q.paragraphs, q.text, q.options, q.correct, q.multiple) for q in questions]
    )


def fingerprint(name: str, split: str) -> str:
    """The digest of an official split. RACE-C's rests on its archive's published blob id."""
    if name in _FINGERPRINTS:
        return _FINGERPRINTS[name][split]
    return digest([sources.SOURCES[name].downloads[0].checksum, split])


def parse(name: str, split: str, path: Path) -> list[Question]:
    """A split from an archive or folder, with its files in the order of their names."""
    pattern, parser = _FORMATS[name]
    files = {}
    for member, lines in sources.members(path, pattern.format(split=split)):
        try:
            files[member] = list(parser(json.loads(b"".join(lines)), split))
        except MALFORMED as error:
            raise sources.damaged(path, f"{member} is not in the format of {name}") from error
    if not files:
        raise sources.damaged(path, f"it has no {split} split")
    return [question for member in sorted(files) for question in files[member]]


def load(name: str, split: str) -> list[Question]:
    """An official split: downloaded if need be, and checked against its fingerprint."""
    path = sources.fetch(name, lambda new: [_verified(name, s, new) for s in _FINGERPRINTS[name]])
    return list(_verified(name, split, path))


@cache
def _verified(name: str, split: str, path: Path) -> tuple[Question, ...]:
    questions = parse(name, split, path)
    if name in _FINGERPRINTS and content(questions) != fingerprint(name, split):
        raise sources.damaged(
            path, f"the {len(questions):,} {split} questions differ from {name}'s"
        )
    return tuple(questions)
