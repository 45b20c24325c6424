"""The size of Part I's experiments, as tables: their data, their settings and their cost."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from lib.experiments import plans
from lib.experiments.costs import MIXED, counts, machine, seconds, timed_runs
from lib.experiments.lab import Lab
from lib.experiments.reader_scores import dataset, encoder, labels
from lib.profiles import Profile
from lib.profiles.readers import ReaderSetup
from lib.records import Record
from lib.report.chapters.accuracy import title
from lib.report.tables import NOT_RUN


def sizes(lab: Lab) -> pd.DataFrame:
    """Each whole split."""
    rows = []
    for setup in plans.table_rows(lab.profile):
        for (split, use), stage in plans.measures(setup).items():
            if use == "whole":
                row: dict[str, Any] = {"Data": title(lab, setup), "Split": split}
                table = lab.table(stage)
                rows.append(row | ({"Questions": NOT_RUN} if table is None else counts(table)))
    return pd.DataFrame(rows)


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
    sizes: dict[str, set[str]] = {}  # rows that share a slice name it once
    setups = setups or plans.table_rows(lab.profile)
    for setup in setups:
        seed, split = setup.seeds[0], plans.held_out(setup)[-1]
        stage = {
            "train": plans.reader(setup, "baseline", seed),
            "score": plans.scores(setup, "baseline", seed, split),
            "attribute": plans.attributions(setup, "baseline", seed, "test"),
        }[use]
        record, where = lab.record(stage), "train" if use == "train" else split
        size = f" ({record.summary['samples']:,} from the {where} set)" if record else ""
        rule, peers = getattr(setup, use), [row for row in setups if row.dataset == setup.dataset]
        users = sorted({encoder(row) for row in peers if getattr(row, use) == rule})
        whose = "" if {*users} == {*map(encoder, peers)} else f" with {' and '.join(users)}"
        sizes.setdefault(f"{dataset(setup)}{whose}, {rule.describe()}", set()).add(size)
    done = {"train": "trained on", "score": "scored", "attribute": "with attributions"}[use]
    notes = [name + size for name in sizes for size in sorted(sizes[name] - {""}) or [""]]
    return f"Samples {done}: {'; '.join(notes)}."


def settings(profile: Profile) -> pd.DataFrame:
    """A profile's counterpart of the paper's Table 5."""
    return pd.DataFrame(
        {
            "Encoder": labels(setup)["encoder"],
            "Data": dataset(setup),
            "Rate": f"{setup.lr:.0e}".replace("e-0", "e-"),
            "Batch": setup.batch,
            "Epochs": setup.epochs,
            "Warm-up": f"{setup.warmup:.0%}" if setup.warmup < 1 else f"{setup.warmup:g}",
            "α": None if setup.alpha is None else f"{setup.alpha:g}",
            "Dropout": "on" if setup.dropout else "off",
        }
        for setup in profile.readers
    )


def machines(trained: list[Record]) -> str:
    """How many of these models each machine trained in each precision."""
    tally = Counter(f"on {machine(one)} in {one.summary['precision']}" for one in trained)
    return "; ".join(f"{count} {where}" for where, count in tally.most_common())


def cost(lab: Lab) -> pd.DataFrame:
    """Minutes for each step, and the cost of retraining and of the whole method in baselines."""
    rows: list[dict[str, Any]] = []
    for setup in plans.retrained_rows(lab.profile):
        name = {"Data": title(lab, setup)}
        timed = [name | _cost(where, runs) for where, runs in timed_runs(lab, setup).items()]
        rows += timed or [name | {"Machine": NOT_RUN}]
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
