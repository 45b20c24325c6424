"""The judged exam, with judges and a reader whose minds are known."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from lib import data, profiles
from lib.errors import UserError
from lib.experiments import exam_plan, exam_scores
from lib.experiments.exam_plan import COPY, OWN, RULE
from lib.experiments.exam_scores import FOOLED, GUESSED, RIGHT, THREE, WRONG
from lib.experiments.lab import Lab
from lib.models import erasing, judges, kernels, reader
from lib.models.rejecting import Distractor
from lib.profiles.distractors import ERASURE
from lib.report.chapters import validity
from lib.stages.exam import pose
from lib.stages.reading import TrainReader
from lib.stages.stage import Output
from lib.stages.validity import JUDGES, blind_order, right, wrong
from tests.support import between, mcqbook


def test_a_copy_or_either_judge_makes_an_option_right():
    row = {
        "copy": np.array([1, 0, 0, 0, 0], bool),
        "valid": np.array([0, 1, 1, 1, 0], bool),  # the last is empty
        "follows": np.array([0, 0.6, 0, 0.5, 1]),
        "accepted": np.array([0, 0, 0.95, 0.85, 1]),
    }
    table = pd.DataFrame([row])
    assert right(table)[0].tolist() == [True, True, True, False, False]
    assert wrong(table)[0].tolist() == [False, False, False, True, False]


def test_a_blind_guess_has_no_empty_option_and_no_favourite_place():
    shown = [
        blind_order(pose(question, ["x", "", "y"]), np.array([True, False, True]))
        for question in data.load("sample", "train")
    ]
    assert all({*one.options} - {one.answer} == {"x", "y"} for one in shown)
    assert min(Counter(one.correct for one in shown)[(place,)] for place in range(3)) > 15


def test_rewording_the_answer_earns_nothing(monkeypatch):
    """The writer gives a reworded answer and a wrong option. The reader prefers the first."""
    layout = reader.assembler(profiles.load("smoke").readers[0])
    fond = SimpleNamespace(
        outputs=1,
        assembler=layout,
        score=lambda some: [
            np.array([2.0 * ("reworded" in x) - (j > 0) for j, x in enumerate(s.question.options)])
            for s in some
        ],
    )
    monkeypatch.setattr(TrainReader, "compute", lambda *_: Output({}))
    monkeypatch.setattr(TrainReader, "load", lambda *_: fond)
    texts = [Distractor("Reworded."), Distractor("Never.")]
    monkeypatch.setattr(erasing, "distractors", lambda *_: texts)
    monkeypatch.setattr(
        judges.Entailment, "follows", lambda _, __, some: np.array([x == "reworded" for x in some])
    )
    monkeypatch.setattr(judges, "accepted", lambda _, __, some: np.zeros(len(some)))
    monkeypatch.setattr(judges, "guess", lambda _, shown: shown.correct[0])
    lab = Lab.open("smoke", changes={"exam_systems": [], "exam_attributed": 1})
    lab.run("validity")

    table = lab.results("validity").pivot(index="system", columns="quantity", values="value")
    quantities = [WRONG, RIGHT, THREE, FOOLED, GUESSED]
    assert [*table.loc[ERASURE, quantities]] == pytest.approx([100 / 3, 50, 0, 0, 100])
    assert [*table.loc[COPY, quantities]] == [0, 100, 0, 0, 100]
    assert [*table.loc[OWN, [WRONG, RIGHT, THREE]]] == [100, 0, 100]
    assert lab.record(exam_plan.sittings(lab.profile)["baseline", ERASURE]).summary["fooled"] == 100
    assert [*validity.targets(lab)["Met"]][:2] == ["no", "no"]
    assert exam_scores.bleu(lab, ERASURE).value < exam_scores.bleu(lab, COPY).value
    kept = lab.table(exam_plan.judgements(lab.profile)[OWN], "questions").iloc[0]
    assert not any(np.asarray(x).dtype.kind in "OU" for x in kept.drop(["id", "passage"])), (
        "no text"
    )


@pytest.mark.parametrize("native", [torch.bfloat16, torch.float16, None])
def test_bf16_rounds_both_judges_a_little_and_only_where_it_is_native(monkeypatch, native):
    monkeypatch.setattr(kernels, "low_precision", lambda _: native)
    tables = []
    for bf16 in (False, True):
        lab = Lab.open("smoke", changes={"exam_bf16": bf16})
        stage = exam_plan.judgements(lab.profile)[OWN]
        lab.compute([stage])
        tables.append(lab.table(stage, "questions"))
    for judge in JUDGES:
        exact, rounded = (np.stack(table[judge]) for table in tables)
        assert (exact != rounded).any() == (native == torch.bfloat16)
        np.testing.assert_allclose(rounded, exact, atol=0.02)


def test_no_model_judges_its_own_distractors():
    with pytest.raises(UserError, match="can't judge its own"):
        profiles.load("long", exam_writer="google/flan-t5-large")


def test_a_profile_without_judges_says_so(capsys):
    assert mcqbook("run", "validity", "--profile", "cpu") == 0
    assert "The cpu profile has no runs for validity" in capsys.readouterr().out


@pytest.mark.parametrize(("rule", "warned"), [((70, 80), True), ((45, 65), False)])
def test_the_chapter_warns_when_a_rule_fools_the_reader_more_than_the_examiners(
    monkeypatch, rule, warned
):
    rates = {OWN: between(50, 50), ERASURE: between(30, 40), RULE: between(*rule)}
    standing = {source: {FOOLED: rate} for source, rate in rates.items()}
    monkeypatch.setattr(exam_scores, "standing", lambda _: standing)
    text = validity.answer(None)
    assert "comes highest, at **35" in text  # the rule is a reference, and not a system
    assert ("Fooling this reader is not enough" in text) == warned
