"""The stage that plants flaws in sound questions, and asks a prompted reader about them."""

import random
from dataclasses import replace
from typing import ClassVar

import pandas as pd

from lib import flaws
from lib.data import Question, evidence
from lib.errors import UserError
from lib.stages.job import Job
from lib.stages.reading import Prompted
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage

SOUND, MOVED_KEY, SECOND_ANSWER = "sound", "key moved", "second right option"


class Flaws(Stage):
    """Each question's `Doubt`: as it is, and with each flaw. Half the articles are for tuning."""

    name: ClassVar = "flaws"
    version: ClassVar = 1
    model: Prompted
    questions: Slice

    def describe(self) -> str:
        return f"look for planted flaws with {self.model.title()} on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        taken = {question.id for question in self.questions.whole()}
        marked = [one for one in evidence.load(self.questions.dataset) if one.question.id in taken]
        if not all(one.reworded for one in marked):
            raise UserError(f"No flaws can be planted in {self.questions.dataset}. Use onestop.")
        tuning = list(dict.fromkeys(one.article for one in marked))[::2]
        reader = self.model.load(job)

        def work(chunk: list[evidence.Marked]) -> pd.DataFrame:
            cases = [(one, *case) for one in chunk for case in planted(one).items()]
            doubts = flaws.doubts(reader, [question for *_, question in cases])
            return pd.DataFrame(
                {"id": question.id, "passage": one.article, "flaw": flaw, **doubt._asdict()}
                for (one, flaw, question), doubt in zip(cases, doubts, strict=True)
            )

        table = job.in_chunks("flaws", marked, 8, work)
        table["tuning"] = table["passage"].isin(tuning)
        return Output({"doubts": table}, {"questions": len(marked)})


def planted(one: evidence.Marked) -> dict[str, Question]:
    """A question as it is; with its key on a random wrong option; and with the evidence, in other
    words, in place of the option that has no support."""
    question = one.question
    wrong = [j for j in range(len(question.options)) if j not in question.correct]
    (spare,) = (mark.option for mark in one.marks if mark.kind == evidence.UNSUPPORTED)
    options = (*question.options[:spare], one.reworded, *question.options[spare + 1 :])
    return {
        SOUND: question,
        MOVED_KEY: replace(question, correct=(random.Random(question.id).choice(wrong),)),
        SECOND_ANSWER: replace(question, options=options),
    }
