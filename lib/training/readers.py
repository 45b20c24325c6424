"""Training a reader: which paragraphs to erase, and the call that `fit` and the stages share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from lib import attribution
from lib.attribution import NONE, Explanation
from lib.data import Question
from lib.devices import Runtime
from lib.errors import UserError
from lib.models.inputs import RIGHT, Sample
from lib.models.reader import Reader
from lib.training import loop
from lib.training.checkpoints import Checkpoints
from lib.training.objectives import ReaderObjective
from lib.training.schedule import Schedule


def to_erase(sample: Sample, explanation: Explanation, penalty: Any = "paper") -> np.ndarray:
    """The paragraph to erase for each of a sample's logits, or NONE."""
    (logits, a), label = explanation, sample.label
    assert label is not None
    if penalty == "margin":  # for all options, the one whose removal most raises log P(c_r)
        without = np.vstack([logits, logits - a])  # as row 0, the whole passage wins a tie
        return np.full(len(logits), log_softmax(without, axis=1)[:, label].argmax() - 1)
    indexes = attribution.illogical_indexes(a, label)
    if sample.option is not None:
        indexes[RIGHT] = NONE  # MultiRC keeps only the index of the *wrong* logit
    return indexes


def explained(explanations: Any, samples: list[list[Sample]], source: str) -> list[Explanation]:
    """Someone's explanation of each question, checked, as one for each of its samples."""
    explanations = list(explanations) if isinstance(explanations, Iterator) else explanations
    whole = isinstance(explanations, Sequence) and len(explanations) == len(samples)
    if not (whole and all(isinstance(one, tuple) and len(one) == 2 for one in explanations)):
        kind = type(explanations).__name__
        size = f" of {len(explanations)}" if isinstance(explanations, Sequence) else ""
        raise UserError(
            f"{source} must give a list with an Explanation(logits, attributions) for each of the "
            f"{len(samples)} questions, in order. It gave a {kind}{size}."
        )
    try:
        return [one for pair in map(attribution.by_sample, explanations, samples) for one in pair]
    except (UserError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{source} doesn't fit the questions. {error}") from error


def prepare(
    reader: Reader,
    questions: list[Question],
    dev: list[Question] | None,
    against: Sequence[Explanation] | None,
    penalty: Any,
    seed: int,
) -> tuple[list[Sample], list[Sample], list[np.ndarray]]:
    """`fit`'s questions as training samples, dev samples, and the paragraphs to erase."""
    for question in (*questions, *(dev or ())):
        if not isinstance(question, Question):
            raise UserError(
                f"fit needs questions, not a {type(question).__name__}. Get them from "
                "lib.data.load or lib.data.read."
            )
        if not (question.correct or question.multiple):
            raise UserError(f"Question {question.id} has no answer, which training needs.")
    if any(question.multiple for question in questions):
        reader.judge_options_alone(seed)
    grouped = [reader.samples_of(question) for question in questions]
    samples = [sample for group in grouped for sample in group]
    held_out = [sample for question in dev or () for sample in reader.samples_of(question)]
    if against is None:
        return samples, held_out, []
    pairs = zip(samples, explained(against, grouped, "against="), strict=True)
    return samples, held_out, [to_erase(sample, one, penalty) for sample, one in pairs]


def train(
    reader: Reader,
    samples: Sequence[Sample],
    schedule: Schedule,
    seed: int,
    runtime: Runtime,
    indexes: Sequence[Any] = (),
    alpha: float = 0.0,
    penalty: str | Callable[..., Any] = "paper",
    dev: Sequence[Sample] = (),
    checkpoints: Checkpoints | None = None,
) -> pd.DataFrame:
    """Train in place. In the log, loss = cross_entropy + α · penalty, each a mean over a step."""

    def accuracy() -> dict[str, float]:
        scores = [x for start in range(0, len(dev), 256) for x in reader.score(dev[start:][:256])]
        right = [x.argmax() == sample.label for x, sample in zip(scores, dev, strict=True)]
        return {"dev_accuracy": 100 * float(np.mean(right))}

    objective = ReaderObjective(reader, samples, indexes, alpha, penalty)
    log = loop.train(
        reader, objective, schedule, seed, runtime, accuracy if dev else None, checkpoints
    )
    return log.assign(
        **{name: log[name] / log["examples"] for name in ("cross_entropy", "penalty")}
    )
