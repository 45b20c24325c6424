"""What Part I's experiments read, and what they cost."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lib.experiments import plans
from lib.experiments.frame import Records, Result
from lib.experiments.reader_scores import labels
from lib.metrics import intervals
from lib.metrics.intervals import Estimate
from lib.models.settings import ReaderSettings
from lib.profiles.readers import ReaderSetup
from lib.records import Record

MIXED = "more than one"  # the machine of steps whose times can't be compared


def counts(table: pd.DataFrame) -> dict[str, Any]:
    """The size of some measured samples."""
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


def benchmarks(lab: Records) -> Iterator[Result]:
    """The size of each whole split, and of each slice of it that the profile uses."""
    for setup in plans.table_rows(lab.profile):
        for (split, use), stage in plans.measures(setup).items():
            table = lab.table(stage)
            for name, value in ({"Questions": None} if table is None else counts(table)).items():
                yield Result(name.lower(), value, **labels(setup), split=split, subset=use)


def seconds(record: Record) -> float:
    """A stage's time. On one CPU thread it is processor time, which leaves out any waiting."""
    hardware = record.info["hardware"]
    alone = hardware["device"] == "cpu" and hardware["threads"] == hardware["processes"] == 1
    return record.info["processor_seconds" if alone else "seconds"]


def machine(record: Record) -> str:
    """What a stage ran on. A CPU's name alone may cover several generations."""
    hardware = record.info["hardware"]
    return hardware["name"] + f" ({hardware['instructions']})" * (hardware["device"] == "cpu")


def _share(record: Record) -> str:
    """The machine, and how many of its cores or GPUs shared the work if it was more than one."""
    hardware = record.info["hardware"]
    cpu = hardware["device"] == "cpu"
    count = hardware["processes"] * (hardware["threads"] if cpu else 1)
    return machine(record) + f", {count} {'cores' if cpu else 'GPUs'}" * (count > 1)


def timed_runs(lab: Records, setup: ReaderSetup) -> dict[str, list[list[Any]]]:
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
            runs.setdefault(_share(steps[0]) if same else MIXED, []).append(steps)
    return runs


def time_ratio(lab: Records, setup: ReaderSetup) -> Estimate | None:
    """Retraining's time over the baseline's, for the seeds that stayed on one machine."""
    ratios = [
        seconds(last) / seconds(first)
        for where, runs in timed_runs(lab, setup).items()
        if where != MIXED
        for first, _, last in runs
    ]
    return intervals.over_seeds(ratios) if ratios else None


def token_ratio(lab: Records, setup: ReaderSetup) -> Estimate | None:
    """The tokens that retraining reads over the baseline's, which no machine changes."""
    runs = [run for on_one in timed_runs(lab, setup).values() for run in on_one]
    ratios = [last.info["tokens"] / first.info["tokens"] for first, _, last in runs]
    return intervals.over_seeds(ratios) if ratios else None


def idle_ratio(lab: Records) -> Estimate | None:
    """The same ratio of times, over the rounds of the newest benchmark of the first reader."""
    roots = filter(None, (lab.store.local, lab.store.published))
    timed = [Record.open(folder) for root in roots for folder in root.glob("bench-*")]
    for record in sorted(timed, key=lambda record: -record.info["created"]):
        reader = ReaderSettings(**record.info["config"]["reader"])
        if reader == plans.settings(lab.profile.readers[0]) and not record.edits:
            times = record.table("trials").pivot(index="round", columns="trial")["seconds"]
            return intervals.over_seeds(list((times["retrain"] / times["train"]).dropna()))
    return None
