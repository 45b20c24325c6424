"""A generator's scores, with intervals that allow for both the passages and the seed."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from lib.data.distractors import OFFICIAL, RACE_DG, RACE_PLUS
from lib.experiments import distractor_plans, reported
from lib.experiments.distractor_plans import TRIVIAL, Run
from lib.experiments.lab import Lab
from lib.metrics import intervals
from lib.metrics.generation import corpus_scores
from lib.metrics.intervals import Estimate
from lib.models.hmd.switches import ABLATIONS, SYSTEMS, Variant
from lib.records import Record

BLEU = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
IN_SLIDES = {RACE_DG: "RACE DG", OFFICIAL: "RACE DG", RACE_PLUS: "RACE++ DG"}
_weights = lru_cache(4)(intervals.weights)


class Row(NamedTuple):
    """A system, an ablation or a trivial rule; by default on the main corpus, in its variant."""

    system: str
    corpus: str | None = None
    variant: Variant | None = None


class Measure(NamedTuple):
    """The mean of some metrics over some positions. With no position, they are of pairs."""

    metrics: tuple[str, ...]
    positions: tuple[int, ...] = (1, 2, 3)
    selection: str = "jaccard"


MEAN_BLEU, FIRST_BLEU = Measure(BLEU), Measure(BLEU, (1,))
SIMILARITY = Measure(("1-2", "1-3", "2-3"), ())
UNSELECTED = SIMILARITY._replace(selection="rank")


def label(system: str) -> str:
    """A row's name. An ablation that coincides with a system says so."""
    twins = [name for name, switches in SYSTEMS.items() if switches == ABLATIONS.get(system)]
    name = system.capitalize() if system in TRIVIAL else system
    return name + "".join(f" (the same run as {twin})" for twin in twins)


def corpus_of(lab: Lab, row: Row) -> str:
    """The name of a row's corpus."""
    return row.corpus or (*lab.profile.distractors.corpora, RACE_DG)[0]


def runs(lab: Lab, row: Row) -> list[Run]:
    """A system's runs, one for each of its seeds."""
    setup, name = lab.profile.distractors, corpus_of(lab, row)
    plain = row.variant in (None, setup.variant) and setup.corpora
    seeds = distractor_plans.seeds(setup, name, row.system) if plain else setup.seeds[:1]
    return [distractor_plans.run(setup, name, row.system, seed, row.variant) for seed in seeds]


def records(lab: Lab, row: Row) -> list[Record]:
    """The records of a row's metrics, for the seeds that have been run."""
    setup, name = lab.profile.distractors, corpus_of(lab, row)
    stages = [distractor_plans.trivial(setup, name, rule) for rule in TRIVIAL if rule == row.system]
    return [*filter(None, map(lab.record, stages or [run.metrics for run in runs(lab, row)]))]


@lru_cache(512)
def _scores(folder: Path, digest: str, selection: str, position: int) -> dict[str, np.ndarray]:
    """Each metric's draws. Position 0 stands for the pairs; `digest` keeps the cache true."""
    table = Record.open(folder).table("positions" if position else "pairs")
    table = table[(table["selection"] == selection) & (table.get("position", 0) == position)]
    return corpus_scores(table, _weights(tuple(table["passage"])))


def draws(record: Record, measure: Measure) -> np.ndarray:
    """A run's score, then its value as passages are resampled. NaN for a metric that is off."""
    parts = [
        _scores(record.folder, record.info["digest"], measure.selection, position)
        for position in measure.positions or (0,)
    ]
    off = np.full(1 + intervals.DRAWS, np.nan)
    return np.mean([part.get(metric, off) for part in parts for metric in measure.metrics], axis=0)


def spread(lab: Lab, measure: Measure) -> float | None:
    """The standard deviation between HMD-Net's seeds, widened by Student's t for so few of them.

    It stands for the seed noise of every system. None until two seeds have been run.
    """
    values = [draws(record, measure)[0] for record in records(lab, Row("HMD-Net"))]
    if len(values) < 2:
        return None
    return float(np.std(values, ddof=1) * special.stdtrit(len(values) - 1, 0.975) / 1.96)


def estimate(lab: Lab, row: Row, measure: Measure = MEAN_BLEU) -> Estimate | None:
    """A row's mean over its seeds. Each draw resamples passages and adds each run's seed noise.

    The noise is fixed by the run's key, so a run that is on both sides of a difference cancels.
    """
    seeds, noise = [], 0.0 if row.system in TRIVIAL else spread(lab, measure) or 0.0
    for record in records(lab, row):
        rng = np.random.default_rng(int(record.info["key"], 16))
        seeds.append(draws(record, measure) + np.r_[0, rng.normal(0, noise, intervals.DRAWS)])
    return Estimate(np.mean(seeds, axis=0), frozenset({len(seeds)})) if seeds else None


def lead(lab: Lab, first: Row, second: Row, measure: Measure = MEAN_BLEU) -> Estimate | None:
    """One row minus another, paired by passage."""
    a, b = estimate(lab, first, measure), estimate(lab, second, measure)
    return a - b if a and b else None


def slides(lab: Lab, row: Row, measure: Measure = MEAN_BLEU) -> float:
    """The slides' value for the same thing, or NaN."""
    if not measure.positions:
        places = [("inter_distractor", "", pair, "similarity") for pair in measure.metrics]
    else:
        table = "ablation" if row.system in ABLATIONS else "main"
        dataset = IN_SLIDES.get(corpus_of(lab, row), "RACE DG")
        places = [(table, dataset, str(p), m) for p in measure.positions for m in measure.metrics]
    values = [_printed().get((row.system, *place), np.nan) for place in places]
    scale = 1 if measure.positions else 100
    return scale * float(np.mean(values)) if measure.selection == "jaccard" else np.nan


@lru_cache(1)
def _printed() -> dict[tuple[str, ...], float]:
    index = ["system", "table", "dataset", "position", "metric"]
    return reported.table("maurya2020").set_index(index)["value"].to_dict()
