"""The claims of Ju et al. (2021). Each check is signed so that positive is what the paper says."""

from collections.abc import Iterable

import numpy as np

from lib.experiments import plans, reported
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate, average
from lib.profiles.readers import ReaderSetup
from lib.report.chapters import accuracy, cases, logic, scale
from lib.report.claims.verdicts import Check, Claim

LOW, HIGH = (0, 1, 2), (7, 8, 9)  # tenths of the illogical score
CORRELATION = 0.1  # the smallest difference between two correlations that matters


def _mean(values: Iterable[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def _minus(a: Estimate | None, b: Estimate | None) -> Estimate | None:
    return a - b if a and b else None


def j1(lab: Lab) -> Claim:
    """Test accuracy (F1a on dev for MultiRC), averaged over the profile's datasets and encoders."""
    rows = plans.table_rows(lab.profile)
    gains = [accuracy.gain(lab, row) for row in rows]
    theirs = [accuracy.paper_gain(accuracy.columns(row)[-1]) for row in rows]
    paper = _mean(theirs[n] for n, gain in enumerate(gains) if gain or not any(gains))
    over_random = average(
        accuracy.difference(lab, accuracy.columns(row)[-1], (row, "retrained"), (row, "random"))
        for row in rows
    )
    checks = (
        Check("Mean gain from retraining (points)", average(gains), paper),
        Check(
            "Gain over a random paragraph, where that was run (points)",
            over_random,
            role="aside",
            matters=(paper or 0) / 2,
        ),
    )
    return Claim("J1", "Retraining improves the reader", "main_table", checks)


def j2(lab: Lab) -> Claim:
    """Test accuracy, with both heads on the same seeds and data."""
    pairs = plans.duma_pairs(lab.profile)
    plain, duma, retrained = (
        reported.value("ju2021", table="2", system=system, split="test")
        for system in ("baseline", "DUMA", "DUMA retrained")
    )
    gain = average(accuracy.gain(lab, row) for row, _ in pairs)
    lead = average(
        accuracy.difference(lab, accuracy.columns(row)[-1], (row, "baseline"), (linear, "baseline"))
        for row, linear in pairs
    )
    checks = (
        Check("DUMA's gain from retraining (points)", gain, retrained - duma),
        Check("DUMA's lead over the linear head (points)", lead, duma - plain),
    )
    return Claim("J2", "Retraining helps DUMA too, and DUMA beats the linear head", "duma", checks)


def _fall(lab: Lab, row: ReaderSetup, split: str, label: str, bins: int) -> Estimate | None:
    correlation = logic.spearman(logic.baselines(lab, row, split), label, bins)
    return -correlation if correlation else None


def _steeper_on_test(lab: Lab, row: ReaderSetup, bins: int) -> Estimate | None:
    """On equally many samples, since smaller bins alone would weaken the correlation."""
    both = [logic.baselines(lab, row, split) for split in ("train", "test")]
    if not all(both):
        return None
    size = min(len(tables[0]) for tables in both)
    equal = [[table.sample(size, random_state=0) for table in tables] for tables in both]
    return _minus(*(logic.spearman(tables, "gold label", bins) for tables in equal))


def j3(lab: Lab, bins: int = 20) -> Claim:
    """Spearman's coefficient over the bins, negated, and averaged over datasets."""
    rows = plans.table_rows(lab.profile)
    test, random = (
        [_fall(lab, row, "test", label, bins) for row in rows] for label in logic.LABELS
    )
    checks = (
        Check("Strength of the fall on test (−Spearman)", average(test), matters=0.5, digits=2),
        Check(
            "The same on test, minus on as many training samples",
            average(_steeper_on_test(lab, row, bins) for row in rows),
            matters=CORRELATION,
            digits=2,
        ),
        Check(
            "The same with the gold label, minus with a random one",
            average(map(_minus, test, random)),
            role="control",
            matters=CORRELATION,
            digits=2,
        ),
    )
    text = "Accuracy falls as the illogical score rises; less so on train"
    return Claim("J3", text, "correlation", checks)


def j4(lab: Lab) -> Claim:
    """Held-out questions, averaged over datasets."""
    found = [
        (row, logic.before_and_after(lab, row, "test")) for row in plans.table_rows(lab.profile)
    ]
    run = [tables for _, tables in found if tables]
    paper = _mean(100 - 100 * logic.paper_ratio(row, "test") for row, t in found if t or not run)

    def cut(column: str) -> Estimate | None:
        ratio = average(logic.ratio(tables, column) for tables in run)
        return ratio * -100 + 100 if ratio else None

    fall = average(logic.share(tables) - logic.share(tables, "_after") for tables in run)
    checks = (
        Check("Cut in the held-out illogical score (%)", cut("score"), paper, digits=0),
        Check("The same after centring (%)", cut("centred_score"), None, "control", 10, digits=0),
        Check("Fall in the illogical share (points)", fall, None, "control", 2),
        Check("Cut in the logical score (%)", cut("logical"), None, "aside", 10, digits=0),
    )
    return Claim("J4", "Retraining shrinks illogical scores", "retraining", checks)


def j5(lab: Lab) -> Claim:
    """The three highest tenths against the three lowest, averaged over the datasets that have
    the control's second seed, or over all if none has."""
    ways = [logic.gains(lab, row) for row in plans.table_rows(lab.profile)]
    ways = [one for one in ways if all(one.values())] or ways

    def gain(way: str, bins: tuple[int, ...]) -> Estimate | None:
        return average(logic.gain_in(one[way], bins) for one in ways)

    paper, crossed, reseeded = (_minus(gain(way, HIGH), gain(way, LOW)) for way in ways[0])
    low = gain("as in the paper", LOW)
    checks = (
        Check("Gain in the high tenths minus the low (points)", paper, matters=2),
        Check("Loss in the low tenths (points)", -low if low else None, matters=1),
        Check("High minus low, binned by another seed (points)", crossed, None, "control", 2),
        Check("High minus low, with only a new seed (points)", reseeded, None, "aside", 2),
    )
    return Claim("J5", "The gain is in the high-score tenths; low ones lose", "retraining", checks)


def j6(lab: Lab) -> Claim:
    """Time, averaged over datasets. "About twice" is read as 1.5 to 2.5 times."""
    ratio = average(scale.time_ratio(lab, row) for row in plans.table_rows(lab.profile))
    check = Check("Retraining's time ÷ the baseline's", ratio, 2.0, above=1.5, below=2.5, digits=2)
    why = "It needs a baseline and its retraining from the same machine."
    return Claim("J6", "Retraining takes about twice as long", "main_table", (check,), why)


def _by_strength(lab: Lab, rows: list[ReaderSetup]) -> list[ReaderSetup]:
    """The rows that have been run, from the lowest dev accuracy to the highest."""
    dev = {row: lab.record(plans.scores(row, "baseline", row.seeds[0], "dev")) for row in rows}
    known = {row: record.summary["accuracy"] for row, record in dev.items() if record}
    return sorted(known, key=known.__getitem__)


def j7(lab: Lab) -> Claim:
    """The weakest DREAM baseline, on test, within fifths of the length."""
    rows = plans.case_rows(lab.profile)
    weakest = (_by_strength(lab, rows) or rows)[0]
    excess = cases.negation_excess(logic.baselines(lab, weakest, "test"))
    check = Check("Higher score with such words, at like length (%)", excess, matters=10, digits=0)
    text = "Negation and transition words mark a weak reader's high-score cases"
    return Claim("J7", text, "case_studies", (check,))


def j8(lab: Lab, bins: int = 20) -> Claim:
    """Each dataset's strongest encoder against its weakest. "As much" is within 0.75 points."""
    rows = plans.table_rows(lab.profile)
    names = dict.fromkeys(row.dataset for row in rows)
    ranked = [_by_strength(lab, [row for row in rows if row.dataset == name]) for name in names]
    pairs = [(one[-1], one[0]) for one in ranked if len(one) > 1]
    gain = average(_minus(*(accuracy.gain(lab, row) for row in pair)) for pair in pairs)
    fall = average(
        _minus(*(_fall(lab, row, "train", "gold label", bins) for row in pair)) for pair in pairs
    )
    strong, weak = (
        reported.value("ju2021", table="1", encoder=name, system="retrained")
        - reported.value("ju2021", table="1", encoder=name, system="baseline")
        for name in ("ALBERT-xxlarge", "BERT-base")
    )
    checks = (
        Check(
            "Strong reader's gain minus the weak one's (points)", gain, strong - weak, above=-0.75
        ),
        Check("The same for the fall on train (−Spearman)", fall, matters=CORRELATION, digits=2),
    )
    text = "A strong reader gains as much as a weak one, and correlates more on train"
    if len({row.encoder for row in rows}) < 2:
        return Claim(
            "J8", text, "retraining", checks, "It needs two encoders; this profile has one."
        )
    return Claim("J8", text, "retraining", checks)


def claims(lab: Lab) -> list[Claim]:
    """J1 to J8."""
    return [claim(lab) for claim in (j1, j2, j3, j4, j5, j6, j7, j8)]
