"""Figure 7 and the test of negation for the prompted readers, and how well they find flaws."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from lib import data, flaws
from lib.experiments import illogical, prompted_plans
from lib.experiments.frame import Records, Result
from lib.experiments.prompted_plans import Named, sliced
from lib.experiments.reader_scores import answers
from lib.metrics.intervals import Estimate, mean_where
from lib.stages.reading import Attribute


def samples(lab: Records, reader: Named, dataset: str) -> list[pd.DataFrame]:
    """A reader's attributed samples, as a list that is empty if they have not been run."""
    questions = sliced(dataset, lab.profile.prompted.read[dataset])
    table = lab.table(Attribute(model=reader.model, questions=questions))
    return [] if table is None else [illogical.with_scores(table, seed=0)]


def steeper(lab: Records, dataset: str, bins: int = 20) -> Estimate | None:
    """How much more steeply the last model's accuracy falls than the first's (−Spearman)."""
    falls = [
        illogical.spearman(samples(lab, reader, dataset), "gold label", bins)
        for reader in prompted_plans.prompted(lab.profile)
    ]
    return falls[0] - falls[-1] if len(falls) > 1 and falls[0] and falls[-1] else None


def strong_readers(lab: Records, bins: int = 20) -> Iterator[Result]:
    """For each reader and dataset: accuracy in both orders, Figure 7, and the negation's excess."""
    readers = prompted_plans.prompted(lab.profile)
    for dataset, size in lab.profile.prompted.read.items():
        for reader in readers:
            names: dict[str, Any] = {"dataset": data.title(dataset), "encoder": reader.encoder}
            result = Result("accuracy", None, **names, system=reader.system, split="test")
            tables = samples(lab, reader, dataset)
            other = lab.table(prompted_plans.reversed_scores(reader.model, sliced(dataset, size)))
            orders = {"options as given": tables[0] if tables else None, "options reversed": other}
            for order, table in orders.items():
                rate = None if table is None else mean_where(table, 100.0 * answers(table)["right"])
                yield replace(result, estimate=rate, subset=order)
            yield from illogical.figure_7(result, tables, bins)
            if excess := illogical.negation_excess(tables):
                yield replace(result, quantity="excess with negation (%)", estimate=excess)
        if lead := steeper(lab, dataset, bins):
            yield replace(result, quantity="fall", estimate=lead, versus=readers[0].encoder)
    yield from flag_rates(lab)


def flag_rates(lab: Records) -> Iterator[Result]:
    """How often each flag is raised, on the articles that had no part in setting thresholds."""
    for stage in prompted_plans.flaws(lab.profile):
        dataset = data.title(stage.questions.dataset)
        result = Result("flagged (%)", None, dataset, stage.model.title(), split="held out")
        if (table := lab.table(stage, "doubts")) is None:
            yield result
            continue
        for flaw, part in table[~table["tuning"]].groupby("flaw", sort=False):
            suspected = flaws.suspicions(part)
            raised = {name: suspected[name] > limit for name, limit in flaws.THRESHOLDS.items()}
            for name, flagged in (raised | {"either": pd.DataFrame(raised).any(axis=1)}).items():
                rate = mean_where(part, 100.0 * flagged)
                yield replace(result, estimate=rate, system=name, subset=str(flaw))
