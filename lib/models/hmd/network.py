"""The whole network: embeddings, encoder, decoders, and the loss that trains them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from lib.losses import article_similarity_loss, row_loss
from lib.models.hmd.batch import PAD, Batch
from lib.models.hmd.bilstm import LSTM
from lib.models.hmd.decoders import Decoders, Memory, State
from lib.models.hmd.encoder import Encoder, Encoding, FlatEncoder
from lib.models.hmd.softmax import surprisal
from lib.models.hmd.switches import Switches

ROW_BLOCK = 8  # finished rows leave in blocks, because a CPU compiles a kernel for each new shape


class Forced(NamedTuple):
    """The decoders' reading of gold distractors."""

    nll: Tensor
    """[K, B] −log P_k(distractor), summed over its tokens and the end token."""
    h: Tensor
    """[K, B, H] Top-layer states at each row's last step; `o` holds the outputs there."""
    o: Tensor


class Network(nn.Module):
    """Any of the ten systems, by its `switches`.

    `annotations` are the sizes of the four tag vocabularies, or the width of the frozen features.
    """

    def __init__(
        self,
        switches: Switches,
        words: int,
        embedding: int,
        width: int,
        dropout: float,
        annotations: tuple[int, ...] = (),
    ) -> None:
        super().__init__()
        self.switches = switches
        self.embedding = nn.Embedding(words, embedding)
        tags = annotations if switches.inputs == "tags" else ()
        tag_widths = [128 if size > 1000 else 16 for size in tags]
        self.tags = nn.ModuleList(map(nn.Embedding, tags, tag_widths))
        inputs = annotations[0] if switches.inputs == "frozen" else embedding + sum(tag_widths)
        self.encoder = (
            Encoder(switches, inputs, width, dropout)
            if switches.hierarchical
            else FlatEncoder(inputs, width, dropout)
        )
        self.decoders = Decoders(switches, embedding, width, dropout)
        self.projection = nn.Linear(width, words)
        self.gold_reader = (
            LSTM(embedding, width, 2, dropout=dropout) if switches.dissimilarity else None
        )
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)

    def encode(self, batch: Batch) -> Encoding:
        """Embed the batch's tokens and encode them."""
        if batch.annotations is None:
            return self.encoder(self.embedding(batch.words), batch)
        if self.switches.inputs == "frozen":
            return self.encoder(batch.annotations.float(), batch)
        tags = [table(batch.annotations[:, kind]) for kind, table in enumerate(self.tags)]
        return self.encoder(torch.cat([self.embedding(batch.words), *tags], -1), batch)

    def start(self, encoding: Encoding, question: Tensor, decoders: int) -> tuple[State, Tensor]:
        """The first few decoders' state for rows of `question` [B], and the rows' first token."""
        e, primer = encoding, encoding.primer[question]
        parts = e.h[0], e.c[0], e.h[1], e.c[1], e.feed
        state = State(*(part[question].float().expand(decoders, -1, -1) for part in parts))
        for token in primer.T[:-1]:
            state, _ = self.decoders(self.embedding(token), state, Memory.of(e, question))
        return state, primer[:, -1]

    def force(self, encoding: Encoding, question: Tensor, targets: Tensor) -> Forced:
        """Teacher-force every decoder on the same `targets` [B, T], which come longest first."""
        state, first = self.start(encoding, question, self.decoders.count)
        inputs = self.embedding(torch.cat([first[None], targets.T[:-1]]))
        real = targets.T != PAD
        memory, states = Memory.of(encoding, question), []
        for y, live in zip(inputs, real.sum(1).tolist(), strict=True):
            rows = min(live + -live % ROW_BLOCK, len(question))
            if rows < state.o.shape[1]:
                state, memory = state.take(slice(rows)), Memory.of(encoding, question[:rows])
            state, _ = self.decoders(y[:rows], state, memory)
            states.append((state.h2[:, :live], state.o[:, :live]))
        h, o = (torch.cat(part, 1) for part in zip(*states, strict=True))  # [K, real tokens, H]

        step, row = real.nonzero().T
        nll = surprisal(o.flatten(0, 1), self.projection, targets[row, step].repeat(len(o)))
        nll = nll.new_zeros(len(o), len(question)).index_add(1, row, nll.view(len(o), -1))
        place = real.flatten().cumsum(0).view_as(real) - 1
        last = place.gather(0, real.sum(0, keepdim=True) - 1)[0]
        return Forced(nll, h[:, last], o[:, last])

    def forward(self, batch: Batch, question: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss [B] and the decoders' mean NLL [B] of `targets` [B, T] for `question` [B]."""
        lengths, order = (targets != PAD).sum(1).sort(descending=True, stable=True)
        question, targets = question[order], targets[order]
        encoding = self.encode(batch)
        forced, ds = self.force(encoding, question, targets), None
        if self.gold_reader:
            inputs = torch.cat([encoding.primer[question, -1:], targets[:, :-1]], 1)
            states = self.gold_reader(self.embedding(inputs.T))[0]
            gold = states[lengths - 1, torch.arange(len(lengths), device=lengths.device)]
            ds = cosine_similarity(gold[None].float(), forced.h, dim=-1)  # ds_k = cos(h_gt, h_k)
        loss = row_loss(forced.nll, ds, self.switches.variant)
        if self.switches.co_attention and encoding.Y_last is not None:
            loss = loss + article_similarity_loss(forced.o[0], encoding.Y_last[question].float())
        return loss[order.argsort()], forced.nll.mean(0)[order.argsort()]
