"""Every kind of stage runs on the GPU, in both 16-bit types, and agrees with the CPU."""

import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from lib import attribution, data, profiles, training
from lib.devices import Runtime
from lib.experiments import plan, plans, with_inputs
from lib.models.hmd.switches import ABLATIONS, SYSTEMS
from lib.models.reader import Reader
from lib.stages import verify
from lib.stages.exam import Exam
from lib.stages.job import Job
from lib.stages.store import Store
from tests import support

MIXED = {"mixed_precision": True}
READER = MIXED | {"train": {"size": 6}, "score": {"size": 3}, "epochs": 1, "dropout": True}
GENERATOR = MIXED | {"steps": 2, "test_questions": 2, "max_length": 4, "validate_every": 2}
WITHOUT_A_MODEL = {"measure", "corpus", "marks"}


def scores(system="retrained", **changes):
    return support.scores(system, **READER | changes)


def generated(system, **changes):
    return list(support.distractors(system, **GENERATOR | changes))


def exam():
    outputs, test = generated("T5")[2], plans.slice_of(support.row(), "test")
    model = scores("baseline").model
    return Exam(source=outputs, corpus=outputs.corpus, model=model, questions=test, attributed=1)


CASES = {
    "measuring": lambda: [plans.measures(support.row())["dev", "whole"]],
    **{f"penalty {name}": lambda n=name: [scores(penalty=n)] for name in training.PENALTIES},
    **{f"method {name}": lambda n=name: [scores(method=n)] for name in attribution.METHODS},
    "a user's penalty": lambda: [scores(penalty=hinge)],
    "a control": lambda: [scores("random")],
    "dev accuracy and TF32": lambda: [scores(log_dev=True, tf32=True)],
    "DUMA": lambda: [scores(head="duma")],
    "HMD-Net": lambda: generated("HMD-Net", optimiser="adagrad", share_articles=False),
    **{name: lambda n=name: generated(n) for name in ("HMD-Net+LF", "HMD-Net+BERT", "T5")},
    "the exam": lambda: [exam()],
    "the judged exam": lambda: support.judged_exam(**GENERATOR),
    "prompted readers": support.prompted,
}


