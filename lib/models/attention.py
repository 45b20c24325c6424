"""Transformers' fused attention, registered again with a bias on the keys and without a wait."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

BIASED = "biased"  # for `set_attn_implementation`
_fused, _mask = AttentionInterface()["sdpa"], AttentionMaskInterface()["sdpa"]


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    key_bias: Tensor | None = None,
    **more: Any,
) -> Any:
    """`key_bias` [batch, tokens], an argument of the model, is added to each key's scores."""
    if key_bias is not None:
        bias = key_bias[:, None, None, :].expand(-1, -1, query.shape[2], -1)
        hidden = torch.finfo(bias.dtype).min
        attention_mask = bias if attention_mask is None else bias.where(attention_mask, hidden)
    return _fused(module, query, key, value, attention_mask, **more)


def _make_mask(**given: Any) -> Tensor | None:
    """The stock function waits for the device to say whether a mask hides anything at all."""
    if given.get("attention_mask") is not None:
        given["allow_is_bidirectional_skip"] = False
    return _mask(**given)


AttentionInterface.register(BIASED, _attend)
AttentionMaskInterface.register(BIASED, _make_mask)
