"""Every trick that makes HMD-Net quick. Each is tested equal to the plain form that it names.

A CPU wants small pieces of work with little padding. A GPU wants few operations.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, glu, one_hot
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from lib.devices import send
from lib.models.hmd.batch import Encoding

TEXTS_PER_GROUP = 48
ROW_BLOCK = 8  # finished rows leave in blocks, because a CPU compiles a kernel for each new shape
TOKENS_AT_A_TIME = 128  # few enough for their probabilities to stay in a CPU's cache


def on_gpu(x: Tensor) -> bool:
    """Whether starting an operation on x costs more than a little wasted arithmetic."""
    return x.device.type != "cpu"


def _product_type(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


# Reading texts that lie end to end


class LSTM(nn.LSTM):
    """Stays in float32 on a GPU, where autocast may run cuDNN's LSTM in unscaled float16."""

    def forward(self, x: Any) -> Any:  # type: ignore[override]
        """As `nn.LSTM`, for a tensor or a packed sequence."""
        if not x.is_cuda:
            return super().forward(x)
        with torch.autocast("cuda", enabled=False):
            return super().forward(x.float())


def packed(x: Tensor, lengths: Tensor) -> PackedSequence:
    """`pack_sequence` of the texts in x [tokens, inputs], without a wait for the device."""
    tokens = lengths.cumsum(0) - lengths + torch.arange(int(lengths.max()))[:, None]
    order = pack_padded_sequence(tokens, lengths, enforce_sorted=False)
    visits, *texts = (send(index, x.device) for index in (order.data, *order[2:]))
    return PackedSequence(x.index_select(0, visits), order.batch_sizes, *texts)


class BiLSTM(nn.Module):
    """Gives what `nn.LSTM(bidirectional=True)` gives on packed sequences, but faster.

    On a CPU only padded input gets the fused kernel. So each direction is an LSTM of its own that
    reads texts of similar length with the padding last, where it can affect nothing. A GPU
    reads all the texts at once, packed.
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
        routes = _Route(x, first, +1, lengths), _Route(x, last, -1, lengths)
        first, last, finals = send(first, x.device), send(last, x.device), []
        for layer, lstms in enumerate(zip(self.rightward, self.leftward, strict=True)):
            x = self.dropout(x) if layer else x
            right, left = (route.read(lstm, x) for route, lstm in zip(routes, lstms, strict=True))
            finals.append(torch.cat([right[last], left[first]], -1))
            x = torch.cat([right, left], -1)
        return x.to(_product_type(x)) if on_gpu(x) else x, torch.stack(finals)


class _Route:
    """The order in which one direction visits the tokens, in groups of [longest, texts]."""

    def __init__(self, x: Tensor, starts: Tensor, direction: int, lengths: Tensor) -> None:
        parts, self.real = [], []
        size = len(lengths) if on_gpu(x) else TEXTS_PER_GROUP
        for group in lengths.argsort(descending=True, stable=True).split(size):
            steps = torch.arange(int(lengths[group[0]]))[:, None]
            self.real.append(steps < lengths[group])
            parts.append(((starts[group] + direction * steps) * self.real[-1]).flatten())
        tokens, real = torch.cat(parts), torch.cat([mask.flatten() for mask in self.real])
        if on_gpu(x):
            tokens, real = tokens[real], real[real]
        visits = real.nonzero()[:, 0]
        visit = torch.empty_like(visits).index_copy_(0, tokens[visits], visits)
        self.tokens, self.visit = send(tokens, x.device), send(visit, x.device)

    def read(self, lstm: nn.Module, x: Tensor) -> Tensor:
        x = x.index_select(0, self.tokens)
        if on_gpu(x):
            return lstm(PackedSequence(x, self.real[0].sum(1)))[0].data.index_select(0, self.visit)
        groups = zip(x.split([mask.numel() for mask in self.real]), self.real, strict=True)
        states = [lstm(group.unflatten(0, mask.shape))[0].flatten(0, 1) for group, mask in groups]
        return torch.cat(states).index_select(0, self.visit)


def each(function: Callable[[Tensor], Any], texts: list[Tensor]) -> Iterator[Any]:
    """`map`, for a function that treats each token of [B, tokens, H] alone. One call on a GPU."""
    if not on_gpu(texts[0]):
        return map(function, texts)
    lengths = [text.shape[1] for text in texts]
    return zip(*(part.split(lengths, 1) for part in function(torch.cat(texts, 1))), strict=True)


# One copy of an article for all its rows


@dataclass(frozen=True)
class Seating:
    """Seats rows by article, so that each is multiplied with its article without a copy of it."""

    seat: Tensor
    """[B] Row b sits at its article's index × `width`, plus its place among that article's rows."""
    width: int

    @classmethod
    def of(cls, article: Tensor, device: torch.device | None = None) -> "Seating":
        """For rows whose articles are `article` [B]."""
        place = one_hot(article).cumsum(0).gather(1, article[:, None])[:, 0] - 1
        width = int(place.max()) + 1
        return cls(send(article * width + place, device or article.device), width)

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """`rows` [B, n, i] times their articles' `matrices` [A, i, j]: [B, n, j]."""
        seats = len(matrices) * self.width
        table = matrices.new_zeros(seats, *rows.shape[1:])
        table.index_copy_(0, self.seat, rows.to(table.dtype))
        product = torch.bmm(table.view(len(matrices), -1, rows.shape[2]), matrices)
        return product.view(seats, rows.shape[1], -1).index_select(0, self.seat)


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
        e, device, host = encoding, encoding.P.device, encoding.article[question]
        article, question = send(host, device), send(question, device)
        return cls(
            e.P,
            e.keys,
            Seating.of(host, device),
            ~e.real[article, None],
            None if e.sentence is None else e.sentence[article, None],
            None if e.Y is None else e.Y.index_select(0, question),
            None if e.eta is None else e.eta.index_select(0, question)[:, None],
        )


