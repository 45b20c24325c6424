"""`explain` with a prompted reader: its flags, its report, and the default model."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lib import attribution, data, flaws, records
from lib.data import Question, evidence, sheets
from lib.errors import UserError
from lib.experiments import prompted_plans
from lib.experiments.lab import Lab
from lib.models import pretrained
from lib.models.prompted import PromptedReader
from lib.stages.flaws import MOVED_KEY, SECOND_ANSWER, SOUND, planted
from lib.tools import DEFAULT_MODEL, models, reports
from lib.tools.explaining import Explained
from tests.support import mcqbook

QUESTION = Question("q", ("Ana missed the ferry.", "=She took the bus."), "How?", (), (0,))


def knowing(right, letter_bias=0.0):
    """A reader that knows which texts are right, and may favour the first letter."""

    def score(items):
        return [
            np.array([9.0, 0]) * (1 if one in right else -1)
            if isinstance(one, str)
            else np.array([9.0 * (text in right) + len(text) for text in one.options])
            + letter_bias * np.eye(len(one.options))[0]
            for one in items
        ]

    return SimpleNamespace(
        score=score, assembler=SimpleNamespace(judging=lambda q, j: q.options[j])
    )


@pytest.mark.parametrize(
    ("options", "reader", "expected"),
    [
        (("bus", "car", "van"), knowing({"bus"}), []),
        (("car", "bus", "van"), knowing({"bus"}), [flaws.WRONG_KEY]),
        (("bus", "car", "a bus"), knowing({"bus", "a bus"}), [flaws.TWO_RIGHT]),
        (("bus", "car", "van"), knowing({"bus"}, letter_bias=30), []),
    ],
)
def test_flags(options, reader, expected):
    (doubt,) = flaws.doubts(reader, [replace(QUESTION, options=options)])
    assert doubt.flags == expected


def test_planting_changes_only_the_key_or_the_unsupported_option():
    for one in evidence.load("sample-evidence"):
        cases, spare = planted(one), one.marks[2].option
        assert cases[SOUND] == one.question != cases[MOVED_KEY]
        assert replace(cases[MOVED_KEY], correct=one.question.correct) == one.question
        changed = set(enumerate(cases[SECOND_ANSWER].options)) - set(
            enumerate(one.question.options)
        )
        assert changed == {(spare, one.question.paragraphs[one.marks[0].sentences[0]])}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_report_puts_flags_first_and_names_each_options_sentence(tmp_path, suffix):
    question = replace(QUESTION, options=("By ferry", "By bus"))
    logits, a = np.log([0.05, 0.95]), np.array([[1.0, -1], [-2, 2]])
    doubt = flaws.Doubt(np.array([0.001, 0.999]), 1, 0.999)
    flagged = Explained(question, logits, a, 2, unit="sentence", doubt=doubt)
    worse = Explained(replace(question, id="worse"), logits, 9 * a, 2)
    text = reports.text(flagged)
    assert "Check: the key may be wrong (B, not A)." in text and "B with 95% confidence" in text
    assert "Sentence 1 supports it (+1.00): Ana missed" in text
    assert "Sentence 2 tempts towards it (+2.00): =She took" in text
    sheets.write_rows(tmp_path / f"out{suffix}", *reports.table([worse, flagged]))
    first, second = (row for _, row in sheets.read_rows(tmp_path / f"out{suffix}", ["id"]))
    assert (first["check"], second["check"]) == ("the key may be wrong (B, not A).", "")
    assert (first["reader_s_answer"], first["confidence"]) == ("B", "95")
    assert (first["a_drawn_from"], first["b_drawn_from"]) == question.paragraphs


@pytest.mark.parametrize("kind", [pretrained.TINY_T5, pretrained.TINY_LLAMA])
def test_a_folder_that_writes_text_is_prompted(kind, tmp_path, questions, capsys):
    reader = PromptedReader(kind)
    for part in reader.model, reader.tokenizer:
        part.save_pretrained(tmp_path / "model")
    questions = [*questions[:2], replace(questions[2], correct=())]
    data.write(quiz := tmp_path / "quiz.xlsx", questions)
    command = "explain", quiz, "--model", tmp_path / "model"
    assert mcqbook(*command, "--json", "--output", tmp_path / "report.xlsx") == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for row, (logits, a) in zip(rows, attribution.erasure(reader, questions), strict=True):
        np.testing.assert_allclose(row["attributions"], a, atol=1e-5)
        assert row["prediction"] == [logits.argmax()] == [np.argmax(row["confidence"])]
    assert len([*sheets.read_rows(tmp_path / "report.xlsx", ["id"])]) == 3


def test_without_a_model_the_default_is_announced_before_it_is_fetched(quiz, monkeypatch, capsys):
    def config(name):
        assert f"Downloading {DEFAULT_MODEL} (about 1 GB)" in capsys.readouterr().err
        raise UserError(f"Can't load {name}.")

    models.announce.cache_clear()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(pretrained, "config", config)
    assert f"Can't load {DEFAULT_MODEL}." in mcqbook("explain", quiz)


def test_the_manual_states_the_published_rates_and_the_thresholds_follow_their_rule():
    lab = Lab.open("long", "read").only_published()
    manual = (records.bundled_book() / "book/manual/tools.md").read_text(encoding="utf-8")
    rates = lab.results("strong_readers").query("quantity == 'flagged (%)'")
    assert len(rates) == 9
    for flaw, own in rates.groupby("subset"):
        assert f"| {flaw.capitalize()} | {' | '.join(f'{x:.0f}' for x in own['value'])} |" in manual
    sound = lab.table(*prompted_plans.flaws(lab.profile), "doubts").query(
        "tuning and flaw == 'sound'"
    )
    limits = {name: round(x.quantile(0.95), 2) for name, x in flaws.suspicions(sound).items()}
    assert limits == flaws.THRESHOLDS
