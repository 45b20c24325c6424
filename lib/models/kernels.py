"""The precision of a pass, and the fastest kernel that the device has for it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from lib.devices import low_precision

LARGE_PRODUCT = 2**22  # multiplications: a rough guess at where oneDNN's set-up starts to pay


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer in oneDNN, with no gradient.

    It calls the operator that torch's compiler uses. The public one copies each factor first.
    """
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _OneDnnLinear(TorchFunctionMode):
    """Sends linear layers to oneDNN. Torch's default, MKL, leaves AVX-512 unused on AMD."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and not torch.is_grad_enabled():
            x = args[0]
            if x.dtype == torch.float32 and x.numel() and not x.is_mkldnn:
                return _product(*args)
        return func(*args, **(kwargs or {}))


class _OneDnnProducts(torch.autograd.Function):
    """A linear layer on rows, whose backward pass is in oneDNN too."""

    @staticmethod
    def forward(saved: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        saved.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), wanted = saved.saved_tensors, saved.needs_input_grad
        return (
            _product(gradient, weight.T) if wanted[0] else None,
            _product(gradient.T, rows.T) if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


def _trained_linear(layer: nn.Linear, x: Tensor) -> Tensor:
    large = x.numel() * layer.out_features >= LARGE_PRODUCT
    if not (large and torch.is_grad_enabled() and x.dtype == torch.float32):
        return nn.Linear.forward(layer, x)
    rows = _OneDnnProducts.apply(x.reshape(-1, layer.in_features), layer.weight, layer.bias)
    return rows.view(*x.shape[:-1], -1)


def _has_onednn(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
    )


def _slow_by_default(device: torch.device) -> bool:
    return _has_onednn(device) and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


@contextmanager
def float32_training(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Train the model's linear layers in oneDNN, on the CPUs whose AVX-512 MKL leaves unused."""
    with ExitStack() as undo:
        for layer in model.modules() if _slow_by_default(device) else ():
            if type(layer) is nn.Linear and "forward" not in vars(layer):
                vars(layer)["forward"] = partial(_trained_linear, layer)
                undo.callback(delattr, layer, "forward")
        yield


@contextmanager
def float32(device: torch.device, tf32: bool = False) -> Iterator[None]:
    """No mixed precision, which is too coarse for a difference of logits.

    With `tf32`, a recent CUDA device rounds the factors of a matrix product to 10 bits.
    """
    products = torch.backends.cuda.matmul
    before = products.fp32_precision
    if device.type == "cuda":
        products.fp32_precision = "tf32" if tf32 else "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        products.fp32_precision = before


@contextmanager
def float32_slopes(device: torch.device, tf32: bool = False) -> Iterator[None]:
    """`float32` with gradients for a bias on the attention.

    That takes the plain kernel: CUDA's fused one fails where only the bias has a gradient.
    """
    with torch.enable_grad(), float32(device, tf32), sdpa_kernel(SDPBackend.MATH):
        yield


@contextmanager
def float32_inference(device: torch.device, tf32: bool = False) -> Iterator[None]:
    """`float32` without gradients."""
    with (
        torch.no_grad(),
        float32(device, tf32),
        _OneDnnLinear() if _has_onednn(device) else nullcontext(),
    ):
        yield


@contextmanager
def inference(device: torch.device, mixed_precision: bool) -> Iterator[None]:
    """No gradients, and 16 bits if they are wanted and the device has them natively."""
    if dtype := mixed_precision and low_precision(device):
        with torch.no_grad(), torch.autocast(device.type, dtype):
            yield
    else:
        with float32_inference(device):
            yield


def round_products(model: Any) -> None:
    """Have a Transformers model's linear layers multiply in bfloat16, if its device does natively.

    All between the layers stays in float32, and so does a language model's output layer, whose
    logits autocast would round. A classifier's head is rounded like any other layer.
    """
    if low_precision(model.device) != torch.bfloat16:
        return
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and layer is not model.get_output_embeddings():
            layer.bfloat16()
            layer.register_forward_pre_hook(lambda _, given: given[0].bfloat16())
            layer.register_forward_hook(lambda _, given, result: result.float())
