import pytest

from lib.experiments import verdicts
from lib.experiments.verdicts import (
    EXPLAINED,
    INCONCLUSIVE,
    NOT_SUPPORTED,
    NOT_TESTED,
    SUPPORTED,
    Check,
    Claim,
)
from lib.report import claims
from tests.support import between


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
        ({"paper": 1.558}, "above 0. Otherwise, it fails if the whole interval is below 0.78."),
        (
            {"above": -0.75, "paper": -0.3},
            "above −0.75. Otherwise, it fails if the whole interval is below −0.75.",
        ),
        ({"paper": 58.84}, "above 0. Otherwise, it fails if the whole interval is below 29.4."),
        ({"above": 1.5, "below": 2.5}, "between 1.5 and 2.5, and fails if none of it is."),
    ],
)
def test_a_check_states_its_thresholds(rule, words):
    assert claims.rule(Check("", None, **rule)) == f"Passes if the whole interval is {words}"


YES, MAYBE, NO = between(1, 2), between(-1, 1), between(-2, -1)


@pytest.mark.parametrize(
    ("claim", "control", "verdict"),
    [
        (YES, YES, SUPPORTED),
        (YES, MAYBE, INCONCLUSIVE),
        (YES, None, INCONCLUSIVE),
        (YES, NO, EXPLAINED),
        (MAYBE, NO, INCONCLUSIVE),
        (NO, YES, NOT_SUPPORTED),
        (None, YES, NOT_TESTED),
    ],
)
def test_a_claim_needs_its_control_but_not_its_asides(claim, control, verdict):
    checks = Check("", claim), Check("", control, role="control"), Check("", NO, role="aside")
    assert Claim("X", checks).verdict == verdict


@pytest.mark.parametrize("interval", [(1, 2), (-2, -1)])
def test_one_seed_or_a_handful_of_updates_gives_no_verdict(interval):
    lone, seeded = Check("", between(*interval, seeds=1)), Check("", between(*interval))
    assert Claim("X", (lone,)).verdict == INCONCLUSIVE
    assert "One seed" in claims.Claim("X", (lone,)).reason
    assert verdicts.claim("X", [seeded], [3, 900]).verdict == INCONCLUSIVE
    assert verdicts.claim("X", [seeded], [50, 900]).verdict == seeded.verdict != INCONCLUSIVE


def test_a_repeated_test_is_decided_where_it_has_seeds():
    lone = Check("", between(-2, -1, seeds=1))
    assert Claim("X", tuple(verdicts.repeated([Check("", YES), lone]))).verdict == SUPPORTED
    assert Claim("X", tuple(verdicts.repeated([lone, lone]))).verdict == INCONCLUSIVE
