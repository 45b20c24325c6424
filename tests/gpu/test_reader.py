"""The reader and its attribution methods on a GPU."""

import math

import numpy as np
import pytest
import torch

from lib import attribution, data
from lib.models.prompted import PromptedReader
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings

QUESTIONS = data.load("sample", "test")[::4]


def new(head="linear", outputs=1):
    return Reader.new(ReaderSettings(encoder="tiny", head=head, max_tokens=128), outputs)


@pytest.mark.parametrize("head", ["linear", "duma"])
def test_a_forward_pass_never_waits_and_its_operations_do_not_grow(gpu, head):
    reader, operations = new(head).cuda().train(), set()
    reader.budget = 10**6
    inputs = [one for q in QUESTIONS for one in reader.assembler.inputs(*reader.samples_of(q))]
    assert len({len(one.ids) for one in inputs}) > 1
    for copies in (1, 3):
        with gpu.counting() as counts:
            reader(inputs * copies)
        assert counts.waits == 0, counts.places
        operations.add(counts.operations)
    assert len(operations) == 1


@pytest.mark.parametrize("method", attribution.METHODS.values())
@pytest.mark.parametrize(("head", "outputs"), [("linear", 1), ("duma", 2)])
def test_attributions_are_the_cpus_even_under_mixed_precision(gpu, method, head, outputs):
    reader = new(head, outputs)
    expected = method(reader, QUESTIONS[:2])
    reader.cuda()
    with gpu.working(), torch.autocast("cuda", gpu.dtype):
        explanations = method(reader, QUESTIONS[:2])
    for ours, cpus in zip(explanations, expected, strict=True):
        np.testing.assert_allclose(ours.attributions, cpus.attributions, atol=1e-5)


@pytest.mark.parametrize("kind", ["tiny", "tiny-t5", "tiny-llama"])
def test_a_frozen_model_has_the_cpus_slopes_by_the_plain_kernel(gpu, kind):
    reader = new().requires_grad_(False) if kind == "tiny" else PromptedReader(kind)
    (expected,), fused = attribution.gradient(reader, QUESTIONS[:1]), set()

    def note(*_):
        if torch.is_grad_enabled():
            fused.add(torch.backends.cuda.mem_efficient_sdp_enabled())

    reader.cuda().model.register_forward_hook(note)
    (ours,) = attribution.gradient(reader, QUESTIONS[:1])
    np.testing.assert_allclose(ours.attributions, expected.attributions, atol=1e-4)
    assert fused == {False}


@pytest.mark.parametrize("method", attribution.METHODS.values())
def test_tf32_is_used_only_when_asked_for_and_only_meanwhile(gpu, method):
    reader, products, seen = new().cuda(), torch.backends.cuda.matmul, set()
    before = products.fp32_precision
    reader.model.register_forward_hook(lambda *_: seen.add((reader.tf32, products.fp32_precision)))
    for reader.tf32 in (False, True):
        method(reader, QUESTIONS[:1])
    assert seen == {(False, "ieee"), (True, "tf32")}
    assert products.fp32_precision == before


@pytest.mark.parametrize("method", attribution.METHODS.values())
def test_a_full_gpu_halves_the_budget(gpu, method):
    reader = new().cuda()
    reader.budget = 4096
    with gpu.counting(room=math.inf) as roomy:
        expected = method(reader, QUESTIONS)
    with gpu.counting(room=0.7 * roomy.peak):
        explanations = method(reader, QUESTIONS)
    assert reader.budget < 4096
    for ours, first in zip(explanations, expected, strict=True):
        np.testing.assert_allclose(ours.attributions, first.attributions, atol=1e-5)
