"""The book's test questions for someone's own generator, and its scores on the book's metrics."""

from dataclasses import replace
from typing import Any

import pandas as pd

from lib.data import Question
from lib.data.triplet import detokenise
from lib.errors import UserError
from lib.experiments import distractor_plans, exam_plan, exam_scores, generator_scores
from lib.experiments.generator_scores import MEAN_BLEU, MEANING, WORDS, Measure, Row
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate
from lib.report.tables import NOT_RUN
from lib.stages.corpus import Corpus

RIVAL = "HMD-Net"


def main_corpus(lab: Lab) -> str:
    """The corpus that every system is tested on."""
    if not lab.profile.distractors.corpora:
        raise UserError("There is no corpus for distractors. Set `dataset` to race or to a file.")
    return lab.profile.distractors.corpora[0]


def questions(lab: Lab) -> list[Question]:
    """The test questions as they were written, each with its answer as its only option."""
    corpus = distractor_plans.corpus(lab.profile.distractors, main_corpus(lab))
    record = lab.store.find(corpus)
    test = Corpus.read(record if record and record.has_local else lab.store.redo(corpus), "test")
    written = {question.id: question for question in corpus.source.questions("test")}
    return [
        replace(q, options=(q.options[q.correct[0]],), correct=(0,), multiple=False)
        if (q := written.get(one.id))
        else Question(
            one.id,
            tuple(map(detokenise, one.sentences)),
            detokenise(one.question),
            (detokenise(one.answer),),
            (0,),
        )
        for one in test
    ]


def score(lab: Lab, name: str, exam: bool = False) -> pd.DataFrame:
    """One of the profile's `submitted` files beside HMD-Net: each metric, over the three positions.

    With `exam`, its distractors are judged too, and a reader sits the exam with them.
    """
    stages: list[Any] = [
        distractor_plans.submitted(lab.profile.distractors, main_corpus(lab))[name]
    ]
    sittings = exam_plan.sittings(lab.profile)
    if exam and not exam_plan.judgements(lab.profile):
        raise UserError("The exam needs exam_judged=true, and a reader for the corpus's dataset.")
    lab.compute(stages)
    rows = []
    measures = {"mean BLEU": MEAN_BLEU} | {m: Measure((m,)) for m in (*WORDS, *MEANING)}
    for metric, measure in measures.items():
        ours, theirs = (generator_scores.estimate(lab, Row(x), measure) for x in (name, RIVAL))
        rows += [_row(metric, ours, theirs)] if ours else []
    if exam:
        rival = [RIVAL] * (("baseline", RIVAL) in sittings and rows[0][RIVAL] != NOT_RUN)
        judged = exam_plan.judgements(lab.profile)
        stages = [sittings["baseline", one] for one in (exam_plan.OWN, *rival, name)]
        lab.compute([*stages, *(judged[one] for one in (*rival, name))])
        standing = exam_scores.standing(lab)
        for quantity in (exam_scores.WRONG, exam_scores.FOOLED, exam_scores.GUESSED):
            ours, theirs = (standing.get(one, {}).get(quantity) for one in (name, RIVAL))
            rows.append(_row(f"{quantity} (%)", ours, theirs))
    return pd.DataFrame(rows)


def _row(metric: str, ours: Estimate | None, theirs: Estimate | None) -> dict[str, object]:
    lead = ours - theirs if ours and theirs else NOT_RUN
    return {
        "Metric": metric,
        "Yours": ours or NOT_RUN,
        RIVAL: theirs or NOT_RUN,
        "Paired difference": lead,
    }