# All the decoders at once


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


class Cells(nn.Module):
    """K of `nn.LSTMCell` with separate weights, advanced by one batched product."""

    def __init__(self, count: int, inputs: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count, inputs + width, 4 * width))
        self.bias = nn.Parameter(torch.zeros(count, 1, 4 * width))

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """The next h and c [K, B, H], given x [K, B, inputs]."""
        K = len(h)
        gates = torch.baddbmm(first(self.bias, K), torch.cat([x, h], -1), first(self.weight, K))
        i, f, g, o = gates.float().chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


def first(weights: Tensor, count: int) -> Tensor:
    """`weights[:count]`. Unsliced ones keep autocast's cached copy."""
    return weights if len(weights) == count else weights[:count]


def unroll(
    decoders: Any, inputs: Tensor, real: Tensor, state: State, encoding: Encoding, question: Tensor
) -> tuple[Tensor, Tensor]:
    """Step the decoders through `inputs` [T, B, E]: h and o [K, tokens, H] where `real` [T, B].

    The rows come longest first, so those that have ended can be left behind.
    """
    live, B = real.sum(1).tolist(), len(question)
    block = math.ceil(B / 4) if on_gpu(inputs) else ROW_BLOCK
    rows = [min(count + -count % block, B) for count in live]
    if on_gpu(inputs):
        dtype, kept = _product_type(inputs), torch.arange(B) < torch.tensor(rows)[:, None]
        y = inputs.flatten(0, 1).index_select(
            0, send(kept.flatten().nonzero()[:, 0], inputs.device)
        )
        with torch.autocast(inputs.device.type, enabled=False):
            h, o = _unroll_in_few_operations(decoders, y.to(dtype), rows, state, encoding, question)
        tokens = send(real[kept].nonzero()[:, 0], inputs.device)
        return h.index_select(1, tokens).float(), o.index_select(1, tokens).float()
    memory, states = Memory.of(encoding, question), []
    for y, count, size in zip(inputs, live, rows, strict=True):
        if size < state.o.shape[1]:
            state, memory = state.take(slice(size)), Memory.of(encoding, question[:size])
        state, _ = decoders(y[:size], state, memory)
        states.append((state.h2[:, :count], state.o[:, :count]))
    h, o = (torch.cat(part, 1) for part in zip(*states, strict=True))
    return h, o


