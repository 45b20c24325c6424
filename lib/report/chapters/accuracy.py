"""How well the readers answer: Tables 1 and 2 of Ju et al., with every seed and control."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lib.experiments import plans, reported
from lib.experiments.lab import Lab
from lib.metrics import intervals
from lib.metrics.intervals import Estimate
from lib.metrics.reading import multirc_counts, multirc_from_counts
from lib.models.inputs import RIGHT
from lib.profiles.readers import ReaderSetup

NOT_RUN = "not run"
NAMES = {"dream": "DREAM", "race": "RACE", "multirc": "MultiRC"}
LEVELS = {"RACE-M": "middle", "RACE-H": "high"}
MIDDLE_SHARE = {"dev": 1436 / 4887, "test": 1436 / 4934}  # of RACE's official questions
MULTIRC = {"F1m": "f1_m", "F1a": "f1_a", "EM0": "em0"}
SYSTEMS = {
    "baseline": "Baseline",
    "retrained": "Retrained",
    "random": "Random paragraph",
    "nothing": "Nothing erased",
    "longer": "Twice as long",
}


class Column(NamedTuple):
    """One column of Table 1, in the paper's words."""

    dataset: str
    split: str
    metric: str = "accuracy"

    def __str__(self) -> str:
        return " ".join(self).removesuffix(" accuracy")


def dataset(setup: ReaderSetup) -> str:
    """A row's dataset as the paper spells it."""
    return NAMES.get(setup.dataset, Path(setup.dataset).name)


def encoder(setup: ReaderSetup) -> str:
    """A row's encoder without its publisher."""
    return Path(setup.encoder).name


def title(lab: Lab, setup: ReaderSetup) -> str:
    """What tells this row from the profile's others."""
    several = len({row.encoder for row in lab.profile.readers}) > 1
    return dataset(setup) + f", {encoder(setup)}" * several + ", DUMA" * (setup.head == "duma")


def columns(setup: ReaderSetup) -> list[Column]:
    """The columns of a row's dataset. The last is its headline."""
    if setup.dataset == "multirc":
        return [Column("MultiRC", "dev", metric) for metric in ("F1m", "EM0", "F1a")]
    names = [*LEVELS, "RACE"] if setup.dataset == "race" else [dataset(setup)]
    return [Column(name, split) for name in names for split in ("dev", "test")]


def answers(table: pd.DataFrame) -> pd.DataFrame:
    """A table of logits, with each sample's `prediction` and whether that is `right`."""
    prediction = table["logits"].map(np.argmax)
    return table.assign(prediction=prediction, right=prediction == table["label"])


def measure(tables: Sequence[pd.DataFrame], column: Column) -> Estimate:
    """A column's value, from one table of scores per seed."""
    if column.dataset == "RACE":  # the levels count as in the whole set, however each was sampled
        share = MIDDLE_SHARE[column.split]
        middle, high = (measure(tables, column._replace(dataset=name)) for name in LEVELS)
        return middle * share + high * (1 - share)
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


def paired(
    lab: Lab, column: Column, *runs: tuple[ReaderSetup, str], fits: int | None = None
) -> list[Estimate]:
    """Each (row, system)'s value over the seeds that all have been run with; [] if none."""
    seeds = [
        [lab.table(plans.scores(setup, system, seed, column.split)) for setup, system in runs]
        for seed in runs[0][0].seeds
    ]
    whole: list[Any] = [tables for tables in seeds if all(t is not None for t in tables)]
    if fits:
        whole = [[table[table["length"] <= fits] for table in tables] for tables in whole]
    return [measure(tables, column) for tables in zip(*whole, strict=True)]


def difference(
    lab: Lab, column: Column, new: tuple[ReaderSetup, str], old: tuple[ReaderSetup, str]
) -> Estimate | None:
    """The paired difference `new − old`."""
    both = paired(lab, column, new, old)
    return both[0] - both[1] if both else None


def gain(lab: Lab, setup: ReaderSetup, column: Column | None = None) -> Estimate | None:
    """What retraining adds in a column, by default the headline."""
    return difference(lab, column or columns(setup)[-1], (setup, "retrained"), (setup, "baseline"))


