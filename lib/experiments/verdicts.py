"""The one rule behind every verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from lib.metrics.intervals import FEWEST, Estimate

SUPPORTED, NOT_SUPPORTED = "supported", "not supported"
EXPLAINED = "reproduced, but a control explains it"
INCONCLUSIVE, NOT_TESTED = "inconclusive at this scale", "not tested"
FEWEST_UPDATES = 50

Shortage = Literal["", "passages", "seeds", "updates"]


@dataclass(frozen=True)
class Check:
    """One quantity that a claim says is positive (or lies between `above` and `below`)."""

    text: str  # the quantity's name
    estimate: Estimate | None  # None when its runs are missing
    paper: float | None = None  # the paper's own value
    role: Literal["claim", "control", "aside"] = "claim"  # an aside is shown but decides nothing
    matters: float | None = None  # the smallest effect worth the claim; else half the paper's
    above: float = 0.0
    below: float = math.inf
    digits: int = 1
    doubt: Shortage = ""  # what its models lack, which the estimate can't tell
    timed: bool = False  # whether it comes from the benchmark, which no experiment runs

    @property
    def floor(self) -> float:
        """An interval wholly below this speaks against the claim."""
        if self.matters is not None:
            return self.matters
        return self.above if self.above or not self.paper else max(0.0, self.paper / 2)

    @property
    def shortage(self) -> Shortage:
        """What it has too few of to decide anything."""
        if not self.estimate:
            return ""
        if self.estimate.passages < FEWEST:
            return "passages"
        return self.doubt or ("seeds" if max(self.estimate.seeds) < 2 else "")

    @property
    def verdict(self) -> str:
        """What the 95% interval says."""
        if not self.estimate:
            return NOT_TESTED
        if self.shortage:
            return INCONCLUSIVE
        if self.above < self.estimate.low and self.estimate.high < self.below:
            return SUPPORTED
        if self.estimate.high < self.floor or self.estimate.low > self.below:
            return NOT_SUPPORTED
        return INCONCLUSIVE


@dataclass(frozen=True)
class Claim:
    """A claim's checks. The first is the one that the scoreboard shows."""

    id: str
    checks: tuple[Check, ...] = ()

    def verdicts(self, *roles: str) -> set[str]:
        """The verdicts of the checks that have these roles."""
        return {check.verdict for check in self.checks if check.role in roles}

    @property
    def verdict(self) -> str:
        """Supported if every check and control is; not supported if one of its own is not."""
        own, controls = self.verdicts("claim"), self.verdicts("control")
        if own <= {NOT_TESTED}:
            return NOT_TESTED
        if NOT_SUPPORTED in own:
            return NOT_SUPPORTED
        if own == {SUPPORTED} and NOT_SUPPORTED in controls:
            return EXPLAINED
        return SUPPORTED if own | controls == {SUPPORTED} else INCONCLUSIVE


def claim(name: str, checks: Iterable[Check], updates: Iterable[int]) -> Claim:
    """A claim that rests on models trained for so many `updates`."""
    if min(updates, default=FEWEST_UPDATES) < FEWEST_UPDATES:
        checks = (replace(check, doubt="updates") for check in checks)
    return Claim(name, tuple(checks))


def repeated(checks: list[Check]) -> list[Check]:
    """The same test in several places. If some have two seeds, those with one become asides."""
    if all(check.shortage or not check.estimate for check in checks):
        return checks
    return [replace(one, role="aside") if one.shortage == "seeds" else one for one in checks]
