"""The stage that judges whether the exam's distractors are wrong, and give the answer away."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lib.config import digest
from lib.data import Question
from lib.models.hmd.switches import NamesModels
from lib.models.settings import ReaderSettings
from lib.stages.exam import Sitting, mark
from lib.stages.job import Job
from lib.stages.reading import Prompted
from lib.stages.stage import Output

# An option counts as right above these probabilities. Each is the lowest of 0.5, 0.7, 0.8 and 0.9
# at which its judge accused under 5% of the examiners' distractors, on 50 of RACE's dev questions.
JUDGES = {"follows": 0.5, "accepted": 0.9}


class Validity(Sitting, NamesModels):
    """Each judge's probability that each distractor is right, and a guess without the passage."""

    name: ClassVar = "validity"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus",)
    models: ClassVar = ("entailment",)
    reader: ReaderSettings  # whose tokens the slice's rule counts
    judge: Prompted
    entailment: str

    def describe(self) -> str:
        return f"judge whether the distractors are wrong: {self.setter()}"

    def compute(self, job: Job) -> Output:
        from lib.models import judges
        from lib.models.kernels import round_products
        from lib.models.reader import assembler

        reader, inference = self.judge.load(job), job.place(judges.Entailment(self.entailment))
        if self.judge.bf16:
            round_products(inference.model)

        def row(posed: Question) -> dict[str, Any]:
            marks, (_, *texts) = mark(posed), posed.options
            distinct = [*dict.fromkeys(texts)]
            back = [*map(distinct.index, texts)]
            shown = blind_order(posed, marks["valid"] | marks["copy"])
            chosen = shown.options[judges.guess(reader, shown)]
            return {name: marks[name] for name in ("id", "passage", "copy", "valid")} | {
                "follows": inference.follows(posed, distinct)[back],
                "accepted": judges.accepted(reader, posed, distinct)[back],
                "distinct": len({*np.array(texts)[marks["valid"]]}),
                "guessed": chosen == posed.answer,
            }

        _, posed = self.paper(job, assembler(self.reader))
        table = job.in_chunks("judge", posed, 12, lambda chunk: pd.DataFrame(map(row, chunk)))
        shares = {"wrong": np.concatenate(wrong(table)), "guessed": table["guessed"]}
        summary = {name: 100 * float(values.mean()) for name, values in shares.items()}
        return Output({"questions": table}, {"questions": len(table)} | summary)


def blind_order(posed: Question, written: np.ndarray) -> Question:
    """The question without its empty options, and with the answer in a place that its id fixes."""
    others = [text for text, keep in zip(posed.options[1:], written, strict=True) if keep]
    place = int(digest(posed.id), 16) % (1 + len(others))
    options = *others[:place], posed.answer, *others[place:]
    return replace(posed, options=options, correct=(place,))


def right(table: pd.DataFrame) -> list[np.ndarray]:
    """For each question, the distractors that copy the answer or that a judge thinks are right."""
    return [
        row["copy"] | (row["valid"] & np.any([row[x] > JUDGES[x] for x in JUDGES], axis=0))
        for row in table.to_dict("records")
    ]


def wrong(table: pd.DataFrame) -> list[np.ndarray]:
    """For each question, the distractors that are neither empty nor right."""
    return [valid & ~own for valid, own in zip(table["valid"], right(table), strict=True)]
