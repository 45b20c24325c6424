"""DUMA (Zhu, Zhao and Li 2020): passage and query attend to each other, above any encoder."""

from typing import Any

import torch
from torch import Tensor, nn


class Duma(nn.Module):
    """Dual multi-head co-attention, with one set of weights for both directions and all layers."""

    def __init__(self, config: Any, layers: int, outputs: int) -> None:
        super().__init__()
        d = config.hidden_size
        self.heads, self.layers = config.num_attention_heads, layers
        self.query, self.key, self.value = nn.Linear(d, d), nn.Linear(d, d), nn.Linear(d, d)
        self.attention_dropout = nn.Dropout(getattr(config, "attention_probs_dropout_prob", 0.0))
        self.dropout = nn.Dropout(getattr(config, "hidden_dropout_prob", 0.0))
        self.classifier = nn.Linear(2 * d, outputs)

    def forward(
        self, states: Tensor, passage: Tensor, query: Tensor, key_bias: Tensor | None = None
    ) -> Tensor:
        """States [batch, tokens, d] and two masks [batch, tokens] give logits [batch, outputs].

        `key_bias` [batch, tokens] is the log of each token's weight, as a key and in the means.
        """
        # A passage token sees the query's tokens and the reverse, so one pass is both directions:
        # P' = MHA(P, Q) and Q' = MHA(Q, P).
        sees = torch.where(passage[:, :, None], query[:, None, :], passage[:, None, :])
        for _ in range(self.layers):
            q, k, v = (
                project(states).unflatten(-1, (self.heads, -1)).transpose(1, 2)
                for project in (self.query, self.key, self.value)
            )
            scores = q @ k.mT / q.shape[-1] ** 0.5  # [batch, heads, tokens, tokens]
            if key_bias is not None:
                scores = scores + key_bias[:, None, None, :]
            scores = scores.masked_fill(~sees[:, None], torch.finfo(scores.dtype).min)
            states = (self.attention_dropout(scores.softmax(-1)) @ v).transpose(1, 2).flatten(2)
        weights = passage if key_bias is None else passage * key_bias.exp()
        means = [
            (states * w[..., None]).sum(1) / (w.sum(1, keepdim=True) + ~w.any(1, keepdim=True))
            for w in (weights, query)
        ]
        both = passage.any(1, keepdim=True) & query.any(1, keepdim=True)
        return self.classifier(self.dropout(torch.cat(means, dim=1) * both))
