"""The device refuses what CUDA refuses, and the simulated one counts what it says it does."""

import math

import pytest
import torch
from torch import nn


def test_devices_cannot_be_mixed(gpu):
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    assert (there * here.sum())[torch.tensor([0])].device == gpu.device
    with pytest.raises(RuntimeError, match="same device"):
        there + here
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    with pytest.raises(RuntimeError, match="lengths"):
        nn.utils.rnn.pack_padded_sequence(there[None, :, None].mT, there.long())


def test_autocast_follows_cudas_rules(each_gpu):
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", each_gpu.dtype):
        assert (x @ x).dtype == each_gpu.dtype
        assert (x @ x).softmax(0).dtype == torch.float32  # on a CPU it would stay in 16 bits
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    assert native == (each_gpu.dtype == torch.bfloat16)


def test_an_lstm_has_the_cpus_gradient_and_none_in_eval_mode(gpu):
    lstm, x = nn.LSTM(3, 4, bidirectional=True), torch.randn(5, 2, 3)
    [expected] = torch.autograd.grad(lstm(x)[0].sum(), lstm.weight_hh_l0)
    lstm.cuda()(x.cuda())[0].sum().backward()
    torch.testing.assert_close(lstm.weight_hh_l0.grad.cpu(), expected, atol=0.01, rtol=0.01)
    with pytest.raises(RuntimeError, match="training mode"):
        lstm.eval()(x.cuda())[0].sum().backward()


def test_an_lstm_call_counts_the_same_for_any_length(gpu):
    lstm, operations = nn.LSTM(3, 4).cuda(), set()
    for length in (2, 20):
        x = torch.ones(length, 2, 3, device="cuda")
        with gpu.counting() as counts:
            torch.autograd.grad(lstm(x)[0].sum(), lstm.weight_hh_l0)
        assert (counts.lstm_calls, counts.waits, counts.host_products) == (1, 0, 0)
        operations.add(counts.operations)
    assert len(operations) == 1


@pytest.mark.parametrize(
    ("code", "waits"),
    [
        ("x.sum().item()", 1),
        ("x.tolist()", 1),
        ("bool(x.any())", 1),
        ("x[x > 0]", 1),
        ("x[[0, 1]]", 1),
        ("x.unique()", 1),
        ("x.repeat_interleave(x)", 1),
        ("torch.tensor([1], device='cuda')", 1),
        ("x.copy_(torch.arange(3))", 1),
        ("torch.arange(3).to('cuda', non_blocking=True)", 0),
        ("x.repeat_interleave(x, output_size=3)", 0),
        ("x[x].where(x > 0, 1)", 0),
    ],
)
def test_waits_are_counted(gpu, code, waits):
    x = torch.arange(3, device="cuda")
    with gpu.counting() as counts:
        eval(code, {"x": x, "torch": torch})
    assert counts.waits == waits


def test_memory_is_reported_freed_and_runs_out(gpu):
    gpu.report_memory(24)
    assert torch.cuda.get_device_properties(0).total_memory == 24 * 2**30
    with gpu.counting(room=math.inf) as counts:
        for _ in range(3):
            torch.ones(1000, device="cuda")[1:]
    assert (counts.peak, counts.used) == (4000, 0)
    with gpu.counting(room=5000), pytest.raises(torch.OutOfMemoryError):
        torch.ones(1000, device="cuda") + 1


def test_work_on_the_cpu_is_noticed(gpu):
    with pytest.raises(AssertionError, match="idle"), gpu.working():
        torch.ones(2, 2) @ torch.ones(2, 2)
