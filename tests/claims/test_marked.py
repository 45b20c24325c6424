"""Hits on people's marks, from planted attributions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lib import attribution
from lib.data import evidence
from lib.experiments import marked
from lib.experiments.lab import Lab
from lib.metrics.words import overlap
from lib.report.chapters import prompted

MARKS = {one.question.id: one.marks for one in evidence.load("sample-evidence")}


def knowing(reader, questions):
    """It finds the evidence and the trap, and looks elsewhere for the other options."""
    for question in questions:
        a = np.zeros((len(question.paragraphs), 4))
        right, tempting, unsupported = MARKS[question.id]
        for mark in right, tempting:
            a[mark.sentences, mark.option] = 1
        a[unsupported.sentences, unsupported.option] = -1
        yield attribution.Explanation(np.zeros(4), a)


def test_word_overlap_counts_distinct_words_that_carry_meaning():
    assert list(overlap("Is the cat a CAT or a dog?", ["The cat, the dog.", "It is a."])) == [2, 0]


def test_ties_share_the_credit_and_each_person_guesses_for_the_other():
    rows = [("q", [1, 1, 0, 0]), ("q", [0, 1, 0, 0]), ("alone", [0, 0, 0, 1])]
    marks = pd.DataFrame(
        {"id": name, "kind": "evidence", "option": 0, "marked": np.array(where, bool)}
        | {"overlap": np.array([2, 0, 0, 2]), "option_overlap": np.array([0, 1, 0, 0])}
        for name, where in rows
    )
    hits = pd.DataFrame(marked.rule_hits(marks)).fillna(-1)
    assert hits.to_numpy().tolist() == [[50, 50, 100, 100], [25, 0, 100, 50], [25, 50, 0, -1]]


def test_an_option_judged_alone_is_supported_by_true_minus_false():
    marks = pd.DataFrame({"id": ["q", "unread"], "option": 1, "marked": [np.array([0, 1]) > 0] * 2})
    table = pd.DataFrame({"id": ["q"], "option": 1, "attributions": [np.array([5, 4, 1, -2])]})
    hits = marked.reader_hits(SimpleNamespace(table=lambda *_: table), None, marks)
    assert list(hits.fillna(-1)) == [100, -1]


def test_a_method_that_knows_the_marks_hits_them_all_and_no_others():
    lab = Lab.open("smoke", models=["tiny-t5"], methods=[knowing], train={"size": 4}, epochs=1)
    lab.run("evidence")
    results = lab.results("evidence")
    own = results.query("encoder == 'tiny-t5' and versus == ''").set_index("subset")["value"]
    assert list(own[["evidence", "tempting", "unsupported"]]) == [100, 100, 0]
    assert set(results.query("versus == 'baseline'")["value"]) == {0}
    rules = results.query("encoder == '' and subset == 'tempting'").set_index("system")["value"]
    leads = results.query("encoder == 'tiny-t5' and subset == 'tempting'").set_index("versus")
    assert leads.at["word overlap", "value"] == pytest.approx(100 - rules["word overlap"])
    # The option's own words find nearly all of these spans too, so the control holds it back.
    sentence = prompted.tempting(results.replace({"knowing": "erasure"}))
    assert "**100%**" in sentence and "does not beat word overlap" in sentence


def test_the_spans_are_explained_once_however_many_readers_there_are():
    results = Lab.open("long", "read").only_published().results("evidence")
    first, second = prompted.tempting(results).split("\n\n")
    assert "the writers marked" in first and "the writers marked" not in second
    large = results.query("encoder == 'flan-t5-large' and system == 'erasure' and versus == ''")
    hits = large.set_index("subset").at["tempting", "value"]
    assert f"flan-t5-large finds the span for **{hits:.0f}%**" in second


@pytest.mark.parametrize(
    ("low", "change", "high", "way"),
    [(-9, -5, -1, "**away from**"), (1, 5, 9, "**towards**"), (-9, -4, 1, "**neither")],
)
def test_the_way_that_retraining_moved_the_hits_follows_the_interval(low, change, high, way):
    row = {"dataset": "D", "encoder": "e, retrained", "subset": "evidence", "system": "erasure"}
    moved = row | {"versus": "baseline", "low": low, "value": change, "high": high}
    rows = [row | {"versus": "", "value": 60}, moved, moved | {"system": "gradient"}]
    text = prompted.retraining(pd.DataFrame(rows))
    assert way in text and f"from {60 - change}% to 60%" in text and text.count("On D") == 1
    assert prompted.retraining(pd.DataFrame(rows[:1])) == ""
