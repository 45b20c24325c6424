import io
import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lib import attribution, data
from lib.data import Question
from lib.models import pretrained
from lib.models.inputs import query
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings
from lib.tools import explaining, models, reports
from lib.tools.explaining import Explained
from tests.support import mcqbook


def lines(capsys, file, model, *more):
    assert mcqbook("explain", file, "--model", model, "--json", *more) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def foreign(folder, kind, **settings):
    """A multiple-choice model that Transformers alone saved."""
    tokenizer = pretrained.tokenizer("tiny")
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.3, **shape, **settings
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForMultipleChoice.from_config(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def test_json_is_what_transformers_gives_with_each_paragraph_erased(
    tmp_path, quiz, questions, capsys
):
    model, tokenizer = foreign(tmp_path / "theirs", "bert")

    def logits(q):
        pairs = [" ".join(q.paragraphs)] * len(q.options), [query(q.text, o) for o in q.options]
        inputs = tokenizer(*pairs, padding=True, return_tensors="pt")
        return model(**{name: x[None] for name, x in inputs.items()}).logits[0].detach().numpy()

    rows = lines(capsys, quiz, tmp_path / "theirs")
    assert [row["id"] for row in rows] == [q.id for q in questions]
    for row, q in zip(rows, questions, strict=True):
        a = np.array(
            [logits(q) - logits(attribution.erase(q, i)) for i in range(len(q.paragraphs))]
        )
        np.testing.assert_allclose(row["logits"], logits(q), atol=1e-4)
        np.testing.assert_allclose(row["attributions"], a, atol=1e-4)
        score = attribution.illogical_score(a, q.correct[0])
        assert row["illogical_score"] == pytest.approx(score, abs=1e-3)
        assert (row["prediction"], row["cut"]) == ([logits(q).argmax()], False)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_passage_is_cut_to_the_models_positions_and_keeps_every_row(kind, tmp_path, capsys):
    foreign(tmp_path / "short", kind, max_position_embeddings=40)
    long = Question("long", ("the bus to the museum",) * 20, "the", ("bus", "train"), (0,))
    data.write(tmp_path / "long.jsonl", [long])
    (row,) = lines(capsys, tmp_path / "long.jsonl", tmp_path / "short")
    a = np.array(row["attributions"])
    assert (a.shape, row["cut"], row["paragraphs_read"]) == ((20, 2), True, 7)
    assert a[:7].all() and not a[7:].any()
    mcqbook("explain", tmp_path / "long.jsonl", "--model", tmp_path / "short")
    assert "cut in paragraph 7 of 20" in capsys.readouterr().out


def test_text_and_report_rank_by_score_and_jsonl_keeps_the_files_order(
    names, tmp_path, questions, capsys
):
    questions[0] = replace(questions[0], correct=())
    data.write(file := tmp_path / "quiz.jsonl", questions)
    unanswered, *rows = lines(capsys, file, names["reader"])
    assert "illogical_score" not in unanswered and np.any(unanswered["attributions"])
    order = [row["id"] for row in sorted(rows, key=lambda row: -row["illogical_score"])]
    assert order != [row["id"] for row in rows]
    order.append(unanswered["id"])

    command = "explain", file, "--model", names["reader"]
    assert mcqbook(*command) == 0
    assert re.findall(r"^\[(.*?)\]", capsys.readouterr().out, re.M) == order
    for name in ("out.html", "out.jsonl"):
        assert mcqbook(*command, "--output", tmp_path / name) == 0
    assert re.findall("<h2>Question (.*?)<", (tmp_path / "out.html").read_text("utf-8")) == order
    saved = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [*map(json.loads, saved)] == [unanswered, *rows]


def test_several_right_options_worked_out_on_paper():
    question = Question("q", ("one", "two"), "Which?", ("a", "b", "c"), (0, 2), multiple=True)
    one = Explained(question, np.array([1.0, 2, -1]), np.array([[4, 0.5, -2], [1, -3, -1]]), 2)
    assert (one.prediction, one.illogical, one.score) == ((0, 1), [(0, 2), (0, 1)], 2.5)
    assert "chooses A, B, but the answer is A, C" in reports.text(one)
    assert "Paragraph 1 counts against it (-2.00): one" in reports.text(one)
    assert one.sources == [0, 0, None]
    assert reports.picture(one).count("<table") == 3


def test_a_two_logit_reader_gives_true_minus_false(questions):
    reader = Reader.new(ReaderSettings(encoder="tiny"), outputs=2)
    several = replace(questions[0], multiple=True, correct=(0, 2))
    multiple, single = explaining.explain(reader, [several, questions[0]])
    erased = np.array(reader.score(reader.assembler.samples(attribution.erase(several, 1))))
    expected = erased[:, 0] - erased[:, 1]
    np.testing.assert_allclose(multiple.logits - multiple.attributions[1], expected, atol=1e-4)
    assert single.prediction == (multiple.logits.argmax(),)


def test_a_refused_question_stops_the_run_before_any_output(names, tmp_path, questions, capsys):
    file, report = tmp_path / "quiz.jsonl", tmp_path / "report.html"
    report.write_text("earlier")
    for change, cause in ({"multiple": True}, "dataset=multirc"), ({"text": "a " * 600}, "Shorten"):
        data.write(file, [*data.load("sample", "train")[:20], replace(questions[0], **change)])
        error = mcqbook("explain", file, "--model", names["reader"], "--json", "--output", report)
        assert questions[0].id in error and cause in error
        assert (capsys.readouterr().out, report.read_text()) == ("", "earlier")


def test_a_users_text_stays_text():
    text = "<img src=x> $1 \x1b[2J"
    one = Explained(
        Question(text, (text,), text, (text, "b"), (1,)), np.ones(2), np.ones((1, 2)), 1
    )
    page = reports.html([one], text, text)
    assert "<img" not in page and page.count("&lt;img src=x&gt; $1") == 9
    assert "\x1b" not in reports.text(one) + page


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        ("distract", "quiz.csv", "is the input"),
        ("distract", "link.csv", "is the input"),
        ("distract", "new/../quiz.csv", "is the input"),
        ("explain", "new/../hard.jsonl", "is the input"),
        ("explain", "new/../link.html", "is the input"),
        ("explain", "report.pdf", ".html or .jsonl"),
        ("explain", "quiz.csv/report.html", "can't write"),
    ],
)
def test_a_bad_output_is_refused_before_the_model_is_looked_for(quiz, command, name, cause):
    before = quiz.read_bytes()
    (quiz.parent / "link.csv").symlink_to(quiz)
    (quiz.parent / "link.html").symlink_to("link.csv")
    (quiz.parent / "hard.jsonl").hardlink_to(quiz)
    assert cause in mcqbook(command, quiz, "--model", "none", "--output", quiz.parent / name)
    assert quiz.read_bytes() == before


