"""A dataset by name: its splits, what stands for them in a key, and how it is scored."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from lib.config import digest
from lib.data import benchmarks, evidence, files, sources
from lib.data.benchmarks import BENCHMARKS
from lib.data.columns import Unclear
from lib.data.question import Question
from lib.errors import UserError
from lib.progress import say

SPLITS = ("train", "dev", "test")
PUBLIC = (*BENCHMARKS, *evidence.MARKED)  # the datasets that are known by name, and not by a path
SAMPLE = Path(__file__).with_name("sample.jsonl")


@dataclass(frozen=True)
class Level:
    """The questions of a benchmark whose ids start with `prefix`."""

    title: str
    prefix: str
    shares: dict[str, float] = field(hash=False)  # of each official held-out split


@dataclass(frozen=True)
class About:
    """How a dataset is scored. The last held-out split and the last metric make its headline."""

    title: str
    held_out: tuple[str, ...] = ("dev", "test")
    metrics: tuple[str, ...] = ("accuracy",)
    levels: tuple[Level, ...] = ()


_TRUE_OR_FALSE = ("F1m", "EM0", "F1a")
_MIDDLE = {"dev": 1436 / 4887, "test": 1436 / 4934}
_HIGH = {split: 1 - share for split, share in _MIDDLE.items()}
_ABOUT = {
    "dream": About("DREAM"),
    "race": About(
        "RACE", levels=(Level("RACE-M", "middle", _MIDDLE), Level("RACE-H", "high", _HIGH))
    ),
    "multirc": About("MultiRC", ("dev",), _TRUE_OR_FALSE),
    "race-c": About("RACE-C"),
    "sample": About("sample"),
    "onestop": About("OneStopQA", ("test",)),
    "race-evidence": About("RACE-M", ("test",)),
    "multirc-evidence": About("MultiRC", ("test",), _TRUE_OR_FALSE),
    "sample-evidence": About("sample", ("test",)),
}
_SPLIT_FILE = re.compile(r"(train|dev|val|valid|validation|test)(-\d+-of-\d+[-\w]*)?(\.\w+)", re.I)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset as it was when it was opened. Editing its files doesn't change it."""

    name: str
    splits: dict[str, list[Question]] = field(default_factory=dict, repr=False)
    contents: tuple[str, ...] = ()  # a digest of each split. A benchmark holds neither.

    def load(self, split: str) -> list[Question]:
        """A split, always in the same order. A benchmark is downloaded on first use."""
        self._check(split)
        if self.name in evidence.MARKED:
            return [one.question for one in evidence.load(self.name)]
        return list(self.splits[split]) if self.splits else benchmarks.load(self.name, split)

    def fingerprint(self, split: str) -> str:
        """What stands for a split in a record's key. A benchmark's needs no data on disk.

        A file's changes with any of its questions, and not with its path or format.
        """
        self._check(split)
        if self.splits:
            return digest([split, *self.contents])
        return benchmarks.fingerprint(self.name, split)

    def _check(self, split: str) -> None:
        if split not in SPLITS:
            raise UserError(f"There is no split called '{split}'. Choose train, dev or test.")
        if self.name in evidence.MARKED and split != "test":
            raise UserError(f"{self.name} is only for testing, so it has no {split} split.")
        if self.name in _ABOUT and split not in ("train", *_ABOUT[self.name].held_out):
            title = _ABOUT[self.name].title
            raise UserError(f"{title}'s {split} split is not public. Use dev, as the paper does.")


def dataset(name: str | Path) -> Dataset:
    """A dataset as it is now. Its files are read again only if they have changed."""
    if name in PUBLIC:
        return Dataset(str(name))
    path = SAMPLE if name == "sample" else Path(name).expanduser()
    if not name or not path.exists():
        raise UserError(
            f"'{name}' is neither a dataset nor a file. "
            f"Choose {', '.join(BENCHMARKS)} or sample, or give the path of your own questions."
        )
    parts = _split_files(path) if path.is_dir() else [("train", path)]
    stamps = tuple(_stamp(file) for _, file in parts)
    return _read(name == "sample", path, tuple(parts), stamps)


def load(name: str | Path, split: str) -> list[Question]:
    """A split of a dataset, always in the same order. A benchmark is downloaded on first use."""
    return dataset(name).load(split)


def fingerprint(name: str | Path, split: str) -> str:
    """What stands for a split of a dataset in a record's key."""
    return dataset(name).fingerprint(split)


def available(name: str | Path) -> bool:
    """Whether a dataset, or another of `sources.SOURCES`, is on disk. Downloads nothing."""
    if name in sources.SOURCES:
        return sources.find(str(name)) is not None
    return name == "sample" or (bool(name) and Path(name).expanduser().exists())


