"""A bidirectional LSTM over texts laid end to end."""

from typing import Any

import torch
from torch import Tensor, nn

TEXTS_PER_GROUP = 48


class LSTM(nn.LSTM):
    """Stays in float32 on a GPU, where autocast may run cuDNN's LSTM in unscaled float16."""

    def forward(self, x: Any) -> Any:  # type: ignore[override]
        """As `nn.LSTM`, for a tensor or a packed sequence."""
        if not x.is_cuda:
            return super().forward(x)
        with torch.autocast("cuda", enabled=False):
            return super().forward(x.float())


class BiLSTM(nn.Module):
    """Gives what `nn.LSTM(bidirectional=True)` gives on packed sequences, but faster.

    On a CPU only padded input gets the fused kernel. So each direction is an LSTM of its own that
    reads texts of similar length with the padding last, where it can affect nothing.
    """

    def __init__(self, inputs: int, width: int, layers: int, dropout: float = 0.0) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (layers - 1)
        self.rightward = nn.ModuleList(LSTM(size, width // 2) for size in sizes)
        self.leftward = nn.ModuleList(LSTM(size, width // 2) for size in sizes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """For x [tokens, inputs]: top states [tokens, H] and final states [layers, texts, H]."""
        last = lengths.cumsum(0) - 1
        first = last - lengths + 1
        routes = _Route(first, +1, lengths), _Route(last, -1, lengths)
        finals = []
        for layer, lstms in enumerate(zip(self.rightward, self.leftward, strict=True)):
            x = self.dropout(x) if layer else x
            right, left = (route.read(lstm, x) for route, lstm in zip(routes, lstms, strict=True))
            finals.append(torch.cat([right[last], left[first]], -1))
            x = torch.cat([right, left], -1)
        return x, torch.stack(finals)


class _Route:
    """The order in which one direction visits the tokens, in groups of [longest, texts]."""

    def __init__(self, starts: Tensor, direction: int, lengths: Tensor) -> None:
        tokens, real = [], []
        for group in lengths.argsort(descending=True, stable=True).split(TEXTS_PER_GROUP):
            steps = torch.arange(int(lengths[group[0]]), device=lengths.device)[:, None]
            real.append(steps < lengths[group])
            tokens.append(((starts[group] + direction * steps) * real[-1]).flatten())
        self.shapes = [mask.shape for mask in real]
        self.tokens = torch.cat(tokens)
        visits = torch.cat([mask.flatten() for mask in real]).nonzero()[:, 0]
        self.visit = torch.empty_like(visits).index_copy_(0, self.tokens[visits], visits)

    def read(self, lstm: nn.Module, x: Tensor) -> Tensor:
        groups = x.index_select(0, self.tokens).split([shape.numel() for shape in self.shapes])
        states = [
            lstm(group.unflatten(0, shape))[0].flatten(0, 1)
            for group, shape in zip(groups, self.shapes, strict=True)
        ]
        return torch.cat(states).index_select(0, self.visit)
