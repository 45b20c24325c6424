"""Running a causal model on many sequences, so that it reads what they start with only once.

In sorted order, sequences that share a long prefix stand together. Each one takes the attention
keys and values of that prefix from the one before it, and only its rest is read. The rests of
several sequences are laid end to end in one pass, with no padding. That is exact if tokens meet
nowhere but in attention, which is done for each sequence on its own.
"""

import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

from lib.devices import send
from lib.models.inputs import Ids

HIDDEN = torch.finfo(torch.float32).min  # the attention score of a token that can't be seen
_attention: ContextVar["_Attention"] = ContextVar("attention")


class Branch(NamedTuple):
    """A sequence, and how many of its first tokens it takes from the one before it."""

    ids: Ids
    shared: int

    @property
    def rest(self) -> Ids:
        """The tokens to be read. There is always one."""
        return self.ids[self.shared :]


def passes(sequences: Sequence[Ids], budget: int) -> list[list[Branch]]:
    """The distinct sequences, in groups that are one sequence or have at most `budget` to read."""
    groups: list[list[Branch]] = []
    last: Ids = ()
    for ids in sorted(set(sequences)):
        pairs = zip(last, ids[:-1], strict=False)
        branch = Branch(ids, len([*takewhile(lambda pair: pair[0] == pair[1], pairs)]))
        if not groups or sum(len(one.rest) for one in [*groups[-1], branch]) > budget:
            groups.append([])
        groups[-1].append(branch)
        last = ids
    return groups


def next_tokens(model: Any, groups: list[list[Branch]]) -> Iterator[Tensor]:
    """For each of `passes`, the logits [sequences, vocabulary] after its sequences' last tokens."""
    usual, device = model.config._attn_implementation, model.device
    earlier: list[tuple[Tensor, Tensor]] = []
    for group in groups:
        ids = [token for one in group for token in one.rest]
        positions = [n for one in group for n in range(one.shared, len(one.ids))]
        ends = [end - 1 for end in accumulate(len(one.rest) for one in group)]
        attention = _Attention(group, earlier, usual, device)
        model.config._attn_implementation, before = "branches", _attention.set(attention)
        try:
            logits = model(
                send([ids], device),
                position_ids=send([positions], device),
                logits_to_keep=send(ends, device),
                use_cache=False,
            ).logits[0]
        finally:
            model.config._attn_implementation = usual
            _attention.reset(before)
        earlier = attention.kept
        yield logits


def exact(model: Any) -> bool:
    """Whether this gives the model's own logits. A few models add to their attention's mask."""
    sequences = [(3, 4, 5, 6, 7), (3, 4, 6, 7, 8), (3, 5, 6, 7, 9)]
    own = model(send(sequences, model.device), use_cache=False).logits[:, -1]
    ours = torch.cat([*next_tokens(model, passes(sequences, 8))])
    rounding = max(1e-3, *(4 * torch.finfo(one.dtype).eps for one in model.parameters()))
    return bool((ours - own).abs().max() <= rounding * own.abs().max())


class _Attention:
    """One pass's attention, which the model's layers call in turn."""

    def __init__(
        self,
        group: list[Branch],
        earlier: list[tuple[Tensor, Tensor]],
        usual: str,
        device: torch.device,
    ) -> None:
        self.group, self.earlier, self.usual = group, earlier, usual
        self.kept: list[tuple[Tensor, Tensor]] = []  # each layer's, of the group's last sequence
        self.masks = cache(lambda window: [_mask(one, window, device) for one in group])

    def __call__(
        self,
        layer: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Any,
        **more: Any,
    ) -> tuple[Tensor, None]:
        eager = getattr(sys.modules[type(layer).__module__], "eager_attention_forward", None)
        attend: Any = transformers.AttentionInterface().get(self.usual, eager)
        keys, values = self.earlier.pop(0) if self.earlier else (key, value)
        sizes, outputs = [len(one.rest) for one in self.group], []
        parts = [whole.split(sizes, dim=2) for whole in (query, key, value)]
        masks = self.masks(attention_mask if isinstance(attention_mask, int) else None)
        for branch, mask, q, k, v in zip(self.group, masks, *parts, strict=True):
            keys = torch.cat([keys[:, :, : branch.shared], k], dim=2)
            values = torch.cat([values[:, :, : branch.shared], v], dim=2)
            outputs.append(attend(layer, q, keys, values, mask, **more)[0])
        self.kept.append((keys, values))
        return torch.cat(outputs, dim=1), None


def _mask(branch: Branch, window: int | None, device: torch.device) -> Tensor:
    """What is added to the attention scores [1, 1, rest, tokens]."""
    positions = torch.arange(len(branch.ids), device=device)
    back = positions[branch.shared :, None] - positions
    return torch.where((back >= 0) & (back < (window or len(positions))), 0.0, HIDDEN)[None, None]


transformers.AttentionInterface.register("branches", lambda *a, **k: _attention.get()(*a, **k))
# In place of a mask, a layer is handed the width of its sliding window, if it has one.
transformers.AttentionMaskInterface.register("branches", lambda local_size=None, **_: local_size)
