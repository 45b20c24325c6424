"""A generator's scores, with intervals that allow for both the passages and the seed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lib.data.distractors import OFFICIAL, RACE_DG, RACE_PLUS
from lib.experiments import distractor_plans, reported
from lib.experiments.distractor_plans import TRIVIAL, Run
from lib.experiments.frame import Records, Result
from lib.metrics import intervals
from lib.metrics.generation import corpus_scores
from lib.metrics.intervals import Estimate
from lib.models.hmd.switches import ABLATIONS, SYSTEMS, Variant
from lib.records import Record

BLEU = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
IN_SLIDES = {RACE_DG: "RACE DG", OFFICIAL: "RACE DG", RACE_PLUS: "RACE++ DG"}
WORDS = (*BLEU, "ROUGE-L")
MEANING = ("METEOR (NLTK)", "EmbAvg", "GreedyMatch", "VecExtrema", "BERT-CS")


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


def corpus_of(lab: Records, row: Row) -> str:
    """The name of a row's corpus."""
    return row.corpus or (*lab.profile.distractors.corpora, RACE_DG)[0]


def is_trained(lab: Records, row: Row) -> bool:
    """Whether a row is one of our generators, and not a rule or someone's file."""
    return row.system not in (*TRIVIAL, *lab.profile.distractors.submitted)


def runs(lab: Records, row: Row) -> list[Run]:
    """A system's runs, one for each of its seeds."""
    setup, name = lab.profile.distractors, corpus_of(lab, row)
    plain = row.variant in (None, setup.variant) and setup.corpora
    seeds = distractor_plans.seeds(setup, name, row.system) if plain else setup.seeds[:1]
    return [distractor_plans.run(setup, name, row.system, seed, row.variant) for seed in seeds]


def records(lab: Records, row: Row) -> list[Record]:
    """The records of a row's metrics, for the seeds that have been run."""
    setup, name = lab.profile.distractors, corpus_of(lab, row)
    stages = [distractor_plans.trivial(setup, name, rule) for rule in TRIVIAL if rule == row.system]
    if row.system in setup.submitted:
        stages = [distractor_plans.submitted(setup, name)[row.system]]
    return [*filter(None, map(lab.record, stages or [run.metrics for run in runs(lab, row)]))]


@lru_cache(512)
def _scores(folder: Path, digest: str, selection: str, position: int) -> dict[str, np.ndarray]:
    """Each metric's draws. Position 0 stands for the pairs; `digest` keeps the cache true."""
    table = Record.open(folder).table("positions" if position else "pairs")
    table = table[(table["selection"] == selection) & (table.get("position", 0) == position)]
    return corpus_scores(table, intervals.weights(table["passage"]))


@lru_cache(128)
def _passages(folder: Path, digest: str) -> int:
    return int(Record.open(folder).table("pairs")["passage"].nunique())


def draws(record: Record, measure: Measure) -> np.ndarray:
    """A run's score, then its value as passages are resampled. NaN for a metric that is off."""
    parts = [
        _scores(record.folder, record.info["digest"], measure.selection, position)
        for position in measure.positions or (0,)
    ]
    off = np.full(1 + intervals.DRAWS, np.nan)
    return np.mean([part.get(metric, off) for part in parts for metric in measure.metrics], axis=0)


def spread(lab: Records, measure: Measure) -> float | None:
    """The standard deviation between seeds, widened by Student's t for so few of them.

    It is pooled over the systems that have several, and stands for the seed noise of every system.
    None until one has been run twice.
    """
    reseeded = [records(lab, Row(system)) for system in lab.profile.distractors.reseeded]
    values = [[draws(record, measure)[0] for record in seeds] for seeds in reseeded if seeds]
    if not (freedom := sum(len(seeds) - 1 for seeds in values)):
        return None
    squares = sum(np.var(seeds) * len(seeds) for seeds in values)
    return float(np.sqrt(squares / freedom) * intervals.widening(freedom))


def estimate(lab: Records, row: Row, measure: Measure = MEAN_BLEU) -> Estimate | None:
    """A row's mean over its seeds. Each draw resamples passages and adds each run's seed noise.

    The noise is fixed by the run's key, so a run that is on both sides of a difference cancels.
    """
    seeds, noise = [], spread(lab, measure) or 0.0 if is_trained(lab, row) else 0.0
    if not (found := records(lab, row)):
        return None
    for record in found:
        rng = np.random.default_rng(int(record.info["key"], 16))
        seeds.append(draws(record, measure) + np.r_[0, rng.normal(0, noise, intervals.DRAWS)])
    passages = _passages(found[0].folder, found[0].info["digest"])
    return Estimate(np.mean(seeds, axis=0), frozenset({len(seeds)}), passages)


