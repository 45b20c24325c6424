"""The generated sentences say what their numbers show."""

import re

import numpy as np
import pandas as pd
import pytest

from lib.attribution import Explanation
from lib.data import Question
from lib.experiments.lab import Lab
from lib.experiments.verdicts import Check
from lib.report.chapters import accuracy, cases, findings, prompted
from lib.report.claims import Claim
from lib.report.page import Chapter
from tests.support import between

QUESTION = Question("q", ("One.", "Two."), "Which?", ("a", "b"), (0,))
MISLED = Explanation(np.array([1.0, 2.0]), np.array([[-0.5, 4.04], [1.0, 0.0]]))
SOUND = Explanation(np.array([3.0, 0.0]), np.array([[-0.25, 0.0], [1.0, 0.0]]))


def test_a_picture_is_read_with_its_own_decimals_and_the_answer_it_changes():
    assert cases.reading(cases.Case(QUESTION, {"Baseline": MISLED})) == (
        "Here, erasing paragraph 1 lowers the score of B by 4.0, so that paragraph supports a "
        "wrong option. The reader chooses B, which is wrong. Without that paragraph it would "
        "choose A."
    )
    assert cases.reading(cases.Case(QUESTION, {"Baseline": SOUND})) == (
        "Here, erasing paragraph 1 raises the score of A by 0.25, so that paragraph opposes the "
        "right option. The reader chooses A, which is right."
    )


def test_an_answer_that_retraining_changes_is_pointed_out():
    def said(before, after):
        return cases.change(cases.Case(QUESTION, {"Baseline": before, "Retrained": after}))

    assert "gets this question wrong" in said(SOUND, MISLED)
    assert "gets this question right" in said(MISLED, SOUND)
    assert said(SOUND, SOUND) == ""


@pytest.mark.parametrize(
    ("gold", "random", "explained"), [(-0.9, -0.95, True), (-0.9, -0.4, False), (0.3, 0.2, False)]
)
def test_the_definition_is_blamed_only_if_a_random_key_falls_as_much(gold, random, explained):
    results = pd.DataFrame({"subset": ["gold label", "random label"], "value": [gold, random]})
    text = prompted.control(results.assign(quantity="Spearman", missing=False))
    assert ("definition alone" in text) == explained


def test_negation_is_named_only_where_its_interval_is_above_zero():
    rows = pd.DataFrame({"encoder": ["small", "big"], "dataset": "DREAM", "low": [-3.0, 2.0]})
    assert prompted.negation(rows) == "The score is clearly higher for big on DREAM."
    assert "not shown" in prompted.negation(rows[:1])


def test_a_claim_that_partly_holds_names_the_part():
    checks = Check("Lead over A", between(-1, 1)), Check("Lead over B", between(1, 2))
    assert Claim("H1", checks).reason.startswith("Only “Lead over B” passes. The other results")


def test_an_aside_is_shown_without_being_judged(monkeypatch):
    shown = []
    monkeypatch.setattr("lib.report.page.display", lambda output: shown.append(output.data))
    checks = Check("Gain", between(-2, -1)), Check("Side effect", between(1, 2), role="aside")
    Chapter("duma", profile="smoke", mode="read").checks(Claim("J2", checks))
    assert re.findall('class="badge-verdict [^>]*>([^<]*)', shown[-1]) == ["fails"]
    assert shown[-1].count("Passes if") == 1


@pytest.mark.parametrize(("lead", "words"), [((1, 2), "clearly beats"), ((-1, 2), "no benefit")])
def test_step_one_is_credited_only_with_a_clear_lead(lead, words):
    row = {"Data": "DREAM", "Control": "Random paragraph", "Retrained − control": between(*lead)}
    assert words in accuracy.step_one(pd.DataFrame([row]))


def test_a_gain_is_detectable_where_it_is_no_smaller_than_the_runs_can_see():
    table = pd.DataFrame({"Detectable": [1.0, 3.0, np.nan], "BERT-base gain": 2.0})
    assert "in 1 of the 2 rows" in accuracy.power(table)


def test_a_finding_names_only_the_datasets_that_were_run():
    lab = Lab.open("gpu", "read", datasets=["dream", "multirc"], seeds=[0, 1, 2], alphas=[0.5, 7])
    text = findings.findings(lab)[0][0]
    assert "On DREAM, it changed" in text and "For DREAM, we didn't tune" in text


@pytest.mark.parametrize(("enough", "words"), [(True, "worse"), (False, "showed no gain")])
def test_a_loss_is_only_called_one_with_enough_seeds(enough, words):
    assert words in findings._effect(between(-2, -1), enough)
