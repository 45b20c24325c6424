"""A reader's answers to any questions, and the paragraphs that push it the wrong way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lib import attribution
from lib.data import Question
from lib.errors import UserError
from lib.models.inputs import RIGHT, WRONG

if TYPE_CHECKING:
    from lib.models.reader import Reader

CHUNK = 16  # questions whose erasures are batched together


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
            "logits": self.logits.tolist(),
            "attributions": self.attributions.tolist(),
            "prediction": list(self.prediction),
            "cut": self.cut,
            "paragraphs_read": self.read,
        }
        judged = {
            "correct": list(self.question.correct),
            "illogical_score": self.score,
            "illogical": [{"paragraph": i, "option": j} for i, j in self.illogical],
        }
        return row | judged if self.question.correct else row


def explain(reader: "Reader", questions: Sequence[Question]) -> Iterator[Explained]:
    """Each question's explanation, in order. Any refusal comes before the first of them."""
    alone = reader.outputs == 2
    if not alone and (several := [q.id for q in questions if q.multiple]):
        raise UserError(
            f"Question {several[0]} may have several right options, and this reader picks one. "
            "Use a reader that was trained on such questions: `mcqbook train reader --set "
            "dataset=multirc` makes one."
        )
    todo = [(q, reader.assembler.samples(replace(q, multiple=alone))) for q in questions]
    for start in range(0, len(todo), CHUNK):
        chunk = todo[start : start + CHUNK]
        found = iter(attribution.leave_one_out(reader.score, [s for _, of in chunk for s in of]))
        for question, samples in chunk:
            columns = []  # the logits, over a row for every paragraph
            for _, (logits, a) in zip(samples, found, strict=False):
                rows = np.pad(
                    np.vstack([logits, a]), ((0, len(question.paragraphs) - len(a)), (0, 0))
                )
                columns.append(rows[:, [RIGHT]] - rows[:, [WRONG]] if alone else rows)
            table, read = np.hstack(columns), max(len(s.paragraphs) for s in samples)
            cut = any(s.tokens > reader.assembler.max_tokens for s in samples)
            yield Explained(question, table[0], table[1:], read, cut)
