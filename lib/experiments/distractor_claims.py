"""The claims of Maurya and Desarkar (2020). Positive is what their slides say.

Systems are compared by one number, mean BLEU: BLEU-1 to BLEU-4, averaged over the positions that
the slides report. The main corpus decides, because the seed noise is measured there.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lib.experiments import distractor_plans, generator_scores, verdicts
from lib.experiments.frame import Records
from lib.experiments.generator_scores import (
    FIRST_BLEU,
    MEAN_BLEU,
    SIMILARITY,
    UNSELECTED,
    Measure,
    Row,
)
from lib.experiments.verdicts import Check, Claim
from lib.metrics.intervals import average
from lib.models.hmd.switches import ABLATIONS, EARLIER, Variant
from lib.models.selection import MAX_OVERLAP

HMD_NET = Row("HMD-Net")


def _lead(lab: Records, text: str, first: Row, second: Row, measure: Measure = MEAN_BLEU) -> Check:
    paper = generator_scores.slides(lab, first, measure) - generator_scores.slides(
        lab, second, measure
    )
    estimate = generator_scores.lead(lab, first, second, measure)
    return Check(text, estimate, None if math.isnan(paper) else paper, digits=2)


def _mean(text: str, checks: list[Check]) -> Check:
    estimates = [check.estimate for check in checks]
    papers = [check.paper for check in checks if check.paper is not None]
    paper = float(np.mean(papers)) if len(papers) == len(checks) else None
    return Check(text, average(estimates) if all(estimates) else None, paper, digits=2)


def _claim(lab: Records, name: str, *checks: Check) -> Claim:
    return verdicts.claim(name, checks, [lab.profile.distractors.of("HMD-Net").steps])


def _pairs(lab: Records, *pairs: tuple[str, str]) -> list[Check]:
    """Each pair's first system over its second; as asides, the same on the other corpora."""
    setup = lab.profile.distractors
    checks = verdicts.repeated(
        [_lead(lab, f"{a} over {b} (mean BLEU)", Row(a), Row(b)) for a, b in pairs]
    )
    for name in setup.corpora[1:]:
        title = distractor_plans.corpus(setup, name).source.title()
        for a, b in pairs:
            check = _lead(lab, f"{a} over {b}, on {title}", Row(a, name), Row(b, name))
            checks.append(replace(check, role="aside"))
    return checks


def _earlier(lab: Records, variant: Variant, whose: str) -> list[Check]:
    ours = Row("HMD-Net", variant=variant)
    leads = [_lead(lab, f"Lead over {name}", ours, Row(name)) for name in EARLIER]
    return [_mean(f"{whose} average lead over the four earlier systems (mean BLEU)", leads), *leads]


def h1(lab: Records, variant: Variant | None = None) -> Claim:
    """In the profile's variant, with the other as an aside; or in one `variant` alone."""
    setup, names = lab.profile.distractors, {"slides": "slides'", "released": "released"}
    if variant:
        return _claim(lab, "H1", *_earlier(lab, variant, "Its"))
    other = distractor_plans.other_variant(setup)
    asides = (
        _earlier(lab, other, f"The {names[other]} design's")[0],
        _lead(lab, "Lead over copying the answer", HMD_NET, Row("copy the answer")),
    )
    checks = _earlier(lab, setup.variant, "HMD-Net's") + [replace(a, role="aside") for a in asides]
    return _claim(lab, "H1", *checks)


def h2(lab: Records) -> Claim:
    """The two pairs of systems that share an encoder."""
    checks = _pairs(lab, ("HMD-Net", "EHMD+DHSA"), ("HMD-Net+BERT", "EHMD+DHSA+BERT"))
    return _claim(lab, "H2", *checks)


def h3(lab: Records) -> Claim:
    """Each addition to HMD-Net."""
    checks = _pairs(lab, ("HMD-Net+BERT", "HMD-Net"), ("HMD-Net+LF", "HMD-Net"))
    return _claim(lab, "H3", *checks)


def h4(lab: Records) -> Claim:
    """The first distractor, which is all that the slides report for ablations.

    A change that removes no part is an aside.
    """
    losses = []
    for name in ABLATIONS:
        loss = _lead(lab, f"Drop: {generator_scores.label(name)}", HMD_NET, Row(name), FIRST_BLEU)
        losses.append(loss if name.startswith("w/o") else replace(loss, role="aside"))
    removed = [loss for loss in losses if loss.role == "claim"]
    mean = _mean("Average drop in the first distractor's BLEU when a part is removed", removed)
    return _claim(lab, "H4", mean, *losses)


def h5(lab: Records) -> Claim:
    """To differ is to share under half the words: the line that the Jaccard selection draws."""
    selected, unselected = (
        generator_scores.estimate(lab, HMD_NET, m) for m in (SIMILARITY, UNSELECTED)
    )
    paper, half = 100 - generator_scores.slides(lab, HMD_NET, SIMILARITY), 100 * (1 - MAX_OVERLAP)
    text = "Words that two of HMD-Net's distractors don't share (%)"
    checks = (
        Check(text, -selected + 100 if selected else None, paper, above=half),
        Check(
            "The same for each decoder's best output, with no selection for variety",
            -unselected + 100 if unselected else None,
            role="control",
            above=half,
        ),
        Check(
            "How much more those differ than a single decoder's three best outputs (points)",
            generator_scores.lead(lab, Row("EHMD+DHSA"), HMD_NET, UNSELECTED),
            role="aside",
        ),
    )
    return _claim(lab, "H5", *checks)


def h6(lab: Records) -> Claim:
    """It takes people, so no record can decide it."""
    return Claim("H6")


JUDGES: tuple[Callable[..., Claim], ...] = (h1, h2, h3, h4, h5, h6)