def headline_gains(lab: Lab) -> str:
    """The gains that the verdict averages, in words."""
    found = [
        f"{title(lab, setup)} {estimate:+.1f}"
        for setup in plans.table_rows(lab.profile)
        if (estimate := gain(lab, setup))
    ]
    if not found:
        return ""
    return (
        "The mean gain is that of test accuracy (F1a on dev for MultiRC), over: "
        f"{'; '.join(found)}. The paper's figure is the same mean, over its two encoders."
    )


def paper_gain(column: Column, **where: str) -> float:
    """The paper's gain in a column of Table 1: for one encoder, or the mean of the two."""
    return _paper(column, system="retrained", **where) - _paper(column, system="baseline", **where)


def _paper(column: Column, table: str = "1", **where: str) -> float:
    return reported.value("ju2021", table=table, **column._asdict(), **where)


def _cell(
    lab: Lab, setup: ReaderSetup, system: str, column: Column, fits: int | None = None
) -> Any:
    """A mean over seeds, marked if any of its runs ended at chance."""
    found = paired(lab, column, (setup, system), fits=fits)
    if not found:
        return NOT_RUN
    records = [lab.record(plans.scores(setup, system, seed, column.split)) for seed in setup.seeds]
    at_chance = any(record.summary["at_chance"] for record in records if record)
    return f"{found[0].value:.1f} (at chance)" if at_chance else found[0].value


def main_table(lab: Lab) -> pd.DataFrame:
    """Table 1, a row for each of its columns: ours beside the paper's."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        for column in columns(setup):
            found = gain(lab, setup, column)
            row = {
                "Encoder": encoder(setup),
                "Benchmark": str(column),
                "Baseline": _cell(lab, setup, "baseline", column),
                "Retrained": _cell(lab, setup, "retrained", column),
                "Gain": found or NOT_RUN,
                "Detectable": found.detectable if found else np.nan,
                "Seeds": max(found.seeds) if found else 0,
            }
            for name in ("BERT-base", "ALBERT-xxlarge"):
                row[name] = _paper(column, system="baseline", encoder=name)
                row[f"{name} gain"] = paper_gain(column, encoder=name)
            rows.append(row)
    return pd.DataFrame(rows)


def beside_paper(table: pd.DataFrame) -> pd.DataFrame:
    """The main table made narrow enough to read: the paper's four columns become two."""
    shown = table[["Encoder", "Benchmark", "Baseline", "Retrained", "Gain", "Detectable", "Seeds"]]
    for name in ("BERT-base", "ALBERT-xxlarge"):
        pairs = zip(table[name], table[name] + table[f"{name} gain"], strict=True)
        cells = [None if np.isnan(a) else f"{a:.1f}\u00a0→\u00a0{b:.1f}" for a, b in pairs]
        shown = shown.assign(**{f"Paper, {name.split('-')[0]}": cells})
    return _without_lone_encoder(shown)


def _without_lone_encoder(table: pd.DataFrame) -> pd.DataFrame:
    return table if table["Encoder"].nunique() > 1 else table.drop(columns="Encoder")


def short_questions(lab: Lab) -> pd.DataFrame:
    """Accuracy on the held-out questions that are as short as those trained on."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        for column in columns(setup) if setup.dataset == "dream" and setup.train.fits else []:
            runs = (setup, "retrained"), (setup, "baseline")
            both = paired(lab, column, *runs, fits=setup.train.fits)
            row = {"Benchmark": f"{column}, up to {setup.train.fits} tokens"}
            row |= {
                SYSTEMS[s]: _cell(lab, setup, s, column, setup.train.fits) for _, s in runs[::-1]
            }
            rows.append(row | {"Gain": both[0] - both[1] if both else NOT_RUN})
    return pd.DataFrame(rows)


def against_guessing(lab: Lab) -> pd.DataFrame:
    """Each baseline's held-out accuracy, beside that of a rule that reads nothing."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        split = columns(setup)[-1].split
        records = [lab.record(plans.scores(setup, "baseline", seed, split)) for seed in setup.seeds]
        chance = next((record.summary["chance"] for record in records if record), NOT_RUN)
        for name in LEVELS if setup.dataset == "race" else [dataset(setup)]:
            found = paired(lab, Column(name, split), (setup, "baseline"))
            rows.append(
                {
                    "Encoder": encoder(setup),
                    "Benchmark": f"{name} {split}",
                    "Baseline": found[0] if found else NOT_RUN,
                    "Guessing": chance,
                }
            )
    return _without_lone_encoder(pd.DataFrame(rows))


