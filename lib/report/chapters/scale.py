"""The size of Part I's experiments: their data, their settings and their cost."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from lib.experiments import plans
from lib.experiments.lab import Lab
from lib.metrics import intervals
from lib.metrics.intervals import Estimate
from lib.profiles import Profile
from lib.profiles.readers import ReaderSetup
from lib.records import Record
from lib.report.chapters.accuracy import NOT_RUN, dataset, encoder, title

MIXED = "more than one"  # the machine of steps whose times can't be compared


def sizes(lab: Lab) -> pd.DataFrame:
    """Each whole split."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        for (split, use), stage in plans.measures(setup).items():
            if use == "whole":
                row: dict[str, Any] = {"Data": title(lab, setup), "Split": split}
                table = lab.table(stage)
                rows.append(row | ({"Questions": NOT_RUN} if table is None else _sizes(table)))
    return pd.DataFrame(rows)


def _sizes(table: pd.DataFrame) -> dict[str, Any]:
    questions = table[table["option"] <= 0]  # an option judged alone has a row of its own
    passages = table.drop_duplicates("passage")
    return {
        "Questions": len(questions),
        "Options": int(questions["options"].sum()),
        "Distinct passages": len(passages),
        "Words a passage": round(passages["words"].mean()),
        "Paragraphs a passage": passages["paragraphs"].mean(),
        "Cut (%)": 100 * table["cut"].mean(),
    }


def lengths(lab: Lab) -> pd.DataFrame:
    """The tokens of each training sample, and the limit of the slice that is trained on."""
    frames = [
        table[["length"]].assign(data=title(lab, setup), fits=setup.train.fits)
        for setup in plans.table_rows(lab.profile)
        if (table := lab.table(plans.measures(setup)["train", "whole"])) is not None
    ]
    return pd.concat(frames) if frames else pd.DataFrame()


def slices(lab: Lab) -> pd.DataFrame:
    """The part of each split that the profile uses."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        stages = plans.measures(setup)
        for (split, use), stage in stages.items():
            if use != "whole":
                part, whole = lab.table(stage), lab.table(stages[split, "whole"])
                row: dict[str, Any] = {"Data": title(lab, setup), "Use": f"{split}, {use}"}
                row |= {"Rule": stage.questions.rule.describe(), "Samples": NOT_RUN}
                if part is not None and whole is not None:
                    row |= {"Samples": len(part), "Passages": part["passage"].nunique()}
                    row["Of the split (%)"] = 100 * len(part) / len(whole)
                rows.append(row)
    return pd.DataFrame(rows)


def slice_note(lab: Lab, use: str, setups: list[ReaderSetup] | None = None) -> str:
    """A sentence for a caption: which samples were used to "train", "score" or "attribute"."""
    notes = []
    for setup in setups or plans.table_rows(lab.profile):
        seed, split = setup.seeds[0], plans.held_out(setup)[-1]
        stage = {
            "train": plans.reader(setup, "baseline", seed),
            "score": plans.scores(setup, "baseline", seed, split),
            "attribute": plans.attributions(setup, "baseline", seed, "test"),
        }[use]
        record, where = lab.record(stage), "train" if use == "train" else split
        size = f" ({record.summary['samples']:,} in {where})" if record else ""
        notes.append(f"{dataset(setup)}, {getattr(setup, use).describe()}{size}")
    done = {"train": "Trained on", "score": "Scored on", "attribute": "Attributed on"}[use]
    return f"{done}: {'; '.join(dict.fromkeys(notes))}."


def settings(profile: Profile) -> pd.DataFrame:
    """A profile's counterpart of the paper's Table 5."""
    return pd.DataFrame(
        {
            "Encoder": encoder(setup) + " + DUMA" * (setup.head == "duma"),
            "Data": dataset(setup),
            "Rate": f"{setup.lr:.0e}".replace("e-0", "e-"),
            "Batch": setup.batch,
            "Epochs": setup.epochs,
            "Warm-up": f"{setup.warmup:.0%}" if setup.warmup < 1 else f"{setup.warmup:g}",
            "α": f"{setup.alpha:g}",
            "Dropout": "on" if setup.dropout else "off",
        }
        for setup in profile.readers
    )


def seconds(record: Record) -> float:
    """A stage's time. On one CPU thread it is processor time, which leaves out any waiting."""
    found = record.info["hardware"]
    alone = found["device"] == "cpu" and found["threads"] == found["processes"] == 1
    return record.info["processor_seconds" if alone else "seconds"]


def machine(record: Record) -> str:
    """What a stage ran on. A CPU's name alone may cover several generations."""
    found = record.info["hardware"]
    return found["name"] + f" ({found['instructions']})" * (found["device"] == "cpu")


def machines(trained: list[Record]) -> str:
    """How many of these models each machine trained in each precision."""
    counts = Counter(f"on {machine(one)} in {one.summary['precision']}" for one in trained)
    return "; ".join(f"{count} {where}" for where, count in counts.most_common())


def _runs(lab: Lab, setup: ReaderSetup) -> dict[str, list[list[Any]]]:
    """The records of the method's three steps for each seed that has them all, by machine."""
    runs: dict[str, list[list[Any]]] = {}
    for seed in setup.seeds:
        steps: list[Any] = [
            lab.record(plans.reader(setup, "baseline", seed)),
            lab.record(plans.attributions(setup, "baseline", seed, "train")),
            lab.record(plans.reader(setup, "retrained", seed)),
        ]
        if all(steps):
            first, *others = (record.info["hardware"] for record in steps)
            same = all(other == first for other in others)
            runs.setdefault(machine(steps[0]) if same else MIXED, []).append(steps)
    return runs


def time_ratio(lab: Lab, setup: ReaderSetup) -> Estimate | None:
    """Retraining's time over the baseline's, for the seeds that stayed on one machine."""
    ratios = [
        seconds(last) / seconds(first)
        for where, runs in _runs(lab, setup).items()
        if where != MIXED
        for first, _, last in runs
    ]
    return intervals.over_seeds(ratios) if ratios else None


def cost(lab: Lab) -> pd.DataFrame:
    """Minutes for each step, and the cost of retraining and of the whole method in baselines."""
    rows: list[dict[str, Any]] = []
    for setup in plans.table_rows(lab.profile):
        name = {"Data": title(lab, setup)}
        found = [name | _cost(where, runs) for where, runs in _runs(lab, setup).items()]
        rows += found or [name | {"Machine": NOT_RUN}]
    return pd.DataFrame(rows)


def _cost(where: str, runs: list[list[Record]]) -> dict[str, Any]:
    minutes = np.array([[seconds(record) / 60 for record in run] for run in runs])
    tokens = np.mean([[record.info["tokens"] for record in run] for run in runs], axis=0)
    ratios = np.full(3, np.nan) if where == MIXED else (minutes / minutes[:, :1]).mean(axis=0)
    names = "Train (min)", "Attribute (min)", "Retrain (min)"
    return {
        "Machine": where,
        **dict(zip(names, minutes.mean(axis=0), strict=True)),
        "Retrain ÷ train, time": ratios[2],
        "Retrain ÷ train, tokens": tokens[2] / tokens[0],
        "All three ÷ train": ratios.sum(),
    }
