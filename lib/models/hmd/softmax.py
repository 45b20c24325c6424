"""The vocabulary projection and its loss as one operation, since they are most of a step's cost."""

from typing import Any

import torch
from torch import Tensor, nn

TOKENS_AT_A_TIME = 128  # few enough for their probabilities to stay in a CPU's cache


def surprisal(o: Tensor, projection: nn.Linear, gold: Tensor) -> Tensor:
    """−log p[gold] [T] for outputs o [T, H], where p = softmax(W_v o + b_v)."""
    device = o.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else o.dtype
    if dtype != torch.bfloat16:
        return nn.functional.cross_entropy(projection(o), gold, reduction="none")
    return Surprisal.apply(
        o.to(dtype), projection.weight.to(dtype), projection.bias.to(dtype), gold
    )


class Surprisal(torch.autograd.Function):
    """Makes one [T, V] table in 16 bits, where `cross_entropy` under autocast makes four in 32."""

    @staticmethod
    def forward(context: Any, o: Tensor, W: Tensor, b: Tensor, gold: Tensor) -> Tensor:
        p = o.new_empty(len(o), len(W))
        for part, into in zip(o.split(TOKENS_AT_A_TIME), p.split(TOKENS_AT_A_TIME), strict=True):
            torch.softmax(torch.addmm(b, part, W.T), -1, out=into)
        p_gold = p.gather(1, gold[:, None])
        error = p.scatter_(1, gold[:, None], p_gold - 1)  # the gradient of the logits
        context.save_for_backward(o, W, error)
        return -p_gold[:, 0].float().clamp(min=torch.finfo(torch.float32).tiny).log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        o, W, error = context.saved_tensors
        g = gradient[:, None].to(o.dtype)
        both = torch.cat([g * o, g], 1).T @ error
        return g * (error @ W), both[:-1].T, both[-1], None
