"""What every experiment reads, and the one shape in which it gives its numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from lib.metrics.intervals import Estimate
from lib.profiles import Profile
from lib.records import Record
from lib.stages.stage import Stage
from lib.stages.store import Store

AT_CHANCE = "at chance"
NOT_THE_PAPERS = "not the paper's method"


class Records(Protocol):
    """The part of a `Lab` that only reads."""

    profile: Profile
    store: Store

    def record(self, stage: Stage) -> Record | None: ...

    def table(self, stage: Stage, name: str = "samples") -> pd.DataFrame | None: ...


@dataclass(frozen=True)
class Result:
    """One number, and what it is a number of."""

    quantity: str
    estimate: Estimate | float | None  # None if its runs are missing
    dataset: str = ""
    encoder: str = ""
    system: str = ""
    versus: str = ""  # if given, the number is the paired difference: system minus this
    split: str = ""
    subset: str = ""
    alpha: float | None = None
    seed: int | None = None  # None for the mean over the seeds
    position: int | None = None  # of a bin, or of a distractor among the three
    paper: float | None = None
    flag: str = ""


def frame(experiment: str, results: Iterable[Result]) -> pd.DataFrame:
    """A row for each result. A number without an interval has NaN for `low` and `high`."""
    labels = "quantity dataset encoder system versus split subset alpha seed position".split()  # noqa: SIM905
    numbers = dict.fromkeys(["value", "low", "high", "paper"], float) | {"seeds": "Int64"}
    rows = [{"experiment": experiment, **vars(one), **_numbers(one.estimate)} for one in results]
    table = pd.DataFrame(rows, columns=["experiment", *labels, *numbers, "flag", "missing"])
    kinds = {"alpha": float, "seed": "Int64", "position": "Int64", "missing": bool}
    table = table.astype(numbers | kinds)
    # Two seeds give an interval so wide that it may pass the ends of the scale.
    accuracy, least = table["quantity"] == "accuracy", -100 * (table["versus"] != "")
    table.loc[accuracy, "low"] = table["low"].clip(lower=least)
    table.loc[accuracy, "high"] = table["high"].clip(upper=100)
    return table


def _numbers(estimate: Estimate | float | None) -> dict[str, Any]:
    if not isinstance(estimate, Estimate):
        return {"value": estimate, "missing": estimate is None}
    low, high = (estimate.low, estimate.high) if estimate else (math.nan, math.nan)
    return _numbers(estimate.value) | {"low": low, "high": high, "seeds": max(estimate.seeds)}
