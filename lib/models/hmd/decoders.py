"""One or three decoders, each steered away from what the earlier ones attend to."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lib.models.hmd.batch import Seating
from lib.models.hmd.encoder import Encoding
from lib.models.hmd.switches import Switches, Variant

# r_1 = h_1,  r_2 = h_2 − λ_1 h_1,  r_3 = h_3 − λ_1 h_1 − λ_2 h_2,  with λ_1 = λ_2 = 0.5
PENALTY = ((1.0, 0.0, 0.0), (-0.5, 1.0, 0.0), (-0.5, -0.5, 1.0))


class State(NamedTuple):
    """Both LSTM layers' states and the last output o, each [K, B, H]."""

    h1: Tensor
    c1: Tensor
    h2: Tensor
    c2: Tensor
    o: Tensor

    def take(self, rows: Tensor | slice) -> "State":
        """The state of some rows."""
        return State(*(part[:, rows] for part in self))


@dataclass(frozen=True)
class Memory:
    """An `Encoding` as B rows see it."""

    P: Tensor
    """[A, W, H]"""
    keys: Tensor
    """[A, H, W]"""
    seating: Seating
    padding: Tensor
    """[B, 1, W]"""
    sentence: Tensor | None
    """[B, 1, W]"""
    Y: Tensor | None
    """[B, N, H]"""
    eta: Tensor | None
    """[B, 1, N]"""

    @classmethod
    def of(cls, encoding: Encoding, question: Tensor) -> "Memory":
        """For rows whose questions are `question` [B]."""
        e, article = encoding, encoding.article[question]
        return cls(
            e.P,
            e.keys,
            Seating.of(article),
            ~e.real[article, None],
            None if e.sentence is None else e.sentence[article, None],
            None if e.Y is None else e.Y.index_select(0, question),
            None if e.eta is None else e.eta.index_select(0, question)[:, None],
        )


def combine(
    alpha: Tensor, beta: Tensor, eta: Tensor | None, sentence: Tensor, variant: Variant
) -> Tensor:
    """The scores [B, K, W] whose softmax is ᾱ.

    They come from word scores α [B, K, W], sentence scores β [B, K, N] and η [B, 1, N], and each
    word's `sentence` [B, 1, W]. The slides multiply three distributions and renormalise, which is
    the softmax of a sum. The released code takes the softmax of the raw scores' product.
    """
    join = torch.add if variant == "slides" else torch.mul
    per_sentence = beta if eta is None else join(beta, eta)
    return join(alpha, per_sentence.gather(2, sentence.expand_as(alpha)))  # α_ij β_i η_i


class Cells(nn.Module):
    """K LSTM cells with separate weights, advanced by one batched product."""

    def __init__(self, count: int, inputs: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count, inputs + width, 4 * width))
        self.bias = nn.Parameter(torch.zeros(count, 1, 4 * width))

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """The next h and c [K, B, H], given x [K, B, inputs]."""
        gates = torch.baddbmm(_first(self.bias, h), torch.cat([x, h], -1), _first(self.weight, h))
        i, f, g, o = gates.float().chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


def _first(weights: Tensor, state: Tensor) -> Tensor:
    """The weights of the decoders in `state`. Unsliced ones keep autocast's cached copy."""
    return weights if len(weights) == len(state) else weights[: len(state)]


class Decoders(nn.Module):
    """K two-layer LSTMs with input feeding, advanced side by side."""

    penalty: Tensor

    def __init__(self, switches: Switches, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.count, self.variant = switches.decoders, switches.variant
        self.lower = Cells(self.count, inputs + width, width)
        self.upper = Cells(self.count, width, width)
        self.U = nn.Parameter(torch.zeros(self.count, width, width))
        self.V = nn.Parameter(torch.zeros_like(self.U)) if switches.hierarchical else None
        self.W_o = nn.Linear(2 * width, width, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.register_buffer("penalty", torch.tensor(PENALTY), persistent=False)

    def forward(self, y: Tensor, state: State, memory: Memory) -> tuple[State, Tensor]:
        """Read the embeddings y [B, inputs] of one token a row: the new state, and ᾱ [B, K, W]."""
        K = len(state.o)
        h1, c1 = self.lower(torch.cat([y.expand(K, -1, -1), state.o], -1), state.h1, state.c1)
        h, c2 = self.upper(self.dropout(h1), state.h2, state.c2)  # h_k = LSTM_k([y; o_k])
        r = (self.penalty[:K, :K, None, None] * h).sum(1)  # r_k = h_k − Σ_{j<k} λ_j h_j

        # α_ij = P_ijᵀ U_k r_k
        scores = memory.seating.matmul((r @ _first(self.U, r)).transpose(0, 1), memory.keys).float()
        if self.V is not None and memory.Y is not None and memory.sentence is not None:
            beta = (r @ _first(self.V, r)).transpose(0, 1) @ memory.Y.mT  # β_i = Y_iᵀ V_k r_k
            scores = combine(scores, beta.float(), memory.eta, memory.sentence, self.variant)
        attention = scores.masked_fill(memory.padding, -torch.inf).softmax(-1)

        c = memory.seating.matmul(attention, memory.P).transpose(0, 1)  # c = Σ ᾱ_ij P_ij
        o = self.dropout(self.W_o(torch.cat([c, h], -1)).float().tanh())  # tanh(W_o [c; h_k])
        return State(h1, c1, h, c2, o), attention
