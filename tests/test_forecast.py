"""What the lab says before, during and after computing."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from lib.cli.experiments import open_lab
from lib.errors import Interrupted
from lib.experiments import plan, plans
from lib.experiments.lab import Lab
from lib.stages import forecast
from lib.stages.slices import Rule
from lib.stages.store import Store
from tests.support import mcqbook
from tests.test_store import DEV, MARKS, MODEL, Answers


def seconds(kind, profile="cpu", **changes):
    lab = Lab.open(profile, **changes)
    stage = next(one for one in lab.stages() if one.name == kind)
    return forecast.estimate(stage).seconds


def test_each_published_record_is_foreseen_by_the_others():
    known = [one for one in forecast.rates() if one[1] > 10 and one[0].traits[0] != "bench"]
    guesses = [
        forecast.from_rates(work, known[:n] + known[n + 1 :], device).seconds
        for n, (work, _, device) in enumerate(known)
    ]
    actual = [one[1] for one in known]
    assert len(known) > 150
    assert np.mean(abs(np.log2(np.divide(guesses, actual))) < 1) > 0.8
    assert sum(guesses) == pytest.approx(sum(actual), rel=0.25)


@pytest.mark.parametrize(
    ("kind", "changes", "ratio"),
    [
        ("reader", {"epochs": 6}, 3),
        ("reader", {"train": {"fits": 128, "size": 300}}, 0.1),
        ("reader", {"encoder": "bert-base-uncased"}, 8),
        ("scores", {"score": {"size": 1020}}, 0.5),
        ("generator", {"steps": 2400}, 2),
        ("generator", {"distractors.batch": 16}, 0.5),
        ("distractors", {"test_questions": 2000}, 2),
    ],
)
def test_an_estimate_follows_the_work(kind, changes, ratio):
    assert seconds(kind, **changes) / seconds(kind) == pytest.approx(ratio, rel=0.15)


def test_a_long_job_names_the_cheaper_ways_and_a_guess_says_so():
    def said(profile, **changes):
        lab = Lab.open(profile, **changes)
        return lab.forecast(plan(lab.profile, ["main_table"]))

    assert said("cpu") == "Nothing is missing."
    text = said("cpu", alpha=0.25)
    assert text.startswith("23 stages are missing: about")
    assert all(word in text for word in ("hours", "small", '"read"', "--time-limit"))
    assert "rough" not in text
    assert "--time-limit" not in said("cpu", small=True)
    assert "models of this size" in said("cpu", encoder="roberta-large")
    assert "GPUs differ widely" in said("gpu")


def test_a_gpus_rate_is_guessed_only_where_none_is_published():
    work = forecast.Work(("reader",))
    on_cpu, on_gpu = (work, 1300.0, "cpu"), (work, 7.0, "cuda")
    guess = forecast.from_rates(work, [on_cpu], "cuda")
    assert guess.seconds == 10.5 and "no record from a GPU" in guess.doubt
    assert forecast.from_rates(work, [on_cpu, on_gpu], "cuda").seconds == 7.5
    assert forecast.from_rates(work, [on_cpu, on_gpu], "cpu") == (1300.5, "")


def test_a_model_that_must_be_trained_again_for_its_weights_counts(capsys):
    changes = ["--set=datasets=dream", "--set=score={size: 50}"]
    assert mcqbook("status", "main_table", "--json", *changes) == 0
    rows = json.loads(capsys.readouterr().out)
    assert all(row["estimated_seconds"] > 0 for row in rows if not row["done"])
    assert {row["stage"] for row in rows if row["done"] and row["estimated_seconds"]} == {"reader"}

    lab = Lab.open()
    row = lab.profile.readers[0]
    other = plans.scores(row.model_copy(update={"score": Rule(size=50)}), "baseline", 0, "dev")
    text = lab.forecast([other, plans.scores(row, "baseline", 0, "test")])
    assert text.startswith("2 stages are missing")
    assert "training 1 published model again" in text
    assert "up to 1 more" in text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (59, "under a minute"),
        (61, "about 1 minute"),
        (4800, "about 80 minutes"),
        (5500, "about 1.5 hours"),
        (86400 * 1234, "about 1,200 days"),
    ],
)
def test_durations(value, text):
    assert forecast.duration(value) == text


@pytest.mark.parametrize("asked", [False, True])
def test_the_forecast_is_given_once_and_the_stages_are_counted(capsys, asked):
    lab = Lab.open("smoke")
    text = lab.forecast([MARKS]) if asked else ""
    lab.compute([MARKS])
    first, *lines = (f"{text}\n" * asked + capsys.readouterr().err).splitlines()
    assert first.startswith("3 stages are missing")
    assert "not counted" in first
    assert lines == [
        f"Running stage {n} of 3: {one.name}" for n, one in enumerate([MODEL, DEV, MARKS], 1)
    ]


def test_an_interrupt_is_one_line_and_leaves_no_earlier_result_in_view(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Store().run([MARKS])
    lab = Lab.open("smoke", "fresh")
    assert lab.record(MARKS)
    assert lab.forecast([MARKS]).startswith("3 stages")
    assert lab.record(MARKS) is None
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as raised:
        patch.setattr(Answers, "compute", interrupt)
        lab.compute([MARKS])
    assert raised.type is Interrupted
    (line,) = raised.value._render_traceback_()
    assert line.startswith("Interrupted with 1 of 3 stages done.")
    assert [bool(lab.record(one)) for one in (MODEL, DEV, MARKS)] == [True, False, False]
    assert list(lab.used) == [MODEL.key]
    assert Lab.open("smoke", "fresh").forecast([MARKS]).startswith("2 stages")


def test_the_command_carries_every_change():
    changes = {"lr": 1e-5, "seeds": range(2), "train": Rule(size=7), "alphas": np.array([0.5])}
    lab = Lab.open("smoke", "read", changes, small=True, distractors={"halving": None})
    words = shlex.split(lab.command("duma"))
    assert open_lab("smoke", words[6::2]).profile == lab.profile

    lab.changes = {"dataset": Path("a b.csv"), "penalty": shlex.split, "v": {"method": lambda: 0}}
    assert shlex.split(lab.command(), comments=True)[5::2] == [
        "dataset=a b.csv",
        "penalty=shlex:split",
        'v={"method": "my_idea:my_function"}',
    ]
