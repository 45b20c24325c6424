from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch

from lib.devices import Runtime, low_precision, within_memory
from lib.errors import UserError


@pytest.fixture
def machine(monkeypatch):
    """Say which GPUs torch sees."""

    def has(cuda=False, mps=False):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    monkeypatch.delenv("MCQBOOK_DEVICE", raising=False)
    return has


def kinds(*names):
    return [Runtime(device=name).start().device.type for name in names]


def test_each_run_gets_its_own_device_whatever_came_before(machine):
    machine(cuda=True, mps=True)
    assert kinds("cpu", "cuda", "cpu", "auto", "mps") == ["cpu", "cuda", "cpu", "cuda", "mps"]


def test_apples_gpu_is_used_in_float32_with_a_budget_from_its_memory(machine, monkeypatch):
    machine(mps=True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 11e9)
    assert (kinds("auto"), Runtime().budget()) == (["mps"], 4096)
    assert low_precision(torch.device("mps")) is None
    with pytest.raises(UserError, match=r"needs a CUDA GPU.*set device=mps"):
        kinds("cuda")


def test_the_variable_chooses_for_auto_alone(machine, monkeypatch):
    machine(cuda=True)
    monkeypatch.setenv("MCQBOOK_DEVICE", "cpu")
    assert kinds("auto", "cuda") == ["cpu", "cuda"]
    monkeypatch.setenv("MCQBOOK_DEVICE", "gpu")
    with pytest.raises(UserError, match="MCQBOOK_DEVICE is 'gpu'"):
        kinds("auto")


def test_a_launch_waits_for_days_and_never_changes_device_in_silence(machine, monkeypatch):
    def joined(**options):
        asked.append(options)
        place = {"process_index": 1, "num_processes": 2, "wait_for_everyone": None}
        return SimpleNamespace(device=torch.device("cpu"), **place)

    asked = []
    machine(cuda=True)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("accelerate.PartialState", joined)
    assert Runtime(device="cpu").start().process_index == 1
    assert asked[0]["timeout"] > timedelta(days=1)
    with pytest.raises(UserError, match="joined on cpu, and can't change to cuda"):
        kinds("cuda")


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")]
)
def test_the_budget_is_halved_until_the_work_fits_or_nothing_can(error, caplog):
    def work(room):
        if model.budget > room:
            raise error
        return model.budget

    model = SimpleNamespace(budget=8192)
    assert within_memory(lambda: work(3000), model) == 2048
    assert caplog.messages[-1].endswith("token_budget=2048.")
    with pytest.raises(UserError, match="gradient_checkpointing=true"):
        within_memory(lambda: work(0), model)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    model = SimpleNamespace(budget=8192)
    with pytest.raises(RuntimeError, match="size"):
        within_memory(lambda: torch.ones(2) + torch.ones(3), model)
    assert model.budget == 8192
