import json
from pathlib import Path

import numpy as np
import pytest

from lib.errors import UserError
from lib.metrics.reading import multirc, multirc_counts, multirc_from_counts

GOLD = [[1, 1, 0, 0], [1, 0], [0, 0, 0]]
PREDICTED = [[1, 0, 0, 0], [1, 1], [0, 0, 0]]


def test_a_worked_case():
    # Precisions are 1, 1/2, 1 and recalls 1/2, 1, 1. A mean of F1s would give 7/9, not 5/6.
    assert multirc_counts(GOLD, PREDICTED).tolist() == [[1, 1, 2, 0], [1, 2, 1, 0], [0, 0, 0, 1]]
    assert multirc(GOLD, PREDICTED) == pytest.approx(
        {"f1_m": 500 / 6, "f1_a": 200 / 3, "em0": 100 / 3}
    )


def test_all_wrong_scores_zero():
    assert multirc([[1, 0]], [[0, 1]]) == {"f1_m": 0, "f1_a": 0, "em0": 0}


@pytest.mark.parametrize(("gold", "predicted"), [([[1, 0]], [[1]]), ([[1]], [[1], [1]]), ([], [])])
def test_mismatched_predictions_are_refused(gold, predicted):
    with pytest.raises(ValueError, match="one prediction for each option"):
        multirc(gold, predicted)


def test_weights_equal_repeating_questions():
    weights = np.array([[1, 1, 1], [2, 1, 0], [0, 0, 3], [0, 4, 1]])
    scores = multirc_from_counts(multirc_counts(GOLD, PREDICTED), weights)
    for draw, times in enumerate(weights):
        drawn = np.repeat(range(3), times)
        expected = multirc([GOLD[i] for i in drawn], [PREDICTED[i] for i in drawn])
        assert {name: values[draw] for name, values in scores.items()} == pytest.approx(expected)


@pytest.mark.parametrize("wrong", [[0.9, 0.2], [3, -2], [np.nan, 1], ["1", "0"], [None, 1]])
def test_only_decisions_are_scored(wrong):
    for labels in (([[1, 0]], [wrong]), ([wrong], [[1, 0]])):
        with pytest.raises(UserError, match="Turn scores into decisions"):
            multirc(*labels)


@pytest.mark.parametrize("wrong", [[1, 0], ["10", "01"], [np.eye(2), np.eye(2)]])
def test_each_question_needs_a_flat_list(wrong):
    with pytest.raises(UserError, match="a list for each question"):
        multirc([[1, 0], [0, 1]], wrong)


def test_decisions_may_be_booleans_or_floats():
    assert multirc(np.eye(2), np.eye(2) > 0.5) == {"f1_m": 100, "f1_a": 100, "em0": 100}


@pytest.mark.parametrize("name", ["human-01", "simpleLR", "allOnes", "allZeros"])
def test_the_official_scorers_values(name):
    reference = json.loads((Path(__file__).parent / "reference/multirc.json").read_bytes())
    system = reference["systems"][name]
    gold, predicted = (
        [list(map(int, question)) for question in digits.split()]
        for digits in (reference["gold"], system["predicted"])
    )
    assert len(gold) == 953
    assert multirc(gold, predicted) == pytest.approx(system["scores"], abs=1e-4)
