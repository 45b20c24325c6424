"""The claims of Ju et al. (2021). Each check is signed so that positive is what the paper says."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from lib import data
from lib.experiments import (
    costs,
    illogical,
    plans,
    reader_scores,
    reported,
    strong_readers,
    verdicts,
)
from lib.experiments.frame import Records
from lib.experiments.verdicts import Check, Claim
from lib.metrics import intervals
from lib.metrics.intervals import Estimate, average
from lib.profiles.readers import ReaderSetup

LOW, HIGH = (0, 1, 2), (7, 8, 9)  # tenths of the illogical score
FALL = 0.5  # the weakest correlation that matters: half the paper's, which is close to 1
CORRELATION = 0.1  # the smallest difference between two correlations that matters


def _mean(values: Iterable[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def _minus(a: Estimate | None, b: Estimate | None) -> Estimate | None:
    return a - b if a and b else None


def _name(row: ReaderSetup, rows: list[ReaderSetup]) -> str:
    several = len({one.encoder for one in rows}) > 1
    return reader_scores.dataset(row) + f", {reader_scores.encoder(row)}" * several


def _pooled(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean over datasets, of which those with one seed borrow the others' seed noise."""
    return average(intervals.share_seed_noise(estimates))


def _claim(lab: Records, name: str, rows: Iterable[ReaderSetup], *checks: Check) -> Claim:
    trained = [plans.reader(row, "baseline", row.seeds[0]) for row in rows]
    updates = [
        stage.schedule.length(record.summary["samples"])
        for stage in trained
        if (record := lab.record(stage))
    ]
    return verdicts.claim(name, checks, updates)


def j1(lab: Records) -> Claim:
    """Test accuracy (F1a on dev for MultiRC), averaged over the profile's datasets and encoders."""
    rows = plans.judged_rows(lab.profile)
    gains = [reader_scores.gain(lab, row) for row in rows]
    theirs = [
        reader_scores.paper_gain(
            reader_scores.columns(row)[-1], encoder=reader_scores.paper_encoder(row)
        )
        for row in rows
    ]
    paper = _mean(theirs[n] for n, gain in enumerate(gains) if gain or not any(gains))
    over_random = average(
        reader_scores.difference(
            lab, reader_scores.columns(row)[-1], (row, "retrained"), (row, "random")
        )
        for row in rows
    )
    checks = (
        Check("Mean gain from retraining (points)", average(gains), paper),
        Check(
            "Gain over erasing a random paragraph instead, where that was run (points)",
            over_random,
            role="aside",
            matters=(paper or 0) / 2,
        ),
        *(
            Check(f"Gain on {_name(row, rows)} (points)", gain, _mean([their]), "aside")
            for row, gain, their in zip(rows, gains, theirs, strict=True)
            if len(rows) > 1
        ),
    )
    return _claim(lab, "J1", rows, *checks)


def j2(lab: Records) -> Claim:
    """Test accuracy, with both heads on the same seeds and data."""
    pairs = [pair for pair in plans.duma_pairs(lab.profile) if not pair[0].demonstration]
    plain, duma, retrained = (
        reported.value("ju2021", table="2", system=system, split="test")
        for system in ("baseline", "DUMA", "DUMA retrained")
    )
    gain = average(reader_scores.gain(lab, row) for row, _ in pairs)
    lead = average(
        reader_scores.difference(
            lab, reader_scores.columns(row)[-1], (row, "baseline"), (linear, "baseline")
        )
        for row, linear in pairs
    )
    checks = (
        Check("DUMA's gain from retraining (points)", gain, retrained - duma),
        Check("DUMA's lead over the linear head (points)", lead, duma - plain),
    )
    return _claim(lab, "J2", [row for row, _ in pairs], *checks)


def _fall(lab: Records, row: ReaderSetup, split: str, label: str, bins: int) -> Estimate | None:
    """With every seed: retraining needs each one's attributions of the training set anyway."""
    seeds = (illogical.samples(lab, row, "baseline", seed, split) for seed in row.seeds)
    correlation = illogical.spearman([table for table in seeds if table is not None], label, bins)
    return -correlation if correlation else None


def _steeper_on_test(lab: Records, row: ReaderSetup, bins: int) -> Estimate | None:
    """On equally many samples, since smaller bins alone would weaken the correlation."""
    both = [illogical.baselines(lab, row, split) for split in ("train", "test")]
    if not all(both):
        return None
    size = min(len(tables[0]) for tables in both)
    equal = [[table.sample(size, random_state=0) for table in tables] for tables in both]
    return _minus(*(illogical.spearman(tables, "gold label", bins) for tables in equal))


def j3(lab: Records, bins: int = 20) -> Claim:
    """Spearman's coefficient over the bins, negated, and averaged over datasets."""
    rows = plans.judged_rows(lab.profile)
    test, random = (
        [_fall(lab, row, "test", label, bins) for row in rows] for label in illogical.LABELS
    )
    checks = (
        Check(
            "Correlation of the illogical score with the error rate, over bins of test questions",
            _pooled(test),
            matters=FALL,
            digits=2,
        ),
        Check(
            "How much higher that correlation is on test questions than on as many training ones",
            average(_steeper_on_test(lab, row, bins) for row in rows),
            matters=CORRELATION,
            digits=2,
        ),
        Check(
            "How much higher that correlation is with the true answer key than with a random one",
            _pooled(map(_minus, test, random)),
            role="control",
            matters=FALL / 2,
            digits=2,
        ),
    )
    return _claim(lab, "J3", rows, *checks)