def hinge(logits, erased, label):
    wrong = torch.arange(len(logits), device=logits.device) != label
    return ((logits - erased).relu() * wrong).sum()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The cases of one precision share their records."""
    return {dtype: tmp_path_factory.mktemp("runs") for dtype in (torch.bfloat16, torch.float16)}


def run_on(gpu, folder, stages, **runtime):
    """Compute the stages one by one, and check where each ran. Returns the store."""
    store = Store(folder, None, Runtime(device="cuda", **runtime))
    for stage in store.missing(stages):
        tagging = getattr(stage, "kind", None) == "tags"
        with nullcontext() if stage.name in WITHOUT_A_MODEL or tagging else gpu.working():
            store.run([stage])
    for stage in with_inputs(stages):
        record = store.find(stage)
        assert record.info["hardware"]["device"] == "cuda"
        if stage.trains:
            assert np.isfinite(record.table("steps")["loss"]).all()
            overflows = gpu.dtype == torch.float16 and "T5" in stage.describe().upper()
            dtype = gpu.dtype if stage.schedule.mixed_precision and not overflows else torch.float32
            assert f"torch.{record.summary['precision']}" == str(dtype)
    return store


@pytest.mark.parametrize("case", CASES)
def test_a_stage_runs_on_the_gpu(each_gpu, folders, case):
    run_on(each_gpu, folders[each_gpu.dtype], CASES[case]())


def test_no_kind_of_stage_is_left_out():
    stages = with_inputs(stage for case in CASES.values() for stage in case())
    assert {stage.name for stage in stages} == set(verify.KINDS)
    for name in profiles.NAMES:  # bench is the only other one, and is among the tools
        assert {s.name for s in with_inputs(plan(profiles.load(name)))} <= set(verify.KINDS)


@pytest.mark.parametrize("system", [*SYSTEMS, *ABLATIONS])
def test_every_other_generator_trains_and_writes(gpu, folders, system):
    run_on(gpu, folders[gpu.dtype], generated(system, steps=1, max_length=2)[2:3])


def test_the_released_variant_and_the_relevance_filter(gpu, folders):
    outputs = generated("HMD-Net", variant="released", steps=1)[2]
    store = run_on(gpu, folders[gpu.dtype], [outputs])
    with gpu.working():
        store.run([outputs.corpus.model_copy(update={"relevance_encoder": "tiny"})])


def test_questions_with_several_right_options(each_gpu, tmp_path):
    questions = [replace(q, multiple=True, correct=(0, 2)) for q in data.load("sample", "train")]
    data.write(tmp_path / "multiple.jsonl", questions[:30])
    stage = scores(dataset=str(tmp_path / "multiple.jsonl"))
    table = run_on(each_gpu, tmp_path, [stage]).find(stage).table("samples")
    assert {len(logits) for logits in table["logits"]} == {2}


def test_gradient_checkpointing(each_gpu, tmp_path):
    run_on(each_gpu, tmp_path, [scores("baseline").model], gradient_checkpointing=True)


def test_a_cpu_run_and_then_a_gpu_run_give_the_same_numbers(gpu, tmp_path):
    exact = {"mixed_precision": False, "dropout_rate": 0, "pretrained_dropout": False}
    stages = [scores(mixed_precision=False, dropout=False)]
    stages += [generated(system, optimiser="adagrad", **exact)[1] for system in ("HMD-Net", "T5")]
    cpu = Store(tmp_path / "cpu", None, Runtime(device="cpu"))
    cpu.run(stages)
    store = run_on(gpu, tmp_path / "gpu", stages)
    for stage in with_inputs(stages):
        ours, theirs = store.find(stage), cpu.find(stage)
        assert theirs.info["hardware"]["device"] == "cpu"
        if stage.trains:
            losses = [record.table("steps")["loss"] for record in (ours, theirs)]
            np.testing.assert_allclose(*losses, rtol=0.01)
        elif stage.name == "perplexity":
            assert max(verify.compare(theirs, ours).values(), default=0) < 0.01
    logits = [
        support.centred(one.find(stages[0]).table("samples"))["logits"] for one in (store, cpu)
    ]
    np.testing.assert_allclose([*logits[0]], [*logits[1]], atol=0.01)


@pytest.mark.parametrize("case", ["penalty paper", "HMD-Net"])
def test_training_resumes_from_a_checkpoint(each_gpu, folders, tmp_path, monkeypatch, case):
    stage = CASES[case]()[0]
    stage = stage if stage.trains else stage.model
    whole = run_on(each_gpu, folders[each_gpu.dtype], [stage])
    shutil.copytree(whole.local, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / stage.folder_name)
    with monkeypatch.context() as patch:
        patch.setattr(Job, "out_of_time", lambda job: True)
        assert Store(tmp_path, None, whole.runtime).run([stage]) == [stage]
    assert list(tmp_path.rglob("checkpoint.safetensors"))
    resumed = run_on(each_gpu, tmp_path, [stage]).find(stage)
    if each_gpu.real:  # whose sums have no fixed order
        assert verify.compare(whole.find(stage), resumed).get("steps.loss", 0) < 0.01
    else:
        support.assert_same(whole.find(stage), resumed)


def test_a_planted_bug_passes_on_the_cpu_and_fails_here(gpu, tmp_path, monkeypatch):
    forward, stage = Reader.forward, scores("baseline").model

    def without_a_device(reader, sequences):
        logits = forward(reader, sequences)
        return logits + torch.zeros(logits.shape)

    monkeypatch.setattr(Reader, "forward", without_a_device)
    assert Store(tmp_path / "cpu", None, Runtime(device="cpu")).run([stage]) == []
    with pytest.raises(RuntimeError, match="same device"):
        run_on(gpu, tmp_path / "gpu", [stage])
