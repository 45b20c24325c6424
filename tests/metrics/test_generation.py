import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from lib import metrics
from lib.errors import UserError
from lib.metrics import embeddings, generation

CHECKS = Path(__file__).parent / "reference/generation.json"
TEXTS = ["the cat sat on a mat", "a dog", "", "rain fell all day long"]
GOLDS = [["the cat sat on the mat", "a cat"], ["a dog ran off"], ["nothing"], ["rain fell all day"]]


def test_agrees_with_the_authors_scorers():
    checks = json.loads(CHECKS.read_bytes())
    cases = {case["id"]: case for case in checks["cases"]}
    for check in checks["cases"] + checks["corpora"]:
        members = [cases[name] for name in check.get("cases", [check["id"]])]
        texts, golds = ([case[key] for case in members] for key in ("hypothesis", "references"))
        ours = {f"BLEU-{n}": metrics.bleu(texts, golds, n) for n in (1, 2, 3, 4)}
        ours["ROUGE-L"] = metrics.rouge_l(texts, golds)
        expected = {name: 100 * value for name, value in check["scores"].items()}
        assert ours == pytest.approx(expected, abs=1e-7), check["id"]


def test_bleu_and_rouge_on_paper():
    assert metrics.bleu(["a b c"], [["a b d e"]], 2) == pytest.approx(100 * np.exp(-1 / 3) / 3**0.5)
    # Precision 3/3 comes from the first reference, and recall 1/1 from the second.
    assert metrics.rouge_l(["a b c"], [["a b c d e", "b"]]) == pytest.approx(100)
    assert metrics.rouge_l(["a b"], [["a x b y"]]) == pytest.approx(100 * 2.44 * 0.5 / 1.94)
    assert metrics.bleu([""], [["a"]], 1) == metrics.rouge_l([""], [["a"]]) == 0


def test_weights_equal_repeating_the_questions():
    weights = np.array([[1, 1, 1, 1], [2, 0, 1, 3]])
    scores = generation.corpus_scores(generation.statistics(TEXTS, GOLDS), weights)
    for draw, counts in enumerate(weights):
        drawn = np.repeat(range(4), counts)
        texts, golds = [TEXTS[i] for i in drawn], [GOLDS[i] for i in drawn]
        assert scores["BLEU-4"][draw] == pytest.approx(metrics.bleu(texts, golds, 4))
        assert scores["ROUGE-L"][draw] == pytest.approx(metrics.rouge_l(texts, golds))


@pytest.mark.parametrize(
    "metric",
    [
        metrics.bleu,
        metrics.rouge_l,
        generation.meteor,
        partial(embeddings.word_vector_scores, vectors={}),
        partial(embeddings.bert_cs, vectors={}),
    ],
)
@pytest.mark.parametrize(
    ("texts", "golds", "cause"),
    [
        (["a b"], ["a b"], "a list of one or more references"),
        (["a b"], [[]], "a list of one or more references"),
        (["a b"], [[["a", "b"]]], "a list of one or more references"),
        ("a", [["a"]], "a list of one or more texts"),
        ([["a", "b"]], [["a b"]], "a list of one or more texts"),
        ([np.nan], [["a"]], "a list of one or more texts"),
        ([], [], "a list of one or more texts"),
        (["a", "b"], [["a", "b"]], "2 hypotheses and references for 1"),
    ],
)
def test_texts_of_another_shape_are_refused(metric, texts, golds, cause):
    with pytest.raises(UserError, match=cause):
        metric(texts, golds)


def test_similarity_refuses_a_flat_list():
    with pytest.raises(UserError, match="for each question"):
        generation.similarity(["a b", "a c"])


def test_similarity_between_distractors():
    [row] = generation.similarity([["a b", "a c", "a b ."]]).to_dict("records")
    assert row == pytest.approx({"1-2": 100 / 3, "1-3": 200 / 3, "2-3": 25, "duplicates": 100 / 3})


def test_meteor_counts_stems_and_synonyms():
    nltk = pytest.importorskip("nltk")
    try:
        nltk.corpus.wordnet.ensure_loaded()
    except LookupError:
        pytest.skip("needs WordNet")
    scores = generation.meteor(["car stops", "", "tea"], [["auto stopped"], ["a"], ["stone"]])
    assert scores == pytest.approx([100 * (1 - 0.5 / 8), 0, 0])


def test_word_vector_metrics_on_paper():
    vectors = {"x": np.array([1.0, 0]), "y": np.array([0, 1.0]), "z": np.array([-3.0, 0])}
    texts, golds = ["x y unseen", "x y z", "unseen"], [["x", "z"], ["z"], ["x"]]
    table = embeddings.word_vector_scores(texts, golds, vectors) / 100
    expected = [[0.5**0.5, 0.75, 0.5**0.5], [2 / 5**0.5, 0.5, 3 / 10**0.5], [0, 0, 0]]
    np.testing.assert_allclose(table, expected)
    assert embeddings.bert_cs(["x"], [["z", "y"]], vectors) == [0]


def test_scoring_and_planning_do_not_import_torch():
    code = "import sys, lib.metrics, lib.experiments; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
