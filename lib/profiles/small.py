"""What the setting `small` does: the same models, on a few questions, with one seed."""

from typing import Any

from pydantic import BaseModel

from lib import data
from lib.data.distractors import CORPORA
from lib.profiles.distractors import DistractorSetup
from lib.profiles.exam import ExamSetup
from lib.profiles.prompted import PromptedSetup
from lib.profiles.readers import ReaderSetup

# The most that each setting may be. A slice's is its number of samples.
SLICES = {"train": 12, "score": 12, "attribute": 12}
READERS = {"epochs": 1, "batch": 4, "revisit": 12}
DISTRACTORS = {
    **{"train_questions": 64, "dev_questions": 12, "test_questions": 16},
    **{"steps": 20, "batch": 16, "validate_every": 10, "beam": 10, "max_length": 20},
    **{"pretrained_steps": 6, "pretrained_batch": 8},
}
EXAM = {"exam_questions": 8, "exam_attributed": 2}
PROMPTED = 6  # samples of each dataset
SHORT = 200  # tokens: a benchmark has enough passages this short, and a user's file may not


def limits(section: BaseModel) -> dict[str, Any]:
    """The changes that make a part of a profile small. None of them makes a setting larger."""
    if isinstance(section, ReaderSetup):
        changes = _at_most(section, READERS) | _one_short_run(section)
        for name, size in SLICES.items():
            rule = getattr(section, name)
            most = {"size": size // max(1, len(rule.levels))}
            most |= {"fits": SHORT} if section.dataset in data.BENCHMARKS else {}
            changes[name] = dict(rule) | _at_most(rule, most)
        return changes
    if isinstance(section, DistractorSetup):
        short = {"article_tokens": SHORT} if set(section.corpora) <= set(CORPORA) else {}
        return _at_most(section, DISTRACTORS | short) | _one_short_run(section)
    if isinstance(section, ExamSetup):
        return _at_most(section, EXAM) | {"exam_fits": None}
    if isinstance(section, PromptedSetup):
        few = {
            name: {one: min(size or PROMPTED, PROMPTED) for one, size in sizes.items()}
            for name, sizes in (("read", section.read), ("marked", section.marked))
        }
        return few | {"models": section.models[:1]}
    return {}


def _at_most(section: BaseModel, most: dict[str, int]) -> dict[str, Any]:
    return {name: min(getattr(section, name) or limit, limit) for name, limit in most.items()}


def _one_short_run(section: ReaderSetup | DistractorSetup) -> dict[str, Any]:
    return {"seeds": section.seeds[:1], "warmup": min(section.warmup, 0.1)}
