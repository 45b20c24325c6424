"""How often each source of distractors fools a reader, and what it draws on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from lib.experiments import exam_plan, generator_scores
from lib.experiments.exam_plan import OTHER, OWN, READERS
from lib.experiments.frame import Records, Result
from lib.metrics.generation import corpus_scores
from lib.metrics.intervals import Estimate, mean_where, weights
from lib.models.selection import MAX_OVERLAP
from lib.stages.exam import fooled
from lib.stages.validity import JUDGES, right, wrong

# The quantities of `validity`. All but the last are percentages.
WRONG, RIGHT, THREE = "wrong", "right in disguise", "three distinct"
FOOLED, GUESSED, BLEU = "reader fooled", "guessed without the passage", "mean BLEU"
BY_JUDGE = {"follows": "follows from the answer", "accepted": "accepted from the passage"}

Sheets = dict[tuple[str, str], pd.DataFrame | None]
"""Each question's outcome, by reader and source. None where that has not been run."""


def sheets(lab: Records) -> Sheets:
    """Every sitting's marks. `known` questions are those answered rightly in the original form."""
    stages, judges = exam_plan.sittings(lab.profile), exam_plan.judgements(lab.profile)
    marks: Sheets = {}
    for (reader, source), stage in stages.items():
        table, own = lab.table(stage, "questions"), lab.table(stages[reader, OWN], "questions")
        support = lab.table(stage, "support")
        judged = lab.table(judges[source], "questions") if judges else table
        if table is None or own is None or support is None or judged is None:
            marks[reader, source] = None
            continue
        if judges:  # an option that is right fools no one
            table["valid"] = wrong(judged)
        pairs = zip(support["support"], table["valid"], strict=False)
        drawn = [x[1:][valid].mean() if valid.any() else np.nan for x, valid in pairs]
        marks[reader, source] = table[["id", "passage"]].assign(
            known=own["known"],
            fooled=100.0 * fooled(table),
            unlike=100.0 * fooled(table, MAX_OVERLAP),
            copies=100 * table["copy"].map(np.mean),
            support=pd.Series(drawn),
        )
    return marks


def exam(lab: Records) -> Iterator[Result]:
    """For each source and reader, how often it is fooled and the support that it finds."""
    marks = sheets(lab)
    for (reader, source), sheet in marks.items():
        result = Result(f"{reader} reader fooled (%)", None, system=source, split="test")
        if sheet is None:
            yield from (
                replace(result, subset=name) for name in ("known questions", "all questions")
            )
            continue
        for name, among in (("known questions", sheet["known"]), ("all questions", True)):
            if rate := mean_where(sheet, sheet["fooled"], among):
                yield replace(result, estimate=rate, subset=name)
        if reader == READERS[0]:
            yield replace(
                result, quantity="copies (%)", estimate=mean_where(sheet, sheet["copies"])
            )
        if source != OTHER and (other := marks[reader, OTHER]) is not None:
            excess = mean_where(sheet, sheet["support"] - other["support"])
            if excess is not None:  # a source with no valid option has no support to average
                yield replace(
                    result, quantity=f"{reader} reader's support", estimate=excess, versus=OTHER
                )


def bleu(lab: Records, source: str) -> Estimate | None:
    """A source's mean BLEU on the exam's questions alone, which `sheets` has too."""
    if (stage := exam_plan.metrics(lab.profile).get(source)) is None:
        return None
    asked = lab.table(exam_plan.sittings(lab.profile)[READERS[0], OWN], "questions")
    if asked is None or (table := lab.table(stage, "positions")) is None:
        return None
    table = table[table["selection"] == "jaccard"].set_index("id")
    weight = weights(asked["passage"])
    parts = [corpus_scores(one.loc[asked["id"]], weight) for _, one in table.groupby("position")]
    return Estimate(np.mean([x[name] for x in parts for name in generator_scores.BLEU], axis=0))


def standing(lab: Records) -> dict[str, dict[str, Estimate | None]]:
    """By source and quantity, how its distractors did in the judged exam. All are paired."""
    marks, found = sheets(lab), {}
    for source, stage in exam_plan.judgements(lab.profile).items():
        row: dict[str, Estimate | None] = dict.fromkeys([WRONG, RIGHT, THREE, GUESSED, FOOLED])
        if (table := lab.table(stage, "questions")) is not None:
            written = np.stack(table["valid"]) | np.stack(table["copy"])
            accused = {BY_JUDGE[x]: np.stack(table[x]) > JUDGES[x] for x in JUDGES}
            shares = {WRONG: np.mean(wrong(table), axis=1), THREE: table["distinct"] == 3}
            shares[GUESSED] = table["guessed"]
            for name, flags in ({RIGHT: np.stack(right(table))} | accused).items():
                shares[name] = pd.DataFrame(flags, dtype=float).where(written).mean(axis=1)
            row |= {name: mean_where(table, 100.0 * pd.Series(x)) for name, x in shares.items()}
        if (sheet := marks[READERS[0], source]) is not None:
            row[FOOLED] = mean_where(sheet, sheet["fooled"])
        found[source] = row | ({} if source in (OWN, OTHER) else {BLEU: bleu(lab, source)})
    return found


def validity(lab: Records) -> Iterator[Result]:
    """For each source: whether its options are wrong, fool the baseline, or betray the answer."""
    for source, row in standing(lab).items():
        for name, x in row.items():
            # A source that wrote no option has no share of right ones, though it was judged.
            if x is not None or row[WRONG] is None or name in (FOOLED, BLEU):
                yield Result(name, x, system=source, split="test")
