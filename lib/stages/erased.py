"""The stage in which a prompted model writes the exam's distractors, by erasure."""

from typing import Any, ClassVar

import pandas as pd

from lib.data import Question
from lib.data.question import in_sentences
from lib.models import erasing
from lib.models.settings import ReaderSettings
from lib.stages.corpus import Corpus
from lib.stages.job import Job
from lib.stages.reading import Prompted
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage


def asked(job: Job, corpus: Corpus, questions: Slice, assembler: Any) -> list[Question]:
    """The slice's questions that are among the corpus's test questions, passage by passage."""
    among = {triplet.id for triplet in corpus.triplets(job, "test")}
    chosen = [sample.question for sample in questions.samples(assembler, among)]
    return sorted(chosen, key=lambda question: question.passage_id)  # a hash, so a shuffle


class Erased(Stage):
    """Up to three distractors for each question, as `mcqbook distract` writes them."""

    name: ClassVar = "erased"
    version: ClassVar = 2
    needs_local: ClassVar = ("corpus",)
    model: Prompted
    corpus: Corpus
    reader: ReaderSettings  # whose tokens the slice's rule counts
    questions: Slice

    def describe(self) -> str:
        return f"write distractors by {self.title()} for {self.questions.describe()}"

    def title(self) -> str:
        """Whose distractors these are."""
        return f"erasure with {self.model.title()}"

    def compute(self, job: Job) -> Output:
        from lib.models.reader import assembler

        writer = self.model.load(job)

        def work(chunk: list[Question]) -> pd.DataFrame:
            written = [erasing.distractors(writer, in_sentences(one)) for one in chunk]
            return pd.DataFrame(
                {
                    "id": question.id,
                    "passage": question.passage_id,
                    "texts": [*(one.text for one in wrong), "", "", ""][:3],
                }
                for question, wrong in zip(chunk, written, strict=True)
            )

        questions = asked(job, self.corpus, self.questions, assembler(self.reader))
        table = job.in_chunks("write", questions, 6, work)
        summary = {"questions": len(table), "three": 100 * float(table["texts"].map(all).mean())}
        return Output({"questions": table}, summary)