def lead(lab: Records, first: Row, second: Row, measure: Measure = MEAN_BLEU) -> Estimate | None:
    """One row minus another, paired by passage."""
    a, b = estimate(lab, first, measure), estimate(lab, second, measure)
    return a - b if a and b else None


def slides(lab: Records, row: Row, measure: Measure = MEAN_BLEU) -> float:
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


def systems(lab: Records, corpus: str) -> list[Row]:
    """A corpus's rows."""
    names = distractor_plans.systems(lab.profile.distractors, corpus)
    rules = distractor_plans.rules(lab.profile.distractors, corpus)
    files = distractor_plans.submitted(lab.profile.distractors, corpus)
    return [Row(name, corpus) for name in (*names, *files, *rules)]


def ablations(lab: Records) -> list[Row]:
    """HMD-Net and its ablations."""
    return [Row(name) for name in ("HMD-Net", *lab.profile.distractors.ablations, *TRIVIAL)]


def variants() -> list[Row]:
    """HMD-Net in both designs."""
    return [Row("HMD-Net", None, "slides"), Row("HMD-Net", None, "released"), *map(Row, TRIVIAL)]


def empty_share(lab: Records, row: Row) -> float | None:
    """The percentage of a generator's distractors that are empty, over its seeds."""
    tables = [lab.table(run.outputs, "questions") for run in runs(lab, row)]
    texts = [text for t in tables if t is not None for three in t["jaccard"] for text in three]
    return 100 * sum(not text.strip() for text in texts) / len(texts) if texts else None


def perplexity(lab: Records, row: Row) -> float | None:
    """A generator's dev perplexity, averaged over its seeds."""
    checks = [record for run in runs(lab, row) if (record := lab.record(run.perplexity))]
    return float(np.mean([record.summary["perplexity"] for record in checks])) if checks else None


def _results(lab: Records, rows: Iterable[Row]) -> Iterator[Result]:
    """Mean BLEU, each metric at each position, the distractors' similarity, and the checks."""
    measures = [("mean BLEU", None, MEAN_BLEU), ("mean BLEU", 1, FIRST_BLEU)]
    measures += [(m, p, Measure((m,), (p,))) for p in (1, 2, 3) for m in (*WORDS, *MEANING)]
    measures += [("similarity", None, SIMILARITY), ("similarity, unselected", None, UNSELECTED)]
    for row in rows:
        corpus = distractor_plans.corpus(lab.profile.distractors, corpus_of(lab, row))
        name = row.system + f", {row.variant}" * bool(row.variant)
        result = Result("", None, corpus.source.title(), system=name, split="test")
        for quantity, position, measure in measures:
            ours = estimate(lab, row, measure)
            theirs = None if quantity in MEANING else slides(lab, row, measure)
            if ours is None or ours:  # a metric that is off has no row
                yield replace(
                    result, quantity=quantity, estimate=ours, position=position, paper=theirs
                )
        if is_trained(lab, row):
            yield replace(result, quantity="empty (%)", estimate=empty_share(lab, row))
            yield replace(result, quantity="perplexity", estimate=perplexity(lab, row), split="dev")


def distractor_results(lab: Records) -> Iterator[Result]:
    """Every system on every corpus."""
    for corpus in lab.profile.distractors.corpora:
        yield from _results(lab, systems(lab, corpus))


def ablation_results(lab: Records) -> Iterator[Result]:
    """HMD-Net, its ablations, and its other design."""
    other = Row("HMD-Net", None, distractor_plans.other_variant(lab.profile.distractors))
    return _results(lab, [*ablations(lab), other] if lab.profile.distractors.corpora else [])


def distractor_data(lab: Records) -> Iterator[Result]:
    """Each corpus's statistics after each of its filters."""
    for name in lab.profile.distractors.corpora:
        stage = distractor_plans.corpus(lab.profile.distractors, name)
        if (record := lab.record(stage)) is None:
            yield Result("rows", None, stage.source.title())
        for step in record.summary["steps"] if record else []:
            where = {"split": step["split"], "subset": step["step"]}
            for quantity in [key for key in step if key not in ("split", "step")]:
                yield Result(quantity, step[quantity], stage.source.title(), **where)
