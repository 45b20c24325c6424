"""Training a reader keeps a GPU busy, and goes on when its memory runs out."""

import math

import pytest
import torch

from lib import attribution, data
from lib.devices import Runtime, low_precision
from lib.experiments import plans
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings
from lib.stages.store import Store
from lib.training import fit
from lib.training.objectives import ReaderObjective
from tests import support

QUESTIONS = data.load("sample", "train")[:32]  # the largest batch of the gpu profile's readers
SHORT = ReaderSettings(encoder="tiny", max_tokens=64, dropout=False)


@pytest.mark.parametrize("penalty", ["paper", "margin"])
def test_the_losses_operations_do_not_grow_with_the_batch(gpu, monkeypatch, penalty):
    reader = Reader.new(SHORT)
    samples = [reader.samples_of(question)[0] for question in QUESTIONS]
    objective = ReaderObjective(reader, samples, [[0, -1, 1, 0]] * 32, 0.5, penalty)
    outputs = torch.rand(7 * 32, 1, device=gpu.device, requires_grad=True)
    monkeypatch.setattr(Reader, "forward", lambda _, sequences: outputs[: len(sequences)])
    counts = []
    for size in (2, 24):
        outputs.grad = None
        with gpu.counting() as count:
            objective.loss([*range(size)])[0].backward()
        counts.append((count.operations, count.waits))
    assert counts[0] == counts[1]
    assert counts[0][0] > counts[0][1] == 0


def test_a_step_waits_once_however_many_micro_batches_it_has(each_gpu):
    against = attribution.erasure(Reader.new(SHORT), QUESTIONS)
    how = {"batch": 32, "mixed_precision": True, "token_budget": 4096, "against": against}
    waits = []
    for steps in (1, 3):
        reader = Reader.new(SHORT).to(each_gpu.device)
        with each_gpu.counting() as count:
            fit(reader, QUESTIONS, steps=steps, **how)
        waits.append(count.waits)
    assert reader.history["tokens"][0] > 2 * 4096
    assert each_gpu.dtype in count.types
    assert waits[1] - waits[0] == 2, count.places


def test_a_run_on_the_cpu_does_not_keep_the_next_from_the_gpu(gpu):
    assert fit(Reader.new(SHORT), QUESTIONS[:2], device="cpu").model.device.type == "cpu"
    with gpu.working():
        assert fit(Reader.new(SHORT), QUESTIONS[:2]).model.device.type == "cuda"


def test_attention_is_not_planned_anew_for_each_shape(gpu):
    torch.backends.cuda.enable_cudnn_sdp(True)
    fit(Reader.new(SHORT), QUESTIONS[:2])
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_users_penalty_runs_on_the_device(each_gpu):
    def hinge(logits, erased, label):
        return (logits - erased).abs().sub(0.01).relu().sum()

    against = attribution.erasure(Reader.new(SHORT), QUESTIONS[:3])
    how = {"against": against, "penalty": hinge, "mixed_precision": True, "epochs": 1}
    assert fit(Reader.new(SHORT), QUESTIONS[:3], **how).history["penalty"][0] > 0


@pytest.mark.parametrize(("size", "budget"), [(4, 2048), (15, 8192), (24, 16384), (80, 16384)])
def test_the_budget_follows_the_cards_memory(gpu, size, budget):
    gpu.report_memory(size)
    assert (Runtime().budget(), Runtime(token_budget=100).budget()) == (budget, 100)


def test_a_model_that_overflows_in_float16_gets_bfloat16_or_float32(each_gpu):
    model = torch.nn.Identity()
    assert low_precision(each_gpu.device, model) == each_gpu.dtype
    model.overflows_in_float16 = True
    safe = torch.bfloat16 if each_gpu.dtype == torch.bfloat16 else None
    assert low_precision(each_gpu.device, model) == safe


def test_training_that_runs_out_of_memory_halves_its_budget_and_gives_the_same_losses(gpu):
    def trained(room):
        with gpu.counting(room=room) as count:
            reader = fit(Reader.new(SHORT), QUESTIONS, batch=32, lr=1e-3, token_budget=8192)
        return reader, count

    roomy, needed = trained(math.inf)
    tight, count = trained(needed.peak * 0.4)
    assert (count.overflows > 0, roomy.budget) == (True, 8192)
    assert tight.budget in (1024, 2048, 4096)
    assert list(tight.history["loss"]) == pytest.approx(list(roomy.history["loss"]), abs=1e-3)


def test_attribution_that_runs_out_of_memory_goes_on_to_the_same_numbers(gpu):
    stage = plans.attributions(support.row(epochs=1), "baseline", 0, "train")
    store = Store(published=None, runtime=Runtime(token_budget=8192))
    store.run([stage.model])
    with gpu.counting(room=math.inf) as needed:
        roomy = store.redo(stage).summary
    with gpu.counting(room=needed.peak * 0.4) as count:
        tight = store.redo(stage).summary
    assert count.overflows > 0
    assert tight == pytest.approx(roomy, abs=1e-4)


def test_tf32_is_keyed_and_is_on_only_while_its_stage_computes(gpu, monkeypatch):
    def noted(*arguments, forward=Reader.forward):
        seen.add(torch.backends.cuda.matmul.fp32_precision == "tf32")
        return forward(*arguments)

    plain = support.scores(epochs=1)
    quick = plain.model_copy(update={"tf32": True})
    assert (quick.key != plain.key, quick.model.key) == (True, plain.model.key)
    monkeypatch.setattr(Reader, "forward", noted)
    for stage in (quick.model, quick, plain):
        seen = set()
        Store().run([stage])
        assert seen == {stage is quick}
