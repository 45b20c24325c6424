"""How well the readers answer: the numbers of Ju et al.'s Tables 1 and 2."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lib import data
from lib.experiments import plans, reported
from lib.experiments.frame import AT_CHANCE, NOT_THE_PAPERS, Records, Result
from lib.metrics import intervals
from lib.metrics.intervals import Estimate
from lib.metrics.reading import multirc_counts, multirc_from_counts
from lib.models.inputs import RIGHT
from lib.profiles.readers import ReaderSetup

NAMES = {name: data.about(name).title for name in data.BENCHMARKS}
_LEVELS = {title: data.about(name).levels for name, title in NAMES.items()}
LEVELS = {level.title: level.prefix for levels in _LEVELS.values() for level in levels}
MIDDLE_SHARE = _LEVELS["RACE"][0].shares
MULTIRC = {"F1m": "f1_m", "F1a": "f1_a", "EM0": "em0"}

Run = tuple[ReaderSetup, str]
"""A row of a profile, and one of its systems."""


class Column(NamedTuple):
    """One column of Table 1, in the paper's words."""

    dataset: str
    split: str
    metric: str = "accuracy"

    def __str__(self) -> str:
        return " ".join(self).removesuffix(" accuracy")


def dataset(setup: ReaderSetup) -> str:
    """A row's dataset as the paper spells it."""
    return data.about(setup.dataset).title


def encoder(setup: ReaderSetup) -> str:
    """A row's encoder without its publisher."""
    return Path(setup.encoder).name


def labels(setup: ReaderSetup, system: str = "") -> dict[str, Any]:
    """What tells a row's results from the others'."""
    name = encoder(setup) + " + DUMA" * (setup.head == "duma")
    alpha = plans.reader(setup, system, 0).alpha if system else None
    return {"dataset": dataset(setup), "encoder": name, "system": system, "alpha": alpha}


def columns(setup: ReaderSetup) -> list[Column]:
    """The columns of a row's dataset. The last is its headline."""
    about = data.about(setup.dataset)
    names = [*(level.title for level in about.levels), about.title]
    return [Column(n, split, m) for n in names for split in about.held_out for m in about.metrics]


def answers(table: pd.DataFrame) -> pd.DataFrame:
    """A table of logits, with each sample's `prediction` and whether that is `right`."""
    prediction = table["logits"].map(np.argmax)
    return table.assign(prediction=prediction, right=prediction == table["label"])


def measure(tables: Sequence[pd.DataFrame], column: Column) -> Estimate:
    """A column's value, from one table of scores per seed."""
    if levels := _LEVELS.get(column.dataset):  # they count as in the whole set, however sampled
        first, *others = (
            measure(tables, column._replace(dataset=level.title)) * level.shares[column.split]
            for level in levels
        )
        return sum(others, first)
    tables = [answers(table) for table in tables]
    if column.metric in MULTIRC:
        name = MULTIRC[column.metric]
        return intervals.bootstrap(
            lambda table, w: multirc_from_counts(table.drop(columns="passage").to_numpy(), w)[name],
            [_multirc_counts(table) for table in tables],
        )
    tables = [table[table["id"].str.startswith(LEVELS.get(column.dataset, ""))] for table in tables]
    return intervals.bootstrap(lambda t, w: 100 * intervals.weighted_mean(t["right"], w), tables)


def _multirc_counts(table: pd.DataFrame) -> pd.DataFrame:
    true = (table[["label", "prediction"]] == RIGHT).astype(int)
    lists = true.groupby(table["id"], sort=False).agg(list)
    counts = pd.DataFrame(multirc_counts(list(lists["label"]), list(lists["prediction"])))
    return counts.assign(passage=table.groupby("id", sort=False)["passage"].first().to_numpy())


def tables(lab: Records, split: str, *runs: Run) -> list[tuple[pd.DataFrame, ...]]:
    """Each run's scores, a table for each seed that all have been run with; [] if there is none."""
    seeds = [
        [lab.table(plans.scores(setup, system, seed, split)) for setup, system in runs]
        for seed in runs[0][0].seeds
    ]
    whole: list[Any] = [own for own in seeds if all(table is not None for table in own)]
    return list(zip(*whole, strict=True))


def paired(lab: Records, column: Column, *runs: Run, fits: int | None = None) -> list[Estimate]:
    """Each run's value over those seeds, perhaps on only the samples of at most `fits` tokens."""
    return [
        measure([table[table["length"] <= fits] if fits else table for table in own], column)
        for own in tables(lab, column.split, *runs)
    ]


