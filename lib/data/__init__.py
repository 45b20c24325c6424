"""Questions from the benchmarks, the bundled sample and users' own files.

A dataset is named by one of `BENCHMARKS`, by "sample", or by the path of a file.
"""

from pathlib import Path

from lib.config import digest
from lib.data import benchmarks, sources
from lib.data.benchmarks import BENCHMARKS
from lib.data.files import read, write
from lib.data.question import Question
from lib.data.sources import folder
from lib.errors import UserError

__all__ = [
    "BENCHMARKS",
    "SAMPLE",
    "SPLITS",
    "Question",
    "available",
    "fingerprint",
    "folder",
    "load",
    "read",
    "write",
]

SPLITS = ("train", "dev", "test")
SAMPLE = Path(__file__).with_name("sample.jsonl")


def load(name: str | Path, split: str) -> list[Question]:
    """A split of a dataset, always in the same order. A benchmark is downloaded on first use."""
    name = _checked(name, split)
    return benchmarks.load(name, split) if name in BENCHMARKS else _splits(name)[split]


def fingerprint(name: str | Path, split: str) -> str:
    """What stands for a split in a record's key. A benchmark's needs no data on disk.

    A file's changes with any of its questions, and not with its path or format.
    """
    name = _checked(name, split)
    if name in BENCHMARKS:
        return benchmarks.fingerprint(name, split)
    return digest([split, *map(benchmarks.content, _splits(name).values())])


def available(name: str | Path) -> bool:
    """Whether a dataset, or another of `sources.SOURCES`, is on disk. Downloads nothing."""
    if name in sources.SOURCES:
        return sources.find(str(name)) is not None
    return name == "sample" or Path(name).expanduser().is_file()


def _checked(name: str | Path, split: str) -> str:
    if name not in (*BENCHMARKS, "sample") and not Path(name).expanduser().is_file():
        raise UserError(
            f"'{name}' is neither a dataset nor a file. "
            f"Choose {', '.join(BENCHMARKS)} or sample, or give the path of your own questions."
        )
    if split not in SPLITS:
        raise UserError(f"There is no split called '{split}'. Choose train, dev or test.")
    if (name, split) == ("multirc", "test"):
        raise UserError("MultiRC's test split is not public. Use dev, as the paper does.")
    return str(name)


def _splits(name: str) -> dict[str, list[Question]]:
    """The sample by its ids' prefixes; a user's file by passage, about 80/10/10."""
    if name == "sample":
        questions = read(SAMPLE)
        return {split: [q for q in questions if q.id.startswith(split)] for split in SPLITS}

    questions = read(name)
    if unanswered := [q.id for q in questions if not q.correct and not q.multiple]:
        raise UserError(
            f"{name}: training needs every answer, but {len(unanswered)} of {len(questions)} "
            f"questions have none, starting with id '{unanswered[0]}'. Fill them in or remove them."
        )
    if odd := [q.id for q in questions if q.multiple != questions[0].multiple]:
        raise UserError(
            f"{name}: a reader is trained on one kind of question, but id '{odd[0]}' differs from "
            "the first in `multiple`. Make it true in every row, or split the file."
        )
    passages = sorted({q.passage_id for q in questions})  # hashes, so sorting shuffles
    if len(passages) < len(SPLITS):
        raise UserError(
            f"{name}: train, dev and test need a passage each, but the file has {len(passages)}. "
            "Add questions about other passages."
        )
    tenth = max(1, round(len(passages) / 10))
    held_out = dict(zip(passages, ["dev"] * tenth + ["test"] * tenth, strict=False))
    return {
        split: [q for q in questions if held_out.get(q.passage_id, "train") == split]
        for split in SPLITS
    }
