"""Why retraining changes accuracy: other ways to retrain, and how flat each leaves the logits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lib.experiments import plans, reader_scores
from lib.experiments.frame import Records, Result
from lib.metrics import intervals
from lib.metrics.intervals import Estimate
from lib.profiles.readers import ReaderSetup

SPREAD, RATIO = "spread of the logits", "spread ratio"


def spreads(lab: Records, setup: ReaderSetup, *systems: str) -> list[Estimate]:
    """For each system, the standard deviation of a dev sample's logits, on average."""
    runs = [(setup, system) for system in systems]
    return [
        intervals.mean([table.assign(x=table["logits"].map(np.std)) for table in tables], "x")
        for tables in reader_scores.tables(lab, "dev", *runs)
    ]


def spread_ratio(lab: Records, setup: ReaderSetup, system: str) -> Estimate | None:
    """A system's spread divided by the baseline's, seed by seed."""
    both = spreads(lab, setup, system, "baseline")
    return both[0] / both[1] if both else None


def on_dev(lab: Records, setup: ReaderSetup) -> dict[str, float]:
    """The mean dev score of the baseline, the method and each variant. Empty until all are in."""
    systems = ["baseline", "retrained", *(one.name for one in setup.variants)]
    column = reader_scores.columns(setup)[-1]._replace(split="dev")
    scores = reader_scores.paired(lab, column, *((setup, system) for system in systems))
    if not scores or max(scores[0].seeds) < len(setup.seeds):
        return {}
    return {system: score.value for system, score in zip(systems, scores, strict=True)}


def curves(lab: Records, setup: ReaderSetup) -> pd.DataFrame:
    """Each system's training log in the form of `Lab.curves`, averaged over its seeds."""
    logs = [
        log.assign(model=system)
        for system in setup.systems
        for seed in setup.seeds
        if (log := lab.table(plans.reader(setup, system, seed), "steps")) is not None
    ]
    if not logs:
        return pd.DataFrame(columns=["model", "step", "quantity", "value"])
    means = pd.concat(logs).groupby(["model", "step"], sort=False).mean()
    parts = ["cross_entropy", "penalty"]  # which the earliest records log only as their sum
    whole = all(set(parts) <= set(log) for log in logs)
    kept = means.filter([*(parts if whole else ["loss"]), "dev_accuracy"])
    return kept.melt(ignore_index=False, var_name="quantity").dropna().reset_index()


def study(lab: Records) -> Iterator[Result]:
    """Each system's scores, its differences from the baseline and the method, and its spread."""
    rows = plans.study_rows(lab.profile)
    yield from reader_scores.scores(lab, rows)
    yield from reader_scores.against_method(lab, rows)
    for setup in rows:
        for system in setup.systems:
            labels = reader_scores.labels(setup, system)
            spread = next(iter(spreads(lab, setup, system)), None)
            yield Result(SPREAD, spread, split="dev", **labels)
            if system != "baseline":
                yield Result(RATIO, spread_ratio(lab, setup, system), split="dev", **labels)