def difference(lab: Records, column: Column, new: Run, old: Run) -> Estimate | None:
    """The paired difference `new − old`. With one seed it borrows the noise between seeds."""
    if not (both := paired(lab, column, new, old)):
        return None
    lender = max(plans.retrained_rows(lab.profile) or [new[0]], key=lambda row: len(row.seeds))
    if max(both[0].seeds) > 1 or len(lender.seeds) == 1:
        return both[0] - both[1]
    theirs = paired(lab, columns(lender)[-1], (lender, "retrained"), (lender, "baseline"))
    return intervals.share_seed_noise(
        [both[0] - both[1], theirs[0] - theirs[1] if theirs else None]
    )[0]


def gain(lab: Records, setup: ReaderSetup, column: Column | None = None) -> Estimate | None:
    """What retraining adds in a column, by default the headline."""
    return difference(lab, column or columns(setup)[-1], (setup, "retrained"), (setup, "baseline"))


def paper_encoder(setup: ReaderSetup) -> str:
    """The nearer of the paper's two encoders. It tried DUMA on the larger only."""
    large = "albert-xxlarge" in setup.encoder.lower() or setup.head == "duma"
    return "ALBERT-xxlarge" if large else "BERT-base"


def paper_score(column: Column, table: str = "1", **where: str) -> float:
    """The paper's value in a column, or NaN."""
    return reported.value("ju2021", table=table, **column._asdict(), **where)


def paper_gain(column: Column, **where: str) -> float:
    """The paper's gain in a column of Table 1: for one encoder, or the mean of the two."""
    after, before = (paper_score(column, system=s, **where) for s in ("retrained", "baseline"))
    return after - before


def _paper(setup: ReaderSetup, system: str, column: Column, name: str) -> float:
    if setup.head == "duma":
        theirs = {"baseline": "DUMA", "retrained": "DUMA retrained"}.get(system, "")
        return paper_score(column, "2", system=theirs)
    return paper_score(column, system=system, encoder=name)


def score(
    lab: Records, setup: ReaderSetup, system: str, column: Column, fits: int | None = None
) -> Result:
    """A mean over seeds, flagged if any of its runs ended at chance."""
    estimates = paired(lab, column, (setup, system), fits=fits)
    records = [lab.record(plans.scores(setup, system, seed, column.split)) for seed in setup.seeds]
    flags = [AT_CHANCE] * any(record.summary["at_chance"] for record in records if record)
    flags += [NOT_THE_PAPERS] * (system == "retrained" and not setup.papers_method)
    names: dict[str, Any] = labels(setup, system) | {"dataset": column.dataset}
    return Result(
        column.metric,
        estimates[0] if estimates else None,
        **names,
        split=column.split,
        subset=f"up to {fits} tokens" if fits else "",
        paper=None if fits else _paper(setup, system, column, paper_encoder(setup)),
        flag="; ".join(flags),
    )


def scores(lab: Records, setups: Iterable[ReaderSetup], paper: str = "") -> Iterator[Result]:
    """Each system in each column, and its paired gain over the baseline; then each seed alone.

    `paper` is the encoder to compare with, by default the nearer one.
    """
    for setup in setups:
        for column in columns(setup):
            theirs = paper or paper_encoder(setup)
            for system in setup.systems:
                result = score(lab, setup, system, column)
                yield replace(result, paper=_paper(setup, system, column, theirs))
                if system != "baseline":
                    after, before = (_paper(setup, s, column, theirs) for s in (system, "baseline"))
                    lead = difference(lab, column, (setup, system), (setup, "baseline"))
                    yield replace(result, estimate=lead, versus="baseline", paper=after - before)
        for seed in setup.seeds:
            alone = setup.model_copy(update={"seeds": (seed,)})
            for system in setup.systems:
                yield replace(score(lab, alone, system, columns(setup)[-1]), seed=seed, paper=None)


def against_method(lab: Records, setups: Iterable[ReaderSetup]) -> Iterator[Result]:
    """Each variant and control minus the paper's method, in the headline column."""
    for setup in setups:
        column = columns(setup)[-1]
        for system in setup.systems[2:] if setup.alpha is not None else ():
            lead = difference(lab, column, (setup, system), (setup, "retrained"))
            result = score(lab, setup, system, column)
            yield replace(result, estimate=lead, versus="retrained", paper=None)


def main_table(lab: Records) -> Iterator[Result]:
    """Table 1, the variants and controls, and the search for α."""
    rows = plans.table_rows(lab.profile)
    yield from scores(lab, rows)
    yield from against_method(lab, rows)
    for setup in rows:
        for alpha in setup.alphas:
            one = setup.model_copy(update={"seeds": setup.seeds[:1], "alpha": alpha})
            result = score(lab, one, "retrained", columns(setup)[-1]._replace(split="dev"))
            yield replace(result, subset="search for α", seed=setup.seeds[0], paper=None)


def duma(lab: Records) -> Iterator[Result]:
    """Table 2: both heads on the same seeds."""
    for pair in plans.duma_pairs(lab.profile):
        yield from scores(lab, pair[::-1], "ALBERT-xxlarge")
