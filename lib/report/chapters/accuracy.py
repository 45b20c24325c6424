"""The tables of how well the readers answer, with every seed, variant and control."""

from typing import Any

import numpy as np
import pandas as pd

from lib import data
from lib.experiments import plans, reported
from lib.experiments.frame import AT_CHANCE
from lib.experiments.lab import Lab
from lib.experiments.reader_scores import (
    Column,
    columns,
    dataset,
    difference,
    encoder,
    gain,
    paired,
    paper_gain,
    paper_score,
    score,
)
from lib.metrics.intervals import Estimate
from lib.profiles.readers import ReaderSetup
from lib.report.tables import NOT_RUN
from lib.stages.slices import Rule

SYSTEMS = {
    "baseline": "Baseline",
    "retrained": "Retrained",
    "random": "Random paragraph",
    "nothing": "Nothing erased",
    "longer": "Twice as long",
}


def title(lab: Lab, setup: ReaderSetup) -> str:
    """What tells this row from the profile's others."""
    several = len({row.encoder for row in lab.profile.readers}) > 1
    return dataset(setup) + f", {encoder(setup)}" * several + ", DUMA" * (setup.head == "duma")


def headline_gains(lab: Lab) -> str:
    """The gains that the verdict averages, in words."""
    gains = [
        f"{title(lab, setup)} {estimate:+.1f}"
        for setup in plans.judged_rows(lab.profile)
        if (estimate := gain(lab, setup))
    ]
    return (
        "The verdict averages these gains in test accuracy (for MultiRC, in F1a on the dev set): "
        f"{'; '.join(gains)}. The paper's value is the same average, for whichever of its "
        "encoders is more like ours."
    ) * bool(gains)


def power(table: pd.DataFrame) -> str:
    """From the `main_table`: in how many rows a gain like the paper's could have been seen."""
    rows = table.dropna(subset=["Detectable", "BERT-base gain"])
    seen = (rows["Detectable"] <= rows["BERT-base gain"]).sum()
    return (
        f"These runs could reliably detect the gain that the paper reports for BERT-base in "
        f"{seen or 'none'} of the {len(rows)} rows. They can still rule that gain out, where our "
        "own estimate lies far enough below it."
    ) * bool(len(rows))


def _cell(
    lab: Lab, setup: ReaderSetup, system: str, column: Column, fits: int | None = None
) -> Any:
    """A mean over seeds, marked if any of its runs ended at chance."""
    if system not in setup.systems:
        return None
    result = score(lab, setup, system, column, fits)
    if not isinstance(result.estimate, Estimate):
        return NOT_RUN
    value = result.estimate.value
    return f"{value:.1f} ({AT_CHANCE})" if AT_CHANCE in result.flag else value


def main_table(lab: Lab) -> pd.DataFrame:
    """Table 1, a row for each of its columns: ours beside the paper's."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        for column in columns(setup):
            change = gain(lab, setup, column) if "retrained" in setup.systems else np.nan
            row = {
                "Encoder": encoder(setup),
                "Benchmark": str(column),
                "Baseline": _cell(lab, setup, "baseline", column),
                "Retrained": _cell(lab, setup, "retrained", column),
                "Gain": change or NOT_RUN,
                "Detectable": getattr(change, "detectable", np.nan),
                "Seeds": max(getattr(change, "seeds", [0])),
            }
            for name in ("BERT-base", "ALBERT-xxlarge"):
                row[name] = paper_score(column, system="baseline", encoder=name)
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
    for setup in plans.retrained_rows(lab.profile):
        scored_whole = setup.score == Rule() and columns(setup)[-1].metric == "accuracy"
        for column in columns(setup) if scored_whole and setup.train.fits else []:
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
        for name in [level.title for level in data.about(setup.dataset).levels] or [dataset(setup)]:
            accuracy = paired(lab, Column(name, split), (setup, "baseline"))
            rows.append(
                {
                    "Encoder": encoder(setup),
                    "Benchmark": f"{name} {split}",
                    "Baseline": accuracy[0] if accuracy else NOT_RUN,
                    "Guessing": chance,
                }
            )
    return _without_lone_encoder(pd.DataFrame(rows))


def every_seed(lab: Lab) -> pd.DataFrame:
    """Each run's headline number, and the retraining that the paper's best-of-seeds would keep."""
    rows = []
    for setup in plans.retrained_rows(lab.profile):
        headline = columns(setup)[-1]
        alone = [setup.model_copy(update={"seeds": (seed,)}) for seed in setup.seeds]
        dev = [paired(lab, headline._replace(split="dev"), (one, "retrained")) for one in alone]
        values = [scores[0].value if scores else -1 for scores in dev]
        best = int(np.argmax(values)) if len(values) > 1 and min(values) >= 0 else None
        for n, one in enumerate(alone):
            row = {
                "Data": title(lab, setup),
                "Seed": f"{one.seeds[0]}{' (best on dev)' * (n == best)}",
            }
            rows.append(
                row | {SYSTEMS.get(s, s): _cell(lab, one, s, headline) for s in one.systems}
            )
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
            trained = [lab.record(plans.reader(setup, system, seed)) for seed in setup.seeds]
            drawn = [record.summary for record in trained if record and system == "random"]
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


def step_one(table: pd.DataFrame) -> str:
    """From the `controls`: whether the method does better than erasing at random."""
    rows = table[table["Control"] == SYSTEMS["random"]][["Data", "Retrained − control"]]
    leads = {name: x for name, x in rows.to_numpy() if isinstance(x, Estimate)}
    if better := [name for name, x in leads.items() if x.low > 0]:
        return f"The method clearly beats erasing at random on {', '.join(better)}."
    text = "The method does not clearly beat erasing at random, so step 1 shows no benefit here."
    return text * bool(leads)


def duma_table(lab: Lab) -> pd.DataFrame:
    """Table 2: both heads on the same seeds, beside the paper's."""
    rows = []
    for duma, linear in plans.duma_pairs(lab.profile):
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
            rows.append(row | {f"Paper, {c.split}": paper_score(c, table, **where) for c in shown})
    return pd.DataFrame(rows)


def published_duma() -> pd.DataFrame:
    """The paper's Table 2."""
    rows = reported.table("ju2021").query("table == '2'")
    table = rows.pivot_table("value", "system", "split", sort=False).reset_index()
    return table.rename(columns=str.capitalize).replace("baseline", "Linear head")
