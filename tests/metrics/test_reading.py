import json

import numpy as np
import pytest

from lib import data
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


@pytest.mark.parametrize(
    ("name", "official"),
    [
        ("human-01", [86.4403, 83.7672, 56.5582]),
        ("simpleLR", [66.5343, 63.1765, 11.7524]),
        ("allOnes", [61.0012, 59.9451, 0.8395]),
        ("allZeros", [0.6276, 0.0, 0.3148]),
    ],
)
def test_the_official_scorers_values(name, official):
    path = data.folder().parent / "checks" / "multirc" / f"{name}.json"
    if not (path.exists() and data.available("multirc")):
        pytest.skip("needs MultiRC, and its published predictions in $MCQBOOK_DATA/../checks")
    chosen = {f"{row['pid']}#{row['qid']}": row["scores"] for row in json.loads(path.read_bytes())}
    questions = data.load("multirc", "dev")
    gold = [[int(i in q.correct) for i in range(len(q.options))] for q in questions]
    scores = multirc(gold, [chosen[q.id] for q in questions])
    assert [scores["f1_m"], scores["f1_a"], scores["em0"]] == pytest.approx(official, abs=1e-4)
