import shutil
from typing import ClassVar

import pandas as pd
import pytest

from lib import records
from lib.devices import Runtime
from lib.experiments import with_inputs
from lib.stages.job import OutOfTime
from lib.stages.stage import Output, Stage
from lib.stages.store import Store
from tests.support import calls_of, scores

made = []  # the name of each toy stage that was computed


class Model(Stage):
    """Its weights differ every time, as they do on other hardware."""

    name: ClassVar = "toy-model"
    version: ClassVar = 1
    trains: ClassVar = True
    seed: int = 0

    def describe(self):
        return self.name

    def compute(self, job):
        made.append(self.name)
        (job.local / "model.safetensors").write_text(str(len(made)))
        return Output({})


class Answers(Stage):
    name: ClassVar = "toy-answers"
    version: ClassVar = 1
    needs_local: ClassVar = ("model",)
    model: Model = Model()
    split: str = "dev"

    def describe(self):
        return self.name

    def compute(self, job):
        made.append(self.name)
        weights = (job.record(self.model).local() / "model.safetensors").read_text()
        return Output({"rows": pd.DataFrame({"weights": [weights]})}, {"weights": weights})


class Marks(Stage):
    name: ClassVar = "toy-marks"
    version: ClassVar = 1
    answers: Answers = Answers()

    def describe(self):
        return self.name

    def compute(self, job):
        made.append(self.name)
        return Output({}, job.record(self.answers).summary)


MODEL, DEV, TEST, MARKS = Model(), Answers(), Answers(split="test"), Marks()


@pytest.fixture
def store(tmp_path):
    """Makes stores on the same two folders, as separate commands would."""
    made.clear()
    return lambda: Store(published=tmp_path / "published")


def publish(store, stage):
    """Leave a stage and its inputs as a fresh clone has them."""
    store.run([stage])
    for one in with_inputs([stage]):
        records.publish(store.find(one), store.published)
    shutil.rmtree(store.local)
    made.clear()


def test_changing_alpha_reuses_the_baseline_and_its_attributions(monkeypatch):
    Store().run([scores("retrained")])
    calls = calls_of(monkeypatch, Store, "_compute")
    other = scores("retrained", alpha=1)
    Store(runtime=Runtime(token_budget=300)).run([scores("retrained"), other])
    assert [stage for _, stage, _ in calls] == [other.model, other]


def test_read_computes_and_writes_nothing(store, runs):
    assert store().run([MARKS], "read") == [MODEL, DEV, MARKS]
    assert not made
    assert not runs.exists()


def test_published_records_are_used_without_weights_and_local_ones_win(store):
    publish(store(), DEV)
    store().run([DEV])
    assert not made
    assert store().find(DEV).published
    assert not store().find(MODEL).has_local
    store().run([DEV], "fresh")
    assert not store().find(DEV).published


def test_absent_weights_are_trained_again_and_two_models_never_mix(store):
    publish(store(), MARKS)
    made.append("so that the weights differ")
    store().run([TEST])
    assert store().missing([MARKS, DEV, TEST]) == [DEV, MARKS]
    store().run([MARKS])
    assert {store().find(stage).summary["weights"] for stage in (DEV, TEST, MARKS)} == {"2"}
    assert made.count(MODEL.name) == 1

    shutil.rmtree(store().local / MODEL.folder_name)  # back to the published model
    assert store().find(TEST) is None
    assert {store().find(stage).summary["weights"] for stage in (DEV, MARKS)} == {"1"}


def test_fresh_recomputes_each_stage_once_for_a_store(store):
    store().run([DEV, TEST])
    made.clear()
    first = store()
    first.run([DEV], "fresh")
    first.run([DEV, TEST], "fresh")
    assert made == [MODEL.name, DEV.name, TEST.name]
    store().run([DEV], "fresh")
    assert made[3:] == [MODEL.name, DEV.name]


def test_an_interrupted_fresh_run_goes_on_with_its_own_work_only(store, monkeypatch):
    def interrupted(stage, job):
        found.append((job.scratch / "checkpoint").exists())
        (job.scratch / "checkpoint").touch()
        raise OutOfTime

    found = []
    with monkeypatch.context() as patch:
        patch.setattr(Answers, "compute", interrupted)
        patch.setattr(Model, "compute", lambda *_: made.append("model") or Output({}))
        for mode in ("compute", "compute", "fresh", "fresh"):
            assert store().run([DEV], mode) == [DEV]
    assert found == [False, True, False, True]
    assert made == ["model", "model"]


def test_fresh_replaces_a_damaged_record(store):
    store().run([DEV])
    (store().find(DEV).folder / "record.json").write_text("{")
    store().run([DEV], "fresh")
    assert store().find(DEV).summary == {"weights": "3"}


def test_redo_keeps_the_inputs(store):
    store().run([DEV])
    store().redo(DEV)
    assert made == [MODEL.name, DEV.name, DEV.name]


def test_a_record_says_how_it_was_made(store):
    store().run([DEV])
    info = store().find(DEV).info
    assert Answers(**info["config"]) == DEV
    assert info["input_code"] == [records.science_code()]
    assert info["inputs"] == {MODEL.key: store().find(MODEL).info["digest"]}
    manual = (records.bundled_book() / "book/manual/records.md").read_text(encoding="utf-8")
    assert [name for name in info if f"`{name}`" not in manual] == []
