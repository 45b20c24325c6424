import errno
import json
import shutil
import signal

import pandas as pd
import pytest
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from lib import records
from lib.errors import UserError
from lib.experiments import with_inputs
from lib.models import pretrained
from lib.models.generator import Generator
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings
from lib.stages import job
from lib.stages.job import Job, OutOfTime
from lib.stages.store import Store
from lib.training import checkpoints
from lib.training import loop as training
from tests import support
from tests.support import assert_same, at_call, calls_of, in_processes, mcqbook, sigkill

RETRAINED = support.scores("retrained", dropout=True)
ATTRIBUTIONS = RETRAINED.model.attributions
BASELINE = ATTRIBUTIONS.model
GENERATED = support.distractors(optimiser="adagrad", validate_every=1).outputs


@pytest.fixture(scope="module", autouse=True)
def often_saved():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Job, "in_chunks", support.in_chunks_of(3))
        yield


@pytest.fixture(scope="module")
def whole(often_saved, tmp_path_factory):
    """An uninterrupted run."""
    store = Store(tmp_path_factory.mktemp("whole"), None)
    store.run([RETRAINED, GENERATED])
    return store


def given(whole, *stages):
    """A store that has only these stages' records."""
    store = Store(published=None)
    for stage in stages:
        shutil.copytree(whole.local / stage.folder_name, store.local / stage.folder_name)
    return store


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("stage", "hook", "number", "work", "left"),
    [
        pytest.param(RETRAINED.model, "accumulate", 5, "accumulate", 2, id="training"),
        pytest.param(BASELINE, "save_file", 3, "accumulate", 4, id="writing a checkpoint"),
        pytest.param(BASELINE, "checksum", 1, "accumulate", 0, id="writing the record"),
        pytest.param(ATTRIBUTIONS, "score", 2, "score", 2, id="attribution"),
        pytest.param(GENERATED.model, "accumulate", 3, "accumulate", 1, id="training HMD-Net"),
        pytest.param(GENERATED, "write", 2, "write", 1, id="generation"),
    ],
)
def test_a_killed_run_resumes_to_the_same_result(
    whole, monkeypatch, stage, hook, number, work, left
):
    functions = {
        "accumulate": (training, "accumulate"),
        "save_file": (checkpoints, "save_file"),
        "checksum": (records, "_checksum"),
        "score": (Reader, "score"),
        "write": (Generator, "write"),
    }
    store = given(whole, *with_inputs(stage.inputs().values()))

    def doomed():
        at_call(monkeypatch, *functions[hook], number, sigkill)
        store.run([stage])

    assert in_processes(doomed) == [-signal.SIGKILL]
    assert store.missing([stage]) == [stage]
    calls = calls_of(monkeypatch, *functions[work])
    store.run([stage])
    assert len(calls) == left
    assert_same(store.find(stage), whole.find(stage))
    assert not (store.local / ".work" / stage.key).exists()


def test_the_time_limit_stops_says_what_remains_and_resumes(monkeypatch, capsys):
    command, clock = ["run", *support.small_table(), "--time-limit=60"], job.time.time
    steps = at_call(
        monkeypatch,
        training,
        "accumulate",
        8,  # the retrained reader's second step
        lambda: monkeypatch.setattr(job.time, "time", lambda: clock() + 7200),
    )
    monkeypatch.setattr(job, "CHECKPOINT_SECONDS", 1e9)
    assert mcqbook(*command) == 0
    first, *remaining = capsys.readouterr().out.splitlines()
    assert "Stopped at the time limit" in first
    assert [line.split()[:3] for line in remaining] == [
        [verb, "tiny", "retrained"] for verb in ("train", "score", "score")
    ]
    assert mcqbook(*command) == 0
    assert "Nothing is missing" in capsys.readouterr().out
    assert len(steps) == 12