def _unroll_in_few_operations(
    d: Any, y: Tensor, rows: list[int], state: State, e: Encoding, question: Tensor
) -> tuple[Tensor, Tensor]:
    """`Decoders.forward` for each step's `rows` of y [tokens, E], all in y's type.

    Whatever doesn't depend on the step before is done once, outside the loop.
    """
    (K, _, H), E, low = state.o.shape, y.shape[1], y.dtype
    W = d.lower.weight.to(low)
    lower = _Reused(W[:, E:], rows, d.lower.bias.to(low).baddbmm(y.expand(K, -1, -1), W[:, :E]))
    upper = _Reused(d.upper.weight.to(low), rows, d.upper.bias.to(low))
    UV = _Reused((d.U if d.V is None else torch.cat([d.U, d.V], -1)).to(low), rows)
    W_o, penalty = (
        _Reused(d.W_o.weight.to(low).T.expand(K, -1, -1), rows),
        d.penalty[:K, :K].to(low),
    )

    # Rows are seated by question, and each word has its sentence's Y and η.
    article, seating = send(e.article, y.device), Seating.of(question, y.device)
    P, seats = e.P.to(low).index_select(0, article), [seating.width * K] * len(rows)
    mask, keys, eta = torch.where(e.real[article, None], 0.0, -torch.inf), [P], None
    if e.Y is not None and e.sentence is not None:
        sentence = e.sentence[article]
        member = sentence[..., None] == torch.arange(e.Y.shape[1], device=y.device)
        keys.append(member.to(low) @ e.Y.to(low))
        eta = None if e.eta is None else e.eta.gather(1, sentence)[:, None]
    if summed := d.variant == "slides" or len(keys) == 1:  # α + β + η is a single product
        prior = mask if eta is None else (mask + eta).log_softmax(-1)  # small, so it fits 16 bits
        scorers = [_Reused(torch.cat(keys, -1).mT, seats, prior.to(low))]
    else:
        scorers = [_Reused(part.mT, seats) for part in keys]
    context, empty = _Reused(P, seats), y.new_zeros(len(P) * seating.width, K, len(keys) * H)

    state, states = State(*(part.to(low) for part in state)), []
    for size in rows:
        h1, c1, h, c2, o = state.take(slice(size)) if size < state.o.shape[1] else state
        h1, c1 = _cell(lower(torch.cat([o, h1], -1)), c1)
        h, c2 = _cell(upper(torch.cat([d.dropout(h1), h], -1)), c2)
        r, seat = (penalty @ h.flatten(1)).view_as(h), seating.seat[:size]
        query = empty.index_copy(0, seat, UV(r).transpose(0, 1)).view(len(P), seats[0], -1)
        if summed:
            scores = scorers[0](query)
        else:
            alpha, beta = (f(x).float() for f, x in zip(scorers, query.chunk(2, -1), strict=True))
            scores = mask + alpha * (beta if eta is None else beta * eta)
        c = context(scores.softmax(-1).to(low)).view(-1, K, H).index_select(0, seat).transpose(0, 1)
        state = State(h1, c1, h, c2, d.dropout(W_o(torch.cat([c, h], -1)).tanh()))
        states.append(state)
    return torch.cat([s.h2 for s in states], 1), torch.cat([s.o for s in states], 1)


def _cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The end of `Cells.forward`. `glu` of [a; b] is a ⊙ σ(b), in one operation."""
    i, f, g, o = gates.chunk(4, -1)
    c = glu(torch.stack([c, g.tanh(), f, i]), 0).sum(0)
    return glu(torch.cat([c.tanh(), o], -1)), c


class _Reused:
    """x W + b for each step's x [n, `rows[step]`, i]. W's gradient is one product for all steps."""

    def __init__(self, W: Tensor, rows: list[int], b: Tensor | None = None) -> None:
        self.W, self.inputs = W.detach(), list[Tensor]()
        b = (W.new_zeros(()) if b is None else b).expand(len(W), sum(rows), W.shape[2])
        self.biases = iter(_WeightGradient.apply(b, W, self.inputs).split(rows, 1))

    def __call__(self, x: Tensor) -> Tensor:
        self.inputs.append(x.detach())
        return torch.baddbmm(next(self.biases), x, self.W)


class _WeightGradient(torch.autograd.Function):
    """Passes b on. Its gradient is that of every step's result, which is all that W's needs."""

    @staticmethod
    def forward(context: Any, b: Tensor, W: Tensor, inputs: list[Tensor]) -> Tensor:
        context.inputs = inputs
        return b

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, torch.bmm(torch.cat(context.inputs, 1).mT, gradient), None


# The vocabulary projection and its loss, which are most of a step's arithmetic


def surprisal(o: Tensor, projection: nn.Linear, gold: Tensor) -> Tensor:
    """−log p[gold] [T] for outputs o [T, H], where p = softmax(W_v o + b_v)."""
    if (dtype := _product_type(o)) != torch.bfloat16:
        return cross_entropy(projection(o), gold, reduction="none")
    return _Surprisal.apply(
        o.to(dtype), projection.weight.to(dtype), projection.bias.to(dtype), gold
    )


class _Surprisal(torch.autograd.Function):
    """Makes one [T, V] table in 16 bits, where `cross_entropy` under autocast makes four in 32."""

    @staticmethod
    def forward(context: Any, o: Tensor, W: Tensor, b: Tensor, gold: Tensor) -> Tensor:
        p = o.new_empty(len(o), len(W))
        size = len(o) if on_gpu(o) else TOKENS_AT_A_TIME
        for part, into in zip(o.split(size), p.split(size), strict=True):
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
