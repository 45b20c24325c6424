"""Any experiment's numbers as one long frame, and its training curves as another."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from lib import experiments
from lib.experiments import (
    costs,
    distractor_claims,
    exam_scores,
    generator_scores,
    illogical,
    marked,
    reader_scores,
    reading_claims,
    strong_readers,
    study,
)
from lib.experiments import frame as long
from lib.experiments.frame import Records, Result


def overview(lab: Records) -> Iterator[Result]:
    """Every check of every claim, with its own verdict as its flag."""
    for claim in (judge(lab) for judge in (*reading_claims.JUDGES, *distractor_claims.JUDGES)):
        for check in claim.checks:
            about: dict[str, Any] = {
                "system": claim.id,
                "subset": check.role,
                "flag": check.verdict,
            }
            yield Result(check.text, check.estimate, paper=check.paper, **about)


RESULTS: dict[str, Callable[..., Iterable[Result]]] = {
    experiments.OVERVIEW: overview,
    "benchmarks": costs.benchmarks,
    "main_table": reader_scores.main_table,
    "duma": reader_scores.duma,
    "correlation": illogical.correlation,
    "retraining": illogical.retraining,
    "case_studies": illogical.case_studies,
    "study": study.study,
    "evidence": marked.evidence,
    "strong_readers": strong_readers.strong_readers,
    "distractor_data": generator_scores.distractor_data,
    "distractor_results": generator_scores.distractor_results,
    "ablations": generator_scores.ablation_results,
    "validity": exam_scores.validity,
    "exam": exam_scores.exam,
}


def frame(lab: Records, experiment: str, **options: Any) -> pd.DataFrame:
    """A row for each of an experiment's numbers. The only option is `bins`."""
    experiments.plan(lab.profile, [experiment])  # refuses an unknown name
    return long.frame(experiment, RESULTS[experiment](lab, **options))


def curves(lab: Records, experiment: str) -> pd.DataFrame:
    """The training log of each of an experiment's models, as model, step, quantity and value."""
    logs = [
        log.drop(columns=["examples", "tokens", "right"], errors="ignore")
        .melt("step", var_name="quantity")
        .assign(model=stage.describe().removeprefix("train "))
        for stage in experiments.with_inputs(experiments.plan(lab.profile, [experiment]))
        if stage.trains and (log := lab.table(stage, "steps")) is not None
    ]
    columns = ["model", "step", "quantity", "value"]
    if not logs:
        return pd.DataFrame(columns=columns)
    return pd.concat(logs)[columns].dropna().reset_index(drop=True)
