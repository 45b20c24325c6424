import json
from dataclasses import replace

import pytest

from lib import data
from lib.models import rejecting
from lib.models.generator import Generator
from lib.models.prompted import PromptedReader
from lib.tools import distracting, models
from lib.tools.distracting import choose
from tests.support import mcqbook, saved


@pytest.mark.parametrize(("system", "suffix"), [("T5", "jsonl"), ("HMD-Net", "xlsx")])
def test_explain_reads_what_distract_writes(names, system, suffix, quiz, questions, capsys):
    out = quiz.with_name(f"new.{suffix}")
    assert mcqbook("distract", quiz, "--model", names[system], "--output", out, "--json") == 0
    rows = [*map(json.loads, capsys.readouterr().out.splitlines())]
    for old, new, row in zip(questions, data.read(out), rows, strict=True):
        assert (new.id, new.paragraphs, new.text) == (old.id, old.paragraphs, old.text)
        assert distracting.answers(new) == distracting.answers(old)
        assert set(new.options) == {*row["distractors"], *distracting.answers(old)}
        assert len({option.lower() for option in new.options}) == 4
    assert mcqbook("explain", out, "--model", names["reader"], "--json") == 0
    assert len(capsys.readouterr().out.splitlines()) == len(questions)


def test_the_answer_and_repeats_are_passed_over():
    candidates = ["at Noon", "By bus.", ".", "By  bus", "By bus today.", "At 5 p.m.", "Why?"]
    assert choose(candidates, ["At noon."]) == ["By bus.", "At 5 p.m.", "Why?"]
    assert choose(candidates[:6], ["At noon"]) == ["By bus", "At 5 p.m.", "By bus today"]
    assert choose(["By bus", "At noon!", "On foot"], ["At noon.", "On foot."]) == ["By bus."]


def test_the_answers_place_varies_and_is_reproducible():
    questions = data.load("sample", "train")
    first, again = (
        [distracting.with_distractors(q, ["x", "y", "z"]) for q in order]
        for order in (questions, questions[::-1])
    )
    assert first == again[::-1]
    assert {question.correct for question in first} == {(0,), (1,), (2,), (3,)}


def test_control_characters_dont_reach_the_sheet():
    question = data.Question("a\x07b", ["=1\x1b[2J"], "Why\u202e?", ["@SUM(A1)"], [0])
    new = distracting.with_distractors(question, ["x\x9by"])
    assert (new.id, new.paragraphs, new.text) == ("a b", ("=1 [2J",), "Why ?")
    assert set(new.options) == {"@SUM(A1)", "x y"}


def test_short_and_unanswered_questions_are_named(names, tmp_path, questions, capsys, monkeypatch):
    file, out = tmp_path / "quiz.jsonl", tmp_path / "new.csv"
    alone = replace(questions[0], options=("By bus",), correct=(0,))
    data.write(file, [alone, replace(questions[1], correct=())])
    command = "distract", file, "--model", names["T5"], "--output", out

    found = {10: ["by bus", "By car", "by car."], 40: ["By car"]}  # by beam
    monkeypatch.setattr(
        Generator, "candidates", lambda _, some, beam, __: [found[beam]] * len(some)
    )
    assert mcqbook(*command) == 0
    notes = capsys.readouterr().err
    assert f"{alone.id}: found 1 of 3" in notes and f"{questions[1].id}: it has no answer" in notes
    assert [len(question.options) for question in data.read(out)] == [2]

    found[40] = ["On foot", "By air"]
    assert mcqbook(*command) == 0
    data.write(file, [replace(questions[1], correct=())])
    assert "No question got a distractor" in mcqbook(*command)
    assert [len(question.options) for question in data.read(out)] == [4]


def test_a_folder_is_prompted_unless_it_holds_a_fine_tuned_generator(tmp_path, monkeypatch):
    causal, t5 = saved("tiny-llama", tmp_path / "a"), saved("tiny-t5", tmp_path / "b")
    assert [type(models.generator(x)) for x in (causal, t5)] == [PromptedReader, Generator]
    monkeypatch.setattr(PromptedReader, "replies_with_a_letter", lambda _: True)
    assert type(models.generator(t5)) is PromptedReader


def test_a_prompted_model_or_a_check_gives_margins_and_sources(
    names, tmp_path, capsys, monkeypatch
):
    question = data.Question("q", ["Al took the bus. Bo took the tram."], "How?", ["By bus"], [0])
    data.write(quiz := tmp_path / "quiz.csv", [question])
    texts, model = ["By coach", "By tram"], saved("tiny-llama", tmp_path / "model")
    monkeypatch.setattr(
        PromptedReader, "write", lambda _, __, ___, start, *more: [texts * (start != "By")]
    )
    monkeypatch.setattr(Generator, "candidates", lambda _, some, *__: [texts] * len(some))
    monkeypatch.setattr(rejecting, "follows", lambda *_: 0)
    monkeypatch.setattr(rejecting, "margins", lambda *a: [3.0 * ("tram" in x) for x in a[2]])
    for options in ("--model", model), ("--model", names["T5"], "--check", model):
        assert mcqbook("distract", quiz, *options, "--json") == 0
        printed = capsys.readouterr()
        expected = {"distractors": ["By tram"], "sources": ["Bo took the tram."], "margins": [3]}
        assert json.loads(printed.out) == {"id": "q"} | expected
        assert "Question q: found 1 of 3" in printed.err
    assert mcqbook("distract", quiz, "--model", model) == 0
    assert "- By tram  (rejected by 3.0)\n      from: Bo took the tram." in capsys.readouterr().out
