"""The one rule behind every verdict."""

import math
from dataclasses import dataclass
from typing import Literal

from lib.metrics.intervals import FEWEST, Estimate

SUPPORTED, NOT_SUPPORTED = "supported", "not supported"
INCONCLUSIVE, NOT_TESTED = "inconclusive at this scale", "not tested"
ONE_SEED = "one seed: a demonstration"


@dataclass(frozen=True)
class Check:
    """One quantity that a claim says is positive (or lies between `above` and `below`)."""

    text: str
    estimate: Estimate | None  # None when its runs are missing
    paper: float | None = None  # the paper's own value
    role: Literal["claim", "control", "aside"] = "claim"  # an aside is shown but decides nothing
    matters: float | None = None  # the smallest effect worth the claim; else half the paper's
    above: float = 0.0
    below: float = math.inf
    digits: int = 1
    doubt: str = ""  # why its interval can decide nothing, if so

    @property
    def floor(self) -> float:
        """An interval wholly below this speaks against the claim."""
        if self.matters is not None:
            return self.matters
        return self.above if self.above or not self.paper else max(0.0, self.paper / 2)

    @property
    def undecidable(self) -> str:
        """Why the interval is not to be trusted, or nothing."""
        few = self.estimate and self.estimate.passages < FEWEST
        return "There are too few passages for an interval." if few else self.doubt

    @property
    def verdict(self) -> str:
        """What the 95% interval says."""
        if not self.estimate:
            return NOT_TESTED
        if self.undecidable:
            return INCONCLUSIVE
        if self.above < self.estimate.low and self.estimate.high < self.below:
            return SUPPORTED
        if self.estimate.high < self.floor or self.estimate.low > self.below:
            return NOT_SUPPORTED
        return INCONCLUSIVE

    @property
    def rule(self) -> str:
        """The thresholds, in words."""
        above, floor = (f"{round(x, 2):.3g}".replace("-", "−") for x in (self.above, self.floor))
        if self.below < math.inf:
            return f"supported within {above} to {self.below:g}; ruled out outside that"
        return f"supported above {above}; else ruled out below {floor}"


@dataclass(frozen=True)
class Claim:
    """A claim and its checks. The first check is the one that the scoreboard shows."""

    id: str
    text: str
    chapter: str
    checks: tuple[Check, ...] = ()
    untested: str = "Its runs are missing, or hold too few questions."  # why nothing was checked

    def _verdicts(self, *roles: str) -> set[str]:
        return {check.verdict for check in self.checks if check.role in roles}

    @property
    def verdict(self) -> str:
        """Supported if every check and control is; not supported if any one is not."""
        if self._verdicts("claim") <= {NOT_TESTED}:
            return NOT_TESTED
        verdicts = self._verdicts("claim", "control")
        if NOT_SUPPORTED in verdicts:
            return NOT_SUPPORTED
        return SUPPORTED if verdicts == {SUPPORTED} else INCONCLUSIVE

    @property
    def reason(self) -> str:
        """A sentence that says how the verdict came about."""
        if self.verdict == NOT_TESTED:
            return self.untested
        if self.verdict == SUPPORTED:
            controlled = ", and it survives its control" if self._verdicts("control") else ""
            return f"The effect appears{controlled}."
        if self.verdict == INCONCLUSIVE and self.checks[0].undecidable:
            return self.checks[0].undecidable
        claimed, controls = self._verdicts("claim"), self._verdicts("control")
        if claimed == {SUPPORTED} or (SUPPORTED in claimed and NOT_SUPPORTED in controls):
            if NOT_SUPPORTED in controls:
                return "The pattern appears, but a control accounts for it."
            if INCONCLUSIVE in controls:
                return "The pattern appears, but can't be told from its control."
            return "The pattern appears, but its control was not run."
        part = "Part of it appears. For the rest, an" if SUPPORTED in claimed else "An"
        scope = "this seed" if self.seeds == ONE_SEED else "these models"
        if NOT_SUPPORTED in claimed and claimed & {INCONCLUSIVE, NOT_TESTED}:
            return f"For part of it, an effect large enough to matter is ruled out for {scope}."
        if self.verdict == NOT_SUPPORTED:
            return f"{part} effect large enough to matter is ruled out for {scope}."
        if INCONCLUSIVE in claimed:
            return f"{part} effect that matters can be neither shown nor ruled out."
        return "Part of it appears; the runs for the rest are missing."

    @property
    def surprising(self) -> bool:
        """Whether the first check alone would give another verdict."""
        return bool(self.checks) and self.checks[0].verdict != self.verdict

    @property
    def seeds(self) -> str:
        """How many seeds stand behind the verdict."""
        counts = sorted(
            {n for c in self.checks if c.estimate and c.role != "aside" for n in c.estimate.seeds}
        )
        if counts in ([], [1]):
            return ONE_SEED if counts else ""
        return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]]))) + " seeds"
