"""A reader's answers to any questions, and the paragraphs that push it the wrong way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lib import attribution, flaws, functions
from lib.data import Question, by_sentence
from lib.devices import within_memory
from lib.errors import UserError
from lib.models.inputs import RIGHT, WRONG

if TYPE_CHECKING:
    from lib.models.prompted import PromptedReader
    from lib.models.reader import Reader

CHUNK = 4  # questions that are explained together


@dataclass(frozen=True)
class Explained:
    """A question with its logits [options] and attributions [paragraphs, options].

    Where a reader judges each option alone, its logit here is that of true minus that of false.
    """

    question: Question
    logits: np.ndarray
    attributions: np.ndarray
    read: int  # the paragraphs that the reader saw, wholly or in part
    cut: bool = False
    unit: str = "paragraph"  # or "sentence", where a passage of one block was split
    doubt: flaws.Doubt | None = None  # only a prompted reader has one

    @property
    def confidence(self) -> np.ndarray:
        """The reader's probability for each option."""
        return (special.expit if self.question.multiple else special.softmax)(self.logits)

    @property
    def flags(self) -> list[str]:
        """The flaws that the reader suspects in the question."""
        return self.doubt.flags if self.doubt else []

    @property
    def sources(self) -> list[int | None]:
        """For each option, the paragraph that supports it most, if any does."""
        return [int(a.argmax()) if a.max(initial=0) > 0 else None for a in self.attributions.T]

    @property
    def prediction(self) -> tuple[int, ...]:
        """The options that the reader chooses."""
        if self.question.multiple:
            return tuple(np.flatnonzero(self.logits > 0).tolist())
        return (int(self.logits.argmax()),)

    @property
    def illogical(self) -> list[tuple[int, int]]:
        """(paragraph, option) of each option's most illogical attribution, the largest first."""
        a, correct = self.attributions, self.question.correct
        worst = [
            (int(attribution.illogical_indexes(a, j if j in correct else attribution.NONE)[j]), j)
            for j in range(len(self.logits) if correct else 0)
        ]
        return sorted((at for at in worst if at[0] != attribution.NONE), key=lambda at: -abs(a[at]))

    @property
    def score(self) -> float:
        """The illogical score, which is 0 if the answer is unknown."""
        return sum((abs(float(self.attributions[at])) for at in self.illogical), 0.0)

    def as_json(self) -> dict[str, Any]:
        """The fields that the manual lists."""
        row = {
            "id": self.question.id,
            "unit": self.unit,
            "paragraphs": list(self.question.paragraphs),
            "logits": self.logits.tolist(),
            "attributions": self.attributions.tolist(),
            "prediction": list(self.prediction),
            "confidence": self.confidence.tolist(),
            "sources": self.sources,
            "flags": self.flags,
            "cut": self.cut,
            "paragraphs_read": self.read,
        }
        judged = {
            "correct": list(self.question.correct),
            "illogical_score": self.score,
            "illogical": [{"paragraph": i, "option": j} for i, j in self.illogical],
        }
        return row | judged if self.question.correct else row


def explain(
    reader: "Reader | PromptedReader",
    questions: Sequence[Question],
    method: str | Callable[..., Any] = "erasure",
    sentences: bool = False,
) -> Iterator[Explained]:
    """Each question's explanation, in order. No question is refused after the first of them.

    With `sentences`, a passage of one paragraph is explained sentence by sentence.
    """
    method = functions.resolve("method", method, attribution.METHODS, ("reader", "questions"))
    attribute = attribution.METHODS[method] if isinstance(method, str) else method
    todo: list[Any] = [
        (q, reader.samples_of(by_sentence(q) if sentences else q)) for q in questions
    ]
    for start in range(0, len(todo), CHUNK):
        chunk = todo[start : start + CHUNK]
        asked = [samples[0].question for _, samples in chunk]
        explanations = within_memory(partial(attribute, reader, asked), reader)
        judged = [q for q in asked if q.correct and not q.multiple and flaws.can_doubt(reader)]
        doubts = dict(zip(judged, flaws.doubts(reader, judged), strict=True)) if judged else {}
        for (given, samples), explanation in zip(chunk, explanations, strict=True):
            question, (logits, a) = samples[0].question, map(np.asarray, explanation)
            if not (np.isfinite(logits).all() and np.isfinite(a).all()):
                raise UserError(
                    f"Question {question.id}: the scores are not finite numbers. If the reader's "
                    "training diverged, train it with a lower lr."
                )
            attribution.by_sample(explanation, samples)  # refuses a user's method's wrong shapes
            if samples[0].option is not None:
                logits, a = (x[..., RIGHT] - x[..., WRONG] for x in (logits, a))
            read = max(len(sample.paragraphs) for sample in samples)
            cut = any(sample.tokens > reader.assembler.max_tokens for sample in samples)
            unit = "sentence" if len(question.paragraphs) > len(given.paragraphs) else "paragraph"
            yield Explained(question, logits, a, read, cut, unit, doubts.get(question))