def every_seed(lab: Lab) -> pd.DataFrame:
    """Each run's headline number, and the retraining that the paper's best-of-seeds would keep."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        headline = columns(setup)[-1]
        alone = [setup.model_copy(update={"seeds": (seed,)}) for seed in setup.seeds]
        dev = [paired(lab, headline._replace(split="dev"), (one, "retrained")) for one in alone]
        values = [found[0].value if found else -1 for found in dev]
        best = int(np.argmax(values)) if len(values) > 1 and min(values) >= 0 else None
        for n, one in enumerate(alone):
            row = {
                "Data": title(lab, setup),
                "Seed": f"{one.seeds[0]}{' (best on dev)' * (n == best)}",
            }
            systems = ("baseline", "retrained", *setup.controls)
            rows.append(row | {SYSTEMS[s]: _cell(lab, one, s, headline) for s in systems})
    return pd.DataFrame(rows)


def alpha_search(lab: Lab) -> pd.DataFrame:
    """The headline metric on dev for each α, with the first seed."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        dev = columns(setup)[-1]._replace(split="dev")
        for alpha in setup.alphas:
            one = setup.model_copy(update={"seeds": setup.seeds[:1], "alpha": alpha})
            rows.append(
                {
                    "Data": title(lab, setup),
                    "α": f"{alpha:g}{' (used)' * (alpha == setup.alpha)}",
                    "Dev": _cell(lab, one, "retrained", dev),
                    "Gain": gain(lab, one, dev) or NOT_RUN,
                }
            )
    return pd.DataFrame(rows)


def incomplete(table: pd.DataFrame) -> bool:
    """Whether any cell is not run."""
    return NOT_RUN in table.to_numpy().ravel().tolist()


def controls(lab: Lab) -> pd.DataFrame:
    """Each control against the baseline and against the method."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        column = columns(setup)[-1]
        for system in setup.controls:
            found = [lab.record(plans.reader(setup, system, seed)) for seed in setup.seeds]
            drawn = [record.summary for record in found if record and system == "random"]
            hits = [100 * one["hits"] / max(1, one["penalised"]) for one in drawn]
            control = setup, system
            rows.append(
                {
                    "Data": title(lab, setup),
                    "Control": SYSTEMS[system],
                    "Control − baseline": difference(lab, column, control, (setup, "baseline")),
                    "Retrained − control": difference(lab, column, (setup, "retrained"), control),
                    "Draws that hit (%)": np.mean(hits) if hits else np.nan,
                }
            )
    return pd.DataFrame(rows, dtype=object).map(lambda cell: NOT_RUN if cell is None else cell)


def duma_table(lab: Lab) -> pd.DataFrame:
    """Table 2: both heads on the same seeds, beside the paper's."""
    rows = []
    for duma, linear in plans.duma_pairs(lab.profile):
        linear = linear.model_copy(update={"seeds": duma.seeds})
        for name, setup, system, table, theirs in (
            ("Linear head", linear, "baseline", "1", "baseline"),
            ("Linear head, retrained", linear, "retrained", "1", "retrained"),
            ("DUMA", duma, "baseline", "2", "DUMA"),
            ("DUMA, retrained", duma, "retrained", "2", "DUMA retrained"),
        ):
            shown = columns(setup)[-2:]
            row = {"Data": title(lab, linear), "Reader": name}
            row |= {f"Ours, {c.split}": _cell(lab, setup, system, c) for c in shown}
            where = {"system": theirs, "encoder": "ALBERT-xxlarge"}
            rows.append(row | {f"Paper, {c.split}": _paper(c, table, **where) for c in shown})
    return pd.DataFrame(rows)


def published_duma() -> pd.DataFrame:
    """The paper's Table 2."""
    rows = reported.table("ju2021").query("table == '2'")
    table = rows.pivot_table("value", "system", "split", sort=False).reset_index()
    return table.rename(columns=str.capitalize).replace("baseline", "Linear head")
