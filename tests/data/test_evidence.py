"""The datasets with marks: made-up files in their formats, and the real ones if present."""

import json
import zipfile

import numpy as np
import pytest

from lib import data
from lib.data import benchmarks, evidence
from lib.errors import UserError

PARAGRAPH = {
    "Ele": {
        "context": "Bo has a cat. Dr. Li has a dog. It barks. Al has none.",
        "a_spans": [[4, 5, 9, 10]],
        "d_spans": [[3, 3]],
    },
    "Adv": {"context": "Bo keeps a cat. Li keeps a dog.", "a_spans": [[4, 7]]},
    "qas": [{"question": "Who has a dog?", "answers": ["Li", "It", "Bo", "Ed"]}],
}


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "onestop_qa.zip", "w") as archive:
        archive.writestr("onestop_qa.json", json.dumps({"data": [{"paragraphs": [PARAGRAPH] * 9}]}))
    return tmp_path


def test_onestops_spans_become_sentences_and_follow_the_shuffled_options(made_up):
    marked = list(evidence.onestop())
    assert len({one.question.correct for one in marked}) > 1
    for question, _, marks, reworded in marked:
        assert [(question.options[j], where) for _, j, where in marks] == [
            ("Li", (1, 2)),
            ("Bo", (0,)),
            ("Ed", (0,)),
        ]
        assert (question.correct, reworded) == ((marks[0].option,), "Li keeps a dog.")


def test_other_questions_than_the_official_ones_are_refused(made_up):
    with pytest.raises(UserError, match="9 questions differ from onestop's"):
        data.load("onestop", "test")
    with pytest.raises(UserError, match="only for testing"):
        data.load("onestop", "train")


def test_tokenised_quotations_are_found_and_empty_lists_left_out(made_up, monkeypatch):
    passage = ["Bo (a cook) didn't go. He slept.", "Al went."]
    questions = [data.Question(f"m.txt#{n}", passage, "Who?", "ab", [1]) for n in range(2)]
    monkeypatch.setattr(benchmarks, "load", lambda *_: questions)
    (made_up / "race-evidence").mkdir()
    for n, quoted in (1, ["Bo -LRB- a cook -RRB- did n't go ."]), (2, ["He slept . Al went ."]):
        file = made_up / f"race-evidence/race_middle_dev_evidence_annotator{n}.json"
        file.write_text(json.dumps({"m.txt": [quoted, []]}))
    (marked,) = evidence.race()
    assert [mark[1:] for mark in marked.marks] == [(1, (0,)), (1, (1, 2))]


@pytest.mark.parametrize(
    ("name", "source", "questions", "chance"),
    [
        ("onestop", "onestop", 486, 0.32),
        ("race-evidence", "race-evidence", 454, 0.14),
        ("multirc-evidence", "multirc", 950, 0.17),
    ],
)
def test_the_real_sets(name, source, questions, chance):
    if not data.available(source):
        pytest.skip(f"needs {source} in the data folder")
    marked = evidence.load(name)
    shares = [
        len(mark.sentences) / len(one.question.paragraphs)
        for one in marked
        for mark in one.marks
        if mark.kind == evidence.EVIDENCE
    ]
    assert (len(marked), round(np.mean(shares), 2)) == (questions, chance)
