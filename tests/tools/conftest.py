import pytest

from lib import data, profiles
from lib.tools import models

SMALL = {"train": {"size": 12}, "train_questions": 12, "dev_questions": 3}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A runs folder, and the records of a reader, T5 and HMD-Net in it."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCQBOOK_RUNS", str(folder))
        profile = profiles.load("smoke", **SMALL)
        return folder, {name: models.train(profile, name) for name in ("reader", "T5", "HMD-Net")}


@pytest.fixture
def names(trained, monkeypatch):
    """What to give as --model."""
    monkeypatch.setenv("MCQBOOK_RUNS", str(trained[0]))
    return {system: record.folder.name for system, record in trained[1].items()}


@pytest.fixture
def questions():
    return data.load("sample", "test")[:6]


@pytest.fixture
def quiz(tmp_path, questions):
    data.write(tmp_path / "quiz.csv", questions)
    return tmp_path / "quiz.csv"
