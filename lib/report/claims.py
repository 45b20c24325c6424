"""The claims in words: what each says, and how its verdict came about."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps

from lib.experiments import distractor_claims, reading_claims, verdicts
from lib.experiments.lab import Lab
from lib.experiments.verdicts import (
    EXPLAINED,
    FEWEST_UPDATES,
    INCONCLUSIVE,
    NOT_SUPPORTED,
    NOT_TESTED,
    SUPPORTED,
    Check,
)
from lib.models.hmd.switches import Variant

RESULTS = "distractor_results"
CLAIMS = {  # what each says, and its chapter
    "J1": ("Retraining improves the reader", "main_table"),
    "J2": ("Retraining helps a reader with DUMA's extra attention, and DUMA itself helps", "duma"),
    "J3": ("Accuracy falls as the illogical score rises, but less on training data", "correlation"),
    "J4": ("Retraining shrinks illogical scores", "retraining"),
    "J5": (
        "Retraining helps on the most illogical questions and hurts on the least illogical",
        "retraining",
    ),
    "J6": ("Retraining takes about twice as long", "main_table"),
    "J7": (
        "A weak reader's illogical cases tend to contain negation and transition words",
        "case_studies",
    ),
    "J8": (
        "A strong reader gains as much as a weak one, and its training errors correlate more "
        "with the illogical score",
        "retraining",
    ),
    "H1": ("HMD-Net beats the four earlier systems", RESULTS),
    "H2": ("Three decoders beat one", RESULTS),
    "H3": ("Linguistic features and BERT help", RESULTS),
    "H4": ("Removing any one part makes HMD-Net worse", "ablations"),
    "H5": ("The three distractors differ from each other", "ablations"),
    "H6": ("People prefer HMD-Net+BERT's distractors", "human_evaluation"),
}
UNTESTED = {
    "J8": "It needs a weak and a strong reader, each with and without retraining.",
    "H6": "It takes human raters. We have none, and a model's ratings would not stand in for them.",
}
SIMPLER = {  # what a claim's control shows, if it fails
    "J3": "accuracy falls about as steadily under a random answer key",
    "J4": "the logical attributions shrink too, so the illogical share of them changes little",
    "J5": "much of it goes when another seed's baseline sorts the questions",
    "H5": "it comes from the rule that selects the three, and not from the decoders",
}
OUTCOMES = {  # of a single check
    SUPPORTED: "passes",
    NOT_SUPPORTED: "fails",
    INCONCLUSIVE: "inconclusive",
    NOT_TESTED: "not tested",
}
SHORTAGES = {
    "passages": "There are too few passages for an interval.",
    "seeds": "One seed is not enough for a verdict, since another may give a different result.",
    "updates": f"The models were trained for under {FEWEST_UPDATES} updates, too few to judge by.",
}


@dataclass(frozen=True)
class Claim(verdicts.Claim):
    """A claim with its wording, and the chapter that tests it."""

    text: str = ""
    chapter: str = ""

    @property
    def reason(self) -> str:
        """A sentence that says how the verdict came about."""
        own, controls = self.verdicts("claim"), self.verdicts("control")
        if self.verdict == NOT_TESTED:
            return UNTESTED.get(self.id, "Its runs are missing, or hold too few questions.")
        if self.verdict == SUPPORTED:
            return f"We see the effect{', and it passes the control' * bool(controls)}."
        if self.verdict == EXPLAINED:
            simpler = SIMPLER.get(self.id, "it has a simpler explanation")
            return f"We see the effect, but the control shows that {simpler}."
        if self.verdict == NOT_SUPPORTED:
            which = "" if own == {NOT_SUPPORTED} else " in one part of the claim"
            return (
                f"With these models and settings, an effect that would matter is ruled out{which}."
            )
        if shortage := self.checks[0].shortage:
            return SHORTAGES[shortage]
        if own == {SUPPORTED} and INCONCLUSIVE in controls:
            return (
                "We see the effect, but the runs are too noisy to rule out a simpler explanation."
            )
        if own == {SUPPORTED}:
            return "We see the effect, but its control was not run."
        if INCONCLUSIVE not in own:
            return "Part of the claim holds, and the runs for the rest are missing."
        passed = [f"“{c.text}”" for c in self.checks if (c.role, c.verdict) == ("claim", SUPPORTED)]
        verb = "passes" if len(passed) == 1 else "pass"
        part = f"Only {' and '.join(passed)} {verb}. The other" if passed else "The"
        duller = " The control offers a simpler explanation." * (NOT_SUPPORTED in controls)
        return f"{part} results are too noisy to tell a real effect from none.{duller}"

    @property
    def surprising(self) -> bool:
        """Whether the first check alone would suggest another verdict."""
        first = self.checks[0] if self.checks else Check("", None)
        return bool(first.shortage) or self.verdict != first.verdict

    @property
    def seeds(self) -> str:
        """How many seeds stand behind the verdict."""
        counts = sorted(
            {n for c in self.checks if c.estimate and c.role != "aside" for n in c.estimate.seeds}
        )
        if counts in ([], [1]):
            return "one seed" if counts else ""
        return " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]]))) + " seeds"


def rule(check: Check) -> str:
    """A check's thresholds, in words."""
    above, floor = (f"{round(x, 2):.3g}".replace("-", "−") for x in (check.above, check.floor))
    if check.below < math.inf:
        return (
            f"Passes if the whole interval is between {above} and {check.below:g}, and fails if "
            "none of it is."
        )
    return (
        f"Passes if the whole interval is above {above}. Otherwise, it fails if the whole "
        f"interval is below {floor}."
    )


def _worded(judge: Callable[..., verdicts.Claim]) -> Callable[..., Claim]:
    @wraps(judge)
    def worded(*arguments: object, **options: object) -> Claim:
        claim = judge(*arguments, **options)
        return Claim(claim.id, claim.checks, *CLAIMS[claim.id])

    return worded


j1, j2, j3, j4, j5, j6, j7, j8 = map(_worded, reading_claims.JUDGES)
_h1, h2, h3, h4, h5, h6 = map(_worded, distractor_claims.JUDGES)


def h1(lab: Lab, variant: Variant | None = None) -> Claim:
    """In the profile's design of HMD-Net, or in one `variant` alone."""
    claim, whose = _h1(lab, variant), {"slides": "The slides' ", "released": "The released "}
    return replace(claim, text=whose.get(variant or "", "") + claim.text)


def reading(lab: Lab) -> list[Claim]:
    """J1 to J8."""
    return [judge(lab) for judge in (j1, j2, j3, j4, j5, j6, j7, j8)]


def distractors(lab: Lab) -> list[Claim]:
    """H1 to H6."""
    return [judge(lab) for judge in (h1, h2, h3, h4, h5, h6)]
