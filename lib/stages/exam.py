"""The stage that joins the two parts: a reader sits an exam whose wrong options are replaced."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, cast, get_args

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from lib import attribution
from lib.data import Question
from lib.data.triplet import detokenise, tokenise
from lib.errors import UserError
from lib.metrics.generation import jaccard, same_words
from lib.stages.corpus import Corpus
from lib.stages.erased import Erased, asked
from lib.stages.generating import Generate
from lib.stages.job import Job
from lib.stages.judging import Trivial, written
from lib.stages.reading import TrainReader
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage
from lib.stages.submitted import Submitted

Written = Literal["the exam's own", "from other questions"]


class Sitting(Stage):
    """What the exam's stages share: its questions, with one source's distractors."""

    source: Generate | Erased | Submitted | Written | Trivial
    corpus: Corpus  # only its test questions have generated distractors
    questions: Slice

    def setter(self) -> str:
        """Whose distractors these are."""
        return self.source if isinstance(self.source, str) else self.source.title()

    def paper(self, job: Job, assembler: Any) -> tuple[list[Question], list[Question]]:
        """The questions in their original form, and as they are posed."""
        originals = asked(job, self.corpus, self.questions, assembler)
        if self.source in get_args(Written):
            lenders = originals if self.source == "the exam's own" else strangers(originals)
            texts = [[x for j, x in enumerate(q.options) if j not in q.correct] for q in lenders]
        else:
            by_id = written(job, cast(Any, self.source), self.corpus)["jaccard"]
            texts = [by_id[question.id] for question in originals]
        return originals, list(map(pose, originals, texts))


class Exam(Sitting):
    """A reader's logits with one source's distractors. The answer is option 0; no text is kept."""

    name: ClassVar = "exam"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus", "model")
    model: TrainReader
    attributed: PositiveInt = 50
    tf32: bool = False  # quicker and coarser products, on NVIDIA's cards from Ampere on

    def describe(self) -> str:
        return f"examine {self.model.title()} with distractors: {self.setter()}"

    def compute(self, job: Job) -> Output:
        reader = self.model.load(job, self.tf32)
        if reader.outputs == 2:
            raise UserError("The exam needs questions with one right option, not `multiple` ones.")
        originals, posed = self.paper(job, reader.assembler)

        def samples(questions: Sequence[Question]) -> list[Any]:
            return [reader.assembler.samples(question)[0] for question in questions]

        def sit(chunk: list[Question]) -> pd.DataFrame:
            return pd.DataFrame(map(mark, chunk)).assign(logits=reader.score(samples(chunk)))

        def sit_original(chunk: list[Question]) -> pd.DataFrame:
            pairs = zip(chunk, reader.score(samples(chunk)), strict=True)
            return pd.DataFrame({"known": logits.argmax() == q.correct[0]} for q, logits in pairs)

        def explain(chunk: list[Question]) -> pd.DataFrame:
            explanations = attribution.leave_one_out(reader.score, samples(chunk))
            support = [attribution.extremes(one.attributions)[0] for one in explanations]
            return pd.DataFrame({"id": [question.id for question in chunk], "support": support})

        table = job.in_chunks("sit", posed, 64, sit)
        if self.source == "the exam's own":
            table = table.join(job.in_chunks("original", originals, 64, sit_original))
        support = job.in_chunks("attribute", posed[: self.attributed], 16, explain)
        summary = {"questions": len(table), "fooled": 100 * float(fooled(table).mean())}
        return Output({"questions": table, "support": support}, summary)


def strangers(questions: list[Question]) -> list[Question]:
    """For each question, the next that is about another passage; failing that, just the next."""
    ring = questions * 2
    return [
        next((q for q in ring[n + 1 :] if q.paragraphs != one.paragraphs), ring[n + 1])
        for n, one in enumerate(questions)
    ]


def plain(option: str) -> str:
    """Lower case, normal spacing and no final stop, so that style gives no option away."""
    return detokenise(tokenise(detokenise(option.lower()))).rstrip(" .!?")


def pose(question: Question, distractors: Sequence[str]) -> Question:
    """The question with its answer first and then these distractors, all written alike."""
    options = question.answer, *distractors
    return replace(question, options=tuple(map(plain, options)), correct=(0,), multiple=False)


def mark(posed: Question) -> dict[str, Any]:
    """Which distractors copy the answer, which are valid, and how much each shares with it."""
    answer, *texts = map(tokenise, posed.options)
    copy = np.array([same_words(text, answer) for text in texts])
    return {
        "id": posed.id,
        "passage": posed.passage_id,
        "copy": copy,
        "valid": ~copy & [not same_words(text, "") for text in texts],
        "overlap": np.array([jaccard(text, answer) for text in texts], np.float32),
    }


def fooled(table: pd.DataFrame, below: float = np.inf) -> np.ndarray:
    """Whether a valid distractor, whose overlap with the answer is `below` this, outscores it."""
    rows = table[["logits", "valid", "overlap"]].itertuples(index=False)
    return np.array([(valid & (j < below) & (x[1:] > x[0])).any() for x, valid, j in rows])
