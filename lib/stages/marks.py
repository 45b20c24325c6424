"""The stage that stores people's marks as numbers, so that the book needs no dataset."""

from typing import ClassVar

import numpy as np
import pandas as pd

from lib.data import evidence
from lib.metrics.words import overlap
from lib.stages.job import Job
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage


class Marks(Stage):
    """For each mark, which sentences it covers, and which ones word overlap would choose."""

    name: ClassVar = "marks"
    version: ClassVar = 1
    questions: Slice

    def describe(self) -> str:
        return f"list the marks on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        taken = {question.id for question in self.questions.whole()}
        table = pd.DataFrame(
            {
                "id": q.id,
                "passage": article,
                "kind": kind,
                "option": j,
                "marked": np.isin(range(len(q.paragraphs)), sentences),
                "overlap": overlap(f"{q.text} {q.options[j]}", q.paragraphs),
                "option_overlap": overlap(q.options[j], q.paragraphs),
            }
            for q, article, marks, _ in evidence.load(self.questions.dataset)
            if q.id in taken
            for kind, j, sentences in marks
        )
        return Output({"marks": table}, {"questions": len(taken), "marks": len(table)})
