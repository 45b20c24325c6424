"""oneDNN gives the default kernels' outputs and gradients."""

import pytest
import torch
from torch import nn

from lib.models import kernels

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr(kernels, "_slow_by_default", lambda device: True)


@pytest.fixture
def products(monkeypatch):
    calls, real = [], kernels._product
    monkeypatch.setattr(kernels, "_product", lambda *given: calls.append(1) or real(*given))
    return calls


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(96, 160), nn.ReLU(inplace=True), nn.Linear(160, 80, bias=False))


def gradients(model, x):
    model.zero_grad()
    x = x.clone().requires_grad_()
    y = model(x.transpose(0, 1))  # a view that is not contiguous
    (y.square().mean() + model(x).sum() / 1000).backward()  # a sum's gradient has no strides
    return [y.detach(), x.grad, *(p.grad for p in model.parameters())]


@pytest.mark.parametrize("frozen", [None, "0.weight", "0.bias"])
def test_outputs_and_gradients_are_those_of_the_default_kernels(products, frozen):
    model = network()
    x = torch.randn(5, 90, 96)
    if frozen:
        model.get_parameter(frozen).requires_grad_(False)
    expected = gradients(model, x)
    with kernels.float32_training(model, CPU):
        found = gradients(model, x)
    assert len(products) == (10 if frozen == "0.weight" else 12)
    torch.testing.assert_close(found, expected)


def test_small_products_and_the_trained_model_use_the_default_kernels(products):
    model = network()
    with kernels.float32_training(model, CPU):
        gradients(model, torch.randn(2, 3, 96))
    gradients(model, torch.randn(5, 90, 96))
    assert not products


def test_inference_gives_the_default_kernels_outputs_and_leaves_gradients_to_them(
    products, monkeypatch
):
    monkeypatch.setattr(kernels, "_has_onednn", lambda device: True)
    model, x = network(), torch.randn(5, 9, 96)
    expected = gradients(model, x)
    with kernels.float32_inference(CPU):
        torch.testing.assert_close(model(x.transpose(0, 1)), expected[0])
        with torch.enable_grad():
            torch.testing.assert_close(gradients(model, x), expected)
    assert len(products) == 2
