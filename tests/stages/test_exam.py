"""The exam's rules on planted cases, and its stage with a stand-in reader."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lib import data
from lib.data import Question
from lib.experiments import exam_plan, exam_scores
from lib.experiments.exam_plan import OTHER, OWN
from lib.experiments.lab import Lab
from lib.report.chapters import exam
from lib.stages.exam import fooled, mark, plain, pose, strangers
from lib.stages.reading import TrainReader
from lib.stages.stage import Output

QUESTION = Question("q", ("Tom came late.",), "Why?", ("He slept.", "Tom's bus didn't come."), (1,))


@pytest.mark.parametrize(
    ("typed", "generated"),
    [
        ("Tom's bus didn't come.", "tom 's bus did n't come"),
        ("Mr. Li paid $3,000,  in the U.S.", "mr. li paid $ 3,000 , in the u.s. ."),
        ("A well-known “Star”!", 'a well - known " star "'),
    ],
)
def test_case_and_spacing_give_no_option_away(typed, generated):
    assert plain(typed) == plain(generated)
    assert plain(typed).islower()


def test_the_answer_comes_first_and_is_written_like_the_rest():
    posed = pose(QUESTION, ["it did n't rain ."])
    assert (posed.options, posed.correct) == (("tom's bus didn't come", "it didn't rain"), (0,))


def test_copies_and_blanks_are_counted_apart_and_fool_no_one():
    row = mark(pose(QUESTION, ["tom 's bus , did n't come", ".", "tom 's car did n't come"]))
    assert (list(row["copy"]), list(row["valid"])) == ([True, False, False], [False, False, True])
    logits = [[1, 9, 9, 0], [1, 9, 9, 1], [1, 0, 0, 2]]  # only the invalid win; a tie; fooled
    table = pd.DataFrame(row | {"logits": np.array(x)} for x in logits)
    assert list(fooled(table)) == [False, False, True]
    assert not fooled(table, below=0.5).any()  # the winner shares five of seven words


def test_borrowed_distractors_are_about_another_passage():
    questions = data.load("sample", "test")
    for question, lender in zip(questions, strangers(questions), strict=True):
        assert question.passage_id != lender.passage_id


@dataclass
class Shown:
    question: Question
    paragraphs: tuple[str, ...]


def test_only_questions_known_in_their_original_form_count(monkeypatch):
    """The reader knows the first passage's answers as typed. Otherwise it takes the last option."""
    questions = data.load("sample", "test")
    known = {q.id: q.options for q in questions if q.paragraphs == questions[0].paragraphs}

    def logits(q):
        if q.options == known.get(q.id):
            return np.eye(4)[q.correct[0]]
        if q.options in {one.options for one in questions}:
            return -np.eye(4)[q.correct[0]]
        # As posed, a known question's last option wins only with all of its paragraphs.
        wins = q.id in known and len(q.paragraphs) == len(questions[0].paragraphs)
        return np.array([1, 0, 0, 3.0 * wins])

    reader = SimpleNamespace(
        outputs=1,
        assembler=SimpleNamespace(samples=lambda q: [Shown(q, q.paragraphs)]),
        score=lambda shown: [logits(replace(s.question, paragraphs=s.paragraphs)) for s in shown],
    )
    monkeypatch.setattr(TrainReader, "compute", lambda *_: Output({}))
    monkeypatch.setattr(TrainReader, "load", lambda *_: reader)
    lab = Lab.open("smoke", changes={"exam_attributed": 18, "exam_judged": False})
    stages = exam_plan.sittings(lab.profile)
    lab.compute([stages["baseline", OWN], stages["baseline", OTHER]])

    sheets = exam_scores.sheets(lab)
    table = exam.fooling(sheets).set_index("Distractors")
    assert set(sheets["baseline", OTHER].query("known")["id"]) == set(known)
    assert table.at["From other questions", "Fooled"].value == 100
    assert table.at["From other questions", "On all questions"].value == pytest.approx(100 * 3 / 18)
    assert table.at["T5", "Fooled"] == "not run"
    assert list(sheets["baseline", OTHER].groupby("known")["support"].mean()) == [0, 1]
    for name in ("questions", "support"):
        kept = lab.table(stages["baseline", OTHER], name).drop(
            columns=["id", "passage"], errors="ignore"
        )
        assert not any(np.asarray(cell).dtype.kind in "OU" for cell in kept.iloc[0]), "no text"


def test_the_readers_are_compared_on_what_both_know():
    def sheet(known, wrong):
        return pd.DataFrame({"passage": list("abcd"), "known": known, "fooled": wrong})

    table = exam.retraining(
        {
            ("baseline", "T5"): sheet([True, True, True, False], [100, 100, 0, 0]),
            ("retrained", "T5"): sheet([True, True, False, True], [0, 0, 100, 100]),
        }
    )
    assert (table.at[0, "Questions"], table.at[0, "Change"].value) == (2, -100)
    assert exam.signs(table, "Change", "Less", "More") == "Less: “T5”."


def test_the_answer_names_a_source_as_its_row_does():
    def sheet(wrong):
        return pd.DataFrame({"passage": list("abcd"), "known": True, "fooled": wrong})

    rates = {OTHER: 0, exam_plan.RULE: 100, "T5": 0}
    said = exam.answer({("baseline", source): sheet(rate) for source, rate in rates.items()})
    assert said.startswith("The distractors in the row “Ends of close sentences” fool the reader")
    assert "more often than that: “Ends of close sentences”." in said
