"""How often each source of distractors fools a reader, and what it draws on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from lib.experiments import exam_plan
from lib.experiments.exam_plan import OTHER, OWN, READERS
from lib.experiments.frame import Records, Result
from lib.metrics.intervals import mean_where
from lib.models.selection import MAX_OVERLAP
from lib.stages.exam import fooled

Sheets = dict[tuple[str, str], pd.DataFrame | None]
"""Each question's outcome, by reader and source. None where that has not been run."""


def sheets(lab: Records) -> Sheets:
    """Every sitting's marks. `known` questions are those answered rightly in the original form."""
    stages = exam_plan.sittings(lab.profile)
    marks: Sheets = {}
    for (reader, source), stage in stages.items():
        table, own = lab.table(stage, "questions"), lab.table(stages[reader, OWN], "questions")
        support = lab.table(stage, "support")
        if table is None or own is None or support is None:
            marks[reader, source] = None
            continue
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
            yield replace(
                result, quantity=f"{reader} reader's support", estimate=excess, versus=OTHER
            )