def test_a_passage_of_one_block_is_explained_by_sentence(names, tmp_path, capsys):
    units = ["Dr. Lee took the bus.", "It was late!", "She walked home."]
    split = Question("split", units, "How did she go?", ("By bus", "By car"), (0,))
    block = replace(split, id="block", paragraphs=[" ".join(units)])
    data.write(file := tmp_path / "quiz.xlsx", [block, split])
    first, second = lines(capsys, file, names["reader"])
    assert (first["unit"], second["unit"]) == ("sentence", "paragraph")
    assert first["paragraphs"] == second["paragraphs"] == units
    np.testing.assert_allclose(first["attributions"], second["attributions"], atol=1e-5)
    whole, _ = lines(capsys, file, names["reader"], "--no-sentences")
    assert (whole["paragraphs"], len(whole["attributions"])) == ([" ".join(units)], 1)
    data.write(file, [replace(block, correct=())])
    assert mcqbook("explain", file, "--model", names["reader"]) == 0
    printed = capsys.readouterr()
    assert re.search(r"Sentence \d supports it", printed.out)
    assert "has no answers" in printed.err


def test_columns_and_counting_can_be_named(names, tmp_path, capsys):
    file = tmp_path / "quiz.csv"
    file.write_text("blurb,question,A,B,answer\nShe took the bus.,How?,By bus,By car,1\n")
    assert "'blurb'" in mcqbook("explain", file, "--model", names["reader"])
    assert "ROLE=NAME" in mcqbook("explain", file, "--model", "none", "--column", "blurb")
    for first in (0, 1):
        options = "--column", "passage=blurb", "--count-from", first
        assert lines(capsys, file, names["reader"], *options)[0]["correct"] == [1 - first]
        assert mcqbook("distract", file, "--model", names["T5"], *options) == 0
        assert ("* By car", "* By bus")[first] in capsys.readouterr().out


def test_the_method_can_be_chosen(names, quiz, questions, capsys):
    expected = attribution.gradient(models.reader(names["reader"]), questions)
    for method in ("gradient", "lib.attribution:gradient"):
        rows = lines(capsys, quiz, names["reader"], "--method", method)
        np.testing.assert_allclose(rows[0]["attributions"], expected[0].attributions, atol=1e-6)
    assert "erasure, gradient" in mcqbook("explain", quiz, "--model", names["reader"], "--method=x")


def test_a_stored_reader_fills_every_blank(tmp_path, capsys):
    Reader.new(ReaderSettings(encoder="tiny", every_blank=False)).save(tmp_path / "old")
    blanks = Question("a", ["It opens."], "It opens at _ and bakes _", ["nine; bread", "ten; cake"])
    filled = replace(
        blanks, text="It opens at", options=["nine and bakes bread", "ten and bakes cake"]
    )
    data.write(tmp_path / "quiz.jsonl", [blanks, filled])
    first, second = lines(capsys, tmp_path / "quiz.jsonl", tmp_path / "old")
    assert first["logits"] == second["logits"]


def test_a_diverged_reader_is_refused_and_prints_no_nan(tmp_path, quiz, capsys):
    reader = Reader.new("tiny")
    for weight in reader.parameters():
        weight.data.fill_(1e30)
    reader.save(tmp_path / "diverged")
    assert "not finite" in mcqbook("explain", quiz, "--model", tmp_path / "diverged", "--json")
    assert capsys.readouterr().out == ""


def test_a_terminal_without_a_character_gets_its_escape(names, tmp_path, monkeypatch):
    question = Question("q", ["Zoë left."], "Is Zoë in Łódź?", ["Yes", "No"], [0])
    data.write(tmp_path / "quiz.csv", [question])
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert mcqbook("explain", tmp_path / "quiz.csv", "--model", names["reader"]) == 0
    assert r"Is Zoë in \u0141ód\u017a?" in terminal.buffer.getvalue().decode("cp1252")


@pytest.mark.parametrize("command", ["explain", "distract"])
def test_endless_paragraphs_are_refused_before_a_model_is_looked_for(command, tmp_path):
    row = {"passage": "a\n" * 100_000, "question": "Why?", "options": ["x", "y"], "answer": "A"}
    (tmp_path / "quiz.jsonl").write_text(json.dumps(row))
    assert "over the limit" in mcqbook(command, tmp_path / "quiz.jsonl", "--model", "none")
