import numpy as np
import pytest

from lib.metrics.intervals import Estimate
from lib.report.claims.verdicts import (
    INCONCLUSIVE,
    NOT_SUPPORTED,
    NOT_TESTED,
    SUPPORTED,
    Check,
    Claim,
)


def between(low, high):
    return Estimate(np.array([(low + high) / 2, *[low] * 50, *[high] * 50]))


@pytest.mark.parametrize(
    ("interval", "rule", "verdict"),
    [
        ((0.1, 0.2), {"paper": 2}, SUPPORTED),
        ((-1, 1.1), {"paper": 2}, INCONCLUSIVE),
        ((-1, 0.9), {"paper": 2}, NOT_SUPPORTED),
        ((-1, 0.9), {"paper": 2, "matters": 0.5}, INCONCLUSIVE),
        ((-1, 0.1), {}, INCONCLUSIVE),
        ((-1, -0.1), {}, NOT_SUPPORTED),
        ((1.6, 2.4), {"paper": 2, "above": 1.5, "below": 2.5}, SUPPORTED),
        ((1.4, 2.4), {"paper": 2, "above": 1.5, "below": 2.5}, INCONCLUSIVE),
        ((1.1, 1.4), {"paper": 2, "above": 1.5, "below": 2.5}, NOT_SUPPORTED),
        ((2.6, 3.0), {"paper": 2, "above": 1.5, "below": 2.5}, NOT_SUPPORTED),
    ],
)
def test_a_check_is_judged_by_its_interval(interval, rule, verdict):
    assert Check("", between(*interval), **rule).verdict == verdict


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"paper": 1.558}, "supported above 0; else ruled out below 0.78"),
        ({"above": -0.75, "paper": -0.3}, "supported above −0.75; else ruled out below −0.75"),
        ({"paper": 58.84}, "supported above 0; else ruled out below 29.4"),
        ({"above": 1.5, "below": 2.5}, "supported within 1.5 to 2.5; ruled out outside that"),
    ],
)
def test_a_check_states_its_thresholds(rule, words):
    assert Check("", None, **rule).rule == words


YES, MAYBE, NO = between(1, 2), between(-1, 1), between(-2, -1)


@pytest.mark.parametrize(
    ("claim", "control", "verdict"),
    [
        (YES, YES, SUPPORTED),
        (YES, MAYBE, INCONCLUSIVE),
        (YES, None, INCONCLUSIVE),
        (YES, NO, NOT_SUPPORTED),
        (NO, YES, NOT_SUPPORTED),
        (None, YES, NOT_TESTED),
    ],
)
def test_a_claim_needs_its_control_but_not_its_asides(claim, control, verdict):
    checks = Check("", claim), Check("", control, role="control"), Check("", NO, role="aside")
    assert Claim("X", "", "", checks).verdict == verdict


def test_one_seed_is_a_demonstration():
    assert "demonstration" in Claim("X", "", "", (Check("", YES),)).seeds