@pytest.mark.parametrize("harm", [flip_a_byte, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize(("stage", "file"), [(BASELINE, "*.safetensors"), (ATTRIBUTIONS, "*.gz")])
def test_a_damaged_checkpoint_is_named_and_deleting_it_is_enough(
    whole, monkeypatch, stage, file, harm
):
    store = given(whole, *stage.inputs().values())
    with monkeypatch.context() as patch:
        patch.setattr(Job, "out_of_time", lambda _: True)
        assert store.run([stage]) == [stage]
    (path,) = (store.local / ".work").rglob(file)
    harm(path)
    path.with_name("spent.json").write_text("")
    with pytest.raises(UserError, match=f"{path.name} is damaged. Delete it"):
        store.run([stage])
    path.unlink()
    store.run([stage])
    assert_same(store.find(stage), whole.find(stage))


@pytest.mark.parametrize("file", ["record.json", "steps.parquet", "local/model.safetensors"])
def test_a_damaged_record_is_named(whole, file):
    store = given(whole, BASELINE)
    flip_a_byte(store.local / BASELINE.folder_name / file)
    with pytest.raises(UserError, match=f"{BASELINE.key} is damaged: {file} .*Delete that folder"):
        store.run([ATTRIBUTIONS])
        store.find(BASELINE).table("steps")


def test_a_record_of_a_newer_format_is_left_alone(whole):
    path = given(whole, BASELINE).local / BASELINE.folder_name / "record.json"
    path.write_text(text := json.dumps({"format": records.FORMAT + 1}))
    with pytest.raises(UserError, match=r"has format 2.*Upgrade"):
        Store().run([BASELINE])
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("owner", "name", "error", "remedy"),
    [
        (pd.DataFrame, "to_parquet", OSError(errno.ENOSPC, "full"), "is full. Free some space"),
        (checkpoints, "save_file", SafetensorError("No space left on device"), "is full"),
        (Reader, "save", OSError(errno.EROFS, "read-only"), "a folder you can write"),
    ],
)
def test_a_lack_of_disk_gives_the_remedy_and_harms_no_record(
    whole, monkeypatch, owner, name, error, remedy
):
    def fail():
        raise error

    store = given(whole, BASELINE)
    at_call(monkeypatch, owner, name, 1, fail)
    with pytest.raises(UserError, match=remedy):
        store.run([BASELINE], "fresh")
    assert Store().find(BASELINE).info == whole.find(BASELINE).info
    assert Store().find(BASELINE).local().is_dir()
    Store().run([BASELINE], "fresh")
    assert_same(Store().find(BASELINE), whole.find(BASELINE))


def test_an_unknown_model_gives_the_remedy(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    error = mcqbook("run", *support.small_table(), "--set=encoder=nobody/no-such-model")
    assert "Can't load the model 'nobody/no-such-model'" in error
    assert "Give a folder or a name" in error


def test_the_gpu_profile_refuses_the_cpu_unless_told(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    devices = []

    def compute(store, stage, deadline):
        devices.append(store.runtime.start().device.type)
        raise OutOfTime

    monkeypatch.setattr(Store, "_compute", compute)
    assert "needs a CUDA GPU" in mcqbook("run", "main_table", "--profile=gpu")
    assert mcqbook("run", "main_table", "--profile=gpu", "--set=device=cpu") == 0
    assert devices == ["cpu"]


@pytest.fixture
def folder(tmp_path):
    """A stock multiple-choice model's folder."""
    pretrained.model(transformers.AutoModelForMultipleChoice, "tiny").save_pretrained(tmp_path)
    pretrained.tokenizer("tiny").save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("indexed", [False, True])
def test_pickled_weights_are_never_opened(folder, monkeypatch, indexed):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    if indexed:
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    calls = calls_of(monkeypatch, torch, "load")
    with pytest.raises(UserError, match="with safetensors weights"):
        Reader.load(folder)
    assert not calls


@pytest.mark.parametrize("harm", ["absent", "misshapen"])
@pytest.mark.parametrize(
    ("name", "trainable"),
    [
        ("bert.encoder.layer.0.output.dense.weight", False),
        ("bert.pooler.dense.weight", True),
        ("classifier.weight", True),
    ],
)
def test_weights_are_never_silently_random(folder, harm, name, trainable):
    weights = load_file(folder / "model.safetensors") | {name: torch.ones(3, 3)}
    if harm == "absent":
        del weights[name]
    save_file(weights, folder / "other.safetensors")
    (folder / "other.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(UserError, match=f"such as {name}, so they would be random"):
        Reader.load(folder)
    if trainable:
        Reader.new(ReaderSettings(encoder=str(folder)))
    else:
        with pytest.raises(UserError, match=name):
            Reader.new(ReaderSettings(encoder=str(folder)))
