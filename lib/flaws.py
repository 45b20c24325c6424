"""Two flaws that a prompted reader can find in a question: a wrong key, and a second answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from lib.data import Question
from lib.models.inputs import RIGHT

WRONG_KEY, TWO_RIGHT = "the key may be wrong", "two options may be right"
# Set for Flan-T5-base, so that each is passed by 5% of the sound questions of OneStopQA's
# odd-numbered articles.
THRESHOLDS = {WRONG_KEY: 0.29, TWO_RIGHT: 0.56}


class Doubt(NamedTuple):
    """What a reader makes of a question. Its `rival` is its favourite apart from the key."""

    confidence: np.ndarray  # in each option, averaged over two orders of the options
    rival: int | None = None  # None if the question has no key
    chosen: float = 0.0  # the confidence in the rival
    key_right: float = 0.0  # the probability of "yes", when the key is proposed by itself
    rival_right: float = 0.0

    @property
    def flags(self) -> list[str]:
        """The flaws that it suspects."""
        return [name for name, value in suspicions(self).items() if value > THRESHOLDS[name]]


def suspicions(doubt: Any) -> dict[str, Any]:
    """How strongly a `Doubt`, or each row of a table of them, points to each flaw."""
    return {
        WRONG_KEY: doubt.chosen * (1 - doubt.key_right),
        TWO_RIGHT: doubt.chosen * doubt.key_right * doubt.rival_right,
    }


def can_doubt(reader: Any) -> bool:
    """Whether a reader can be asked about one option alone, as a prompted one can."""
    return hasattr(reader.assembler, "judging")


def doubts(reader: Any, questions: Sequence[Question]) -> list[Doubt]:
    """Ask each question with its options in both orders, then about its key and rival alone."""
    turned = [replace(question, options=question.options[::-1]) for question in questions]
    pairs = zip(reader.score(questions), reader.score(turned), strict=True)
    confidences = [(softmax(first) + softmax(second[::-1])) / 2 for first, second in pairs]
    rivals = [*map(_rival, questions, confidences)]
    alone = [
        reader.assembler.judging(question, j)
        for question, rival in zip(questions, rivals, strict=True)
        if rival is not None
        for j in (question.correct[0], rival)
    ]
    yes = (float(softmax(logits)[RIGHT]) for logits in reader.score(alone))
    return [
        Doubt(p) if j is None else Doubt(p, j, float(p[j]), next(yes), next(yes))
        for p, j in zip(confidences, rivals, strict=True)
    ]


def _rival(question: Question, confidence: np.ndarray) -> int | None:
    others = [j for j in range(len(confidence)) if j not in question.correct]
    return max(others, key=lambda j: confidence[j]) if question.correct and others else None
