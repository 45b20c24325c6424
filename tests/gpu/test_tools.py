"""Every command and library call that runs a model runs it on the GPU."""

import json

import numpy as np
import pytest

from lib import attribution, data, training
from lib.models import erasing, rejecting
from lib.models.prompted import PromptedReader
from lib.models.reader import Reader
from tests.support import SMALL, mcqbook, small_table

CHANGES = SMALL | {"train": {"size": 4}, "epochs": 1, "mixed_precision": True}
CHANGES |= {"train_questions": 6, "dev_questions": 2, "steps": 2}
SETTINGS = ["--profile=smoke", *(f"--set={name}={value}" for name, value in CHANGES.items())]


@pytest.fixture
def questions():
    return data.load("sample", "test")[:2]


@pytest.fixture
def quiz(tmp_path, questions):
    data.write(tmp_path / "quiz.csv", questions)
    return tmp_path / "quiz.csv"


@pytest.fixture
def printed(each_gpu, capsys):
    """Runs a command, which must succeed and work on the GPU, and gives its output."""

    def run(*words):
        capsys.readouterr()
        with each_gpu.working():
            assert mcqbook(*words) == 0
        return capsys.readouterr().out.strip()

    return run


def test_train_and_explain(printed, quiz):
    model = printed("train", "retrained", *SETTINGS)
    assert len(printed("explain", quiz, "--model", model, "--json").splitlines()) == 2


@pytest.mark.parametrize("kind", ["tiny-t5", "tiny-llama"])
def test_a_prompted_model_explains(printed, quiz, tmp_path, kind):
    reader = PromptedReader(kind)
    for part in reader.model, reader.tokenizer:
        part.save_pretrained(tmp_path / kind)
    assert len(printed("explain", quiz, "--model", tmp_path / kind, "--json").splitlines()) == 2


@pytest.mark.parametrize("kind", ["tiny-t5", "tiny-llama"])
def test_distractors_by_erasure(gpu, questions, kind):
    reader = PromptedReader(kind).to(gpu.device)
    with gpu.working():
        assert all(one.margin > 0 for one in erasing.distractors(reader, questions[0]))
        assert np.isfinite(rejecting.margins(reader, questions[0], ["By bus."])).all()


@pytest.mark.parametrize("system", ["HMD-Net+BERT", "T5"])
def test_train_and_distract(printed, quiz, system):
    model = printed("train", system, *SETTINGS)
    lines = printed("distract", quiz, "--model", model, "--json").splitlines()
    assert [bool(json.loads(line)["distractors"]) for line in lines] == [True, True]


def test_run_and_verify(printed, runs):
    assert "Nothing is missing" in printed("run", *small_table(), *SETTINGS, "--set=device=cuda")
    name = min(runs.glob("scores-*")).name
    assert printed("verify", name, "--chain").startswith((f"{name}: identical", f"{name}: within"))


def test_bench(printed):
    ratios = printed("bench", *SETTINGS, "--questions=10", "--rounds=1", "--json")
    headlines = ["train", "attribute", "distractor", "prompted", "prompted_passages"]
    assert list(json.loads(ratios)) == headlines


def test_the_library_alone(each_gpu, questions):
    with each_gpu.working():
        baseline = training.fit(Reader.new("tiny"), questions, epochs=1)
        explanations = attribution.leave_one_out(baseline.score, questions)
        retrained = training.fit(Reader.new("tiny"), questions, against=explanations, epochs=1)
        assert np.isfinite(retrained.score(questions)).all()
