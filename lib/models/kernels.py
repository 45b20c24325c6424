"""The precision of inference, and the fastest kernel that the device has for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lib.devices import low_precision


class _OneDnnLinear(TorchFunctionMode):
    """Sends linear layers to oneDNN. Torch's default, MKL, leaves AVX-512 unused on AMD."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3:
            x, weight, bias = args
            if x.dtype == torch.float32 and x.numel() and not x.is_mkldnn:
                return func(x.to_mkldnn(), weight, bias).to_dense()
        return func(*args, **(kwargs or {}))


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
def float32_inference(device: torch.device, tf32: bool = False) -> Iterator[None]:
    """`float32` without gradients."""
    onednn = (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
    )
    with (
        torch.no_grad(),
        float32(device, tf32),
        _OneDnnLinear() if onednn else nullcontext(),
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
