"""Inference in float32, on the fastest kernel that the device has."""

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
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


@contextmanager
def float32_inference(device: torch.device) -> Iterator[None]:
    """No gradients and no mixed precision, which is too coarse for a difference of logits."""
    onednn = (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )
    with (
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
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