def j4(lab: Records) -> Claim:
    """Held-out questions, on each dataset by itself."""
    rows, checks = plans.judged_rows(lab.profile), []
    for row in rows:
        tables = illogical.before_and_after(lab, row, "test")
        name = _name(row, rows)
        theirs = illogical.paper_ratio(row, "test", encoder=reader_scores.paper_encoder(row))
        cut, logical = (
            ratio * -100 + 100 if (ratio := illogical.ratio(tables, column)) else None
            for column in ("score", "logical")
        )
        shares = [illogical.share(tables, when, centred=True) for when in ("", "_after") if tables]
        fall = _minus(*shares) if shares else None
        checks += [
            Check(
                f"Cut in the illogical score, {name} (%)",
                cut,
                _mean([100 - 100 * theirs]),
                digits=0,
            ),
            Check(
                f"Fall in the illogical share of the centred attributions, {name} (points)",
                fall,
                None,
                "control",
                above=5,
            ),
            Check(f"Cut in the logical score, {name} (%)", logical, None, "aside", 10, digits=0),
        ]
    return _claim(lab, "J4", rows, *verdicts.repeated(checks))


def j5(lab: Records) -> Claim:
    """The three highest tenths against the three lowest, averaged over the datasets that have
    the control's second seed, or over all if none has."""
    ways = [illogical.gains(lab, row) for row in plans.judged_rows(lab.profile)]
    if not (ways := [one for one in ways if all(one.values())] or ways):
        return Claim("J5")

    def gain(way: str, bins: tuple[int, ...]) -> Estimate | None:
        return _pooled(illogical.gain_in(one[way], bins) for one in ways)

    paper, crossed, reseeded = (_minus(gain(way, HIGH), gain(way, LOW)) for way in ways[0])
    low = gain("as in the paper", LOW)
    checks = (
        Check(
            "Gain on the most illogical 30% of questions minus that on the least (points)",
            paper,
            matters=2,
        ),
        Check("Loss on the least illogical 30% (points)", -low if low else None, matters=1),
        Check(
            "That difference, when another seed's baseline sorts the questions (points)",
            crossed,
            None,
            "control",
            2,
        ),
        Check(
            "That difference, from a new seed alone with no retraining (points)",
            reseeded,
            None,
            "aside",
            2,
        ),
    )
    return _claim(lab, "J5", plans.judged_rows(lab.profile), *checks)


def j6(lab: Records) -> Claim:
    """Tokens, averaged over datasets, and the benchmark's time. "About twice" is 1.5 to 2.5."""
    rows = plans.judged_rows(lab.profile)
    tokens = _pooled(costs.token_ratio(lab, row) for row in rows)
    text = "Retraining's tokens ÷ the baseline's (1.5 to 2.5 counts as about twice)"
    first = Check(text, tokens, 2.0, above=1.5, below=2.5, digits=2)
    text, idle = "Retraining's time ÷ the baseline's, on an idle machine", costs.idle_ratio(lab)
    second = replace(first, text=text, estimate=tokens and idle, timed=True)
    return _claim(lab, "J6", rows, first, second)


def _by_strength(lab: Records, rows: list[ReaderSetup]) -> list[ReaderSetup]:
    """The rows that have been run, from the lowest dev accuracy to the highest."""
    dev = {row: lab.record(plans.scores(row, "baseline", row.seeds[0], "dev")) for row in rows}
    known = {row: record.summary["accuracy"] for row, record in dev.items() if record}
    return sorted(known, key=known.__getitem__)


def j7(lab: Records) -> Claim:
    """The weakest DREAM baseline, on test, within fifths of the length."""
    rows = [row for row in plans.case_rows(lab.profile) if not row.demonstration]
    weakest = (_by_strength(lab, rows) or rows)[:1]
    tables = [table for row in weakest for table in illogical.baselines(lab, row, "test")]
    check = Check(
        "Rise in the illogical score with a negation or contrast, at equal passage length (%)",
        illogical.negation_excess(tables),
        matters=10,
        digits=0,
    )
    return _claim(lab, "J7", weakest, check)


def j8(lab: Records, bins: int = 20) -> Claim:
    """Each dataset's strongest encoder against its weakest. "As much" is within 0.75 points."""
    rows = plans.judged_rows(lab.profile)
    names = dict.fromkeys(row.dataset for row in rows)
    ranked = [_by_strength(lab, [row for row in rows if row.dataset == name]) for name in names]
    pairs = [(one[-1], one[0]) for one in ranked if len(one) > 1]
    gain = average(_minus(*(reader_scores.gain(lab, row) for row in pair)) for pair in pairs)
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
        Check(
            "How much more the strong reader's training errors correlate with the illogical score",
            fall,
            matters=CORRELATION,
            digits=2,
        ),
    )
    asides = (
        Check(
            f"The same for the largest prompted reader against the smallest, on {data.title(name)}",
            strong_readers.steeper(lab, name, bins),
            role="aside",
            matters=CORRELATION,
            digits=2,
        )
        for name in lab.profile.prompted.read
        if len(lab.profile.prompted.models) > 1
    )
    return _claim(lab, "J8", rows, *checks, *asides)


JUDGES: tuple[Callable[..., Claim], ...] = (j1, j2, j3, j4, j5, j6, j7, j8)