def title(name: str | Path) -> str:
    """A dataset's name for a person. A file is named without its folder, and is not opened."""
    return _ABOUT[str(name)].title if name in _ABOUT else Path(name).absolute().name


def about(name: str | Path) -> About:
    """How a dataset is scored. Files with true-or-false options get MultiRC's metrics."""
    if name in _ABOUT:
        return _ABOUT[str(name)]
    if available(name) and load(name, "dev")[0].multiple:
        return About(title(name), metrics=_TRUE_OR_FALSE)
    return About(title(name))


def _split_files(folder: Path) -> list[tuple[str, Path]]:
    """Each split's file, or its shards as the Hugging Face Hub names them."""
    parts: list[tuple[str, Path]] = []
    first: dict[str, re.Match[str]] = {}
    for file in sorted(folder.glob("*")):
        if name := _SPLIT_FILE.fullmatch(file.name):
            if name[3].lower() not in (*files.FORMATS, ".json", ".txt"):
                continue
            split = name[1].lower() if name[1].lower() in SPLITS else "dev"
            other = first.setdefault(split, name)
            if other is not name and not (name[2] and other[2] and name[3] == other[3]):
                raise UserError(
                    f"{folder}: both {other[0]} and {name[0]} could be the {split} split. "
                    "Move one out of the folder."
                )
            parts.append((split, file))
    if "train" not in first:
        raise UserError(
            f"{folder}: a dataset's folder needs a file such as train.csv, beside its dev and "
            "test files. Rename them, or give the path of one file."
        )
    return parts


def _stamp(file: Path) -> tuple[object, ...]:
    """What changes when a file does. A small one can be edited within a tick of the clock."""
    try:
        status = file.stat()
        content = status.st_size < 100_000 and file.read_bytes()
    except OSError as error:
        raise UserError(f"{file}: can't read it: {error.strerror}. Check the path.") from error
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, content


@lru_cache(maxsize=8)
def _read(sample: bool, path: Path, parts: tuple[tuple[str, Path], ...], _: object) -> Dataset:
    splits: dict[str, list[Question]] = {}
    for split in SPLITS:
        if sample:
            splits[split] = [q for q in files.read(path) if q.id.startswith(split)]
        elif shards := [file for part, file in parts if part == split]:
            splits[split] = files.numbered([q for file in shards for q in _answered(file)])
    every = [question for questions in splits.values() for question in questions]
    if odd := [q.id for q in every if q.multiple != every[0].multiple]:
        raise UserError(
            f"{path}: a reader is trained on one kind of question, but id '{odd[0]}' differs from "
            "the first in `multiple`. Make it true in every row, or split the file."
        )
    if missing := [split for split in SPLITS if split not in splits]:
        splits |= _hold_out(splits["train"], missing, parts[-1][1] if len(parts) == 1 else path)
        if path.is_dir():
            say(f"{path} has no {' or '.join(missing)} file, so part of train is held out instead.")
    trained = {question.paragraphs for question in splits["train"]}
    if seen := sum(q.paragraphs in trained for q in (*splits["dev"], *splits["test"])):
        say(f"{path}: {seen:,} dev or test questions are about a passage that is also in train.")
    return Dataset(str(path), splits, tuple(benchmarks.content(splits[one]) for one in SPLITS))


def _answered(file: Path) -> list[Question]:
    try:
        questions = files.read(file)
    except Unclear as error:  # training takes no options for reading
        raise UserError(
            f"{error.fault} {error.edit}, or train on a copy made in Python: "
            f'data.write("copy.csv", data.read({str(file)!r}, {error.argument})).'
        ) from error
    if not any(question.correct for question in questions):
        raise UserError(
            f"{file}: training needs answers, and it has none. Fill them in, or leave the file out."
        )
    if unanswered := [q.id for q in questions if not q.correct and not q.multiple]:
        raise UserError(
            f"{file}: training needs every answer, but {len(unanswered)} of {len(questions)} "
            f"questions have none, starting with id '{unanswered[0]}'. Fill them in or remove them."
        )
    return questions


def _hold_out(
    questions: list[Question], splits: list[str], path: Path
) -> dict[str, list[Question]]:
    """A tenth of the passages for each of `splits`, and the rest for training."""
    ids = {q.paragraphs: q.passage_id for q in {q.paragraphs: q for q in questions}.values()}
    passages = sorted(set(ids.values()))  # hashes, so sorting shuffles
    if len(passages) <= len(splits):
        raise UserError(
            f"{path}: train, dev and test need a passage each, but the file has {len(passages)}. "
            "Add questions about other passages."
        )
    tenth = max(1, round(len(passages) / 10))
    held_out = dict(zip(passages, [one for one in splits for _ in range(tenth)], strict=False))
    return {
        split: [q for q in questions if held_out.get(ids[q.paragraphs], "train") == split]
        for split in ("train", *splits)
    }
