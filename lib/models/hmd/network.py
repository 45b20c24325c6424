"""HMD-Net from top to bottom: the encoder, the decoders, and the network that joins them.

Each equation stands beside its line. `Switches` turn it into the systems it is compared with.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from lib.devices import send
from lib.losses import article_similarity_loss, row_loss
from lib.models.hmd import fast
from lib.models.hmd.batch import PAD, START, Batch, Encoding, mean, pad
from lib.models.hmd.fast import LSTM, BiLSTM, Cells, Memory, Seating, State
from lib.models.hmd.switches import Mix, Switches, Variant

# The encoder: which sentences suit the question without giving away the answer?


def softsel(
    X: Tensor, Z: Tensor, fZ: Tensor, real: Tensor, seating: Seating | None = None
) -> tuple[Tensor, Tensor]:
    """Each state of X [B, n, H] as a mix of the states of Z [B, m, H]: [B, n, H], and the weights.

    `fZ` is f(Z) and `real` [B, m] masks Z's padding. With a `seating`, Z has a row per article.
    """
    matmul = seating.matmul if seating else torch.matmul
    similarity = matmul(X, fZ.mT).masked_fill(~real[:, None], -torch.inf)  # X f(Z)ᵀ
    weights = similarity.softmax(-1)
    return matmul(weights, Z), weights  # rowsoftmax(X f(Z)ᵀ) Z


def gate(u: Tensor, e: Tensor, mix: Mix, g: nn.Module) -> Tensor:
    """Combine a text's own representation u [B, H] with its evidence e [B, H]."""
    if mix == "gate":
        z = torch.sigmoid(g(u) + g(e))  # z = σ(g(u) + g(e))
        return z * u + (1 - z) * e  # z ⊙ u + (1 − z) ⊙ e
    return {"context": u, "evidence": e, "mean": (u + e) / 2}[mix]


def matching_score(s: Tensor, fq: Tensor, fa: Tensor, variant: Variant) -> Tensor:
    """m [B, N] of sentences s [B, N, H], given f(q_F) [B, H] and f of each view in 𝒜 [B, |𝒜|, H].

    The slides subtract the answer's match. The released code, with λ_a = −1, adds it.
    """
    lambda_q, lambda_a = {"slides": (1.0, 1.0), "released": (0.5, -1.0)}[variant]
    target = lambda_q * fq - lambda_a * fa.mean(1)
    return (s * target[:, None]).sum(-1)  # m_i = λ_q s_iᵀf(q_F) − λ_a mean_v s_iᵀf(v)


class Matcher(nn.Module):
    """Evidence encoding, gating and the matching score."""

    def __init__(self, switches: Switches, width: int) -> None:
        super().__init__()
        self.switches = switches
        # With the slides' λ, a bias in f would cancel both in SoftSel and in the score.
        self.f = nn.Linear(width, width, bias=switches.variant == "released")
        self.g = nn.Linear(width, width) if switches.mix == "gate" else nn.Identity()
        self.tau = nn.Linear(width, 1)

    def forward(
        self,
        words: tuple[Tensor, Tensor],
        questions: tuple[Tensor, Tensor],
        answers: tuple[Tensor, Tensor],
        s: Tensor,
        article: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """η [Q, N] and SoftSel's weights, from padded states with their masks and s [Q, N, H]."""
        (P, real), (Q, real_q), (A, real_a) = words, questions, answers
        f, mix = self.f, self.switches.mix
        q, a = mean(Q, real_q), mean(A, real_a)
        views, weights = [q, a], {}
        if mix != "context":
            seekers = {"q": (q, Q, real_q), "a": (a, A, real_a)}
            if self.switches.cross_evidence:
                seekers["qa"] = (a, softsel(Q, A, f(A), real_a)[0], real_q)  # SoftSel(Q, A)
                seekers["aq"] = (a, softsel(A, Q, f(Q), real_q)[0], real_a)  # SoftSel(A, Q)
            P_star = P, f(P), real[send(article, P.device)], Seating.of(article, P.device)
            texts, views = [X for _, X, _ in seekers.values()], []
            evidence = fast.each(lambda X: softsel(X, *P_star), texts)  # E = SoftSel(X, P*)
            for name, (u, _, real_x) in seekers.items():
                E, weights[name] = next(evidence)
                views.append(gate(u, mean(E, real_x), mix, self.g))  # q_F, a_F, qa_F, aq_F
        matched = f(torch.stack(views, 1)).float()
        m = matching_score(s, matched[:, 0], matched[:, 1:], self.switches.variant)
        tau = torch.sigmoid(self.tau(q).float())  # τ = σ(w_τᵀq + b_τ)
        return m / (tau + 1e-20), weights  # η_i = m_i / τ


class CoAttention(nn.Module):
    """HCA's question-aware sentence states (Zhou, Luo and Wu 2020)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width // 4)
        self.w = nn.Parameter(torch.zeros(3, width // 4))
        self.gamma = nn.Linear(width, width)

    def forward(self, Y: Tensor, real: Tensor, Q: Tensor, real_q: Tensor) -> Tensor:
        """Z [Q, N, H] from Y [Q, N, H], the question's states [Q, tokens, H] and their masks."""
        y, q = self.project(Y), self.project(Q)
        # S_ij = wᵀ[Y′_i; Q′_j; Y′_i ⊙ Q′_j]
        S = (y @ self.w[0])[:, :, None] + (q @ self.w[1])[:, None] + (y * self.w[2]) @ q.mT
        S1 = S.masked_fill(~real_q[:, None], -torch.inf).softmax(2)
        S2 = S.masked_fill(~real[:, :, None], -torch.inf).softmax(1)
        G = torch.cat([y, S1 @ q, y * (S1 @ q), y * (S1 @ S2.mT @ y)], -1)
        gamma = torch.sigmoid(self.gamma(G))
        return gamma * G + (1 - gamma) * Y  # Z = γ ⊙ G + (1 − γ) ⊙ Y


class Encoder(nn.Module):
    """Reads words into sentences and sentences into an article, then scores the sentences."""

    def __init__(self, switches: Switches, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.primer = switches.primer
        self.words = BiLSTM(inputs, width, 2, dropout)
        self.sentences = BiLSTM(width, width, 1)
        self.question = LSTM(inputs, width, 2, dropout=dropout)
        self.matcher = Matcher(switches, width) if switches.matching else None
        self.co_attention = CoAttention(width) if switches.co_attention else None

    def forward(self, x: Tensor, batch: Batch) -> Encoding:
        """Encode the batch, given its tokens' embeddings x [tokens, inputs]."""
        article, asked = send(batch.article, x.device), len(batch.article)
        lengths = batch.lengths.split([len(batch.lengths) - 2 * asked, asked, asked])
        sizes = [int(part.sum()) for part in lengths]
        sentence_lengths, real_sentences = pad(lengths[0], batch.sentences)
        article_lengths = sentence_lengths.sum(1)
        sentence = real_sentences.nonzero()[:, 1].repeat_interleave(lengths[0])
        sentence = send(pad(sentence, article_lengths)[0], x.device)  # i, for each word ij

        # P, Q and A: one BiLSTM reads each sentence, the question and the answer on their own.
        states, finals = self.words(x, batch.lengths)
        words, questions, answers = states.split(sizes)
        P, real = pad(words, article_lengths)
        # Y: another reads the sentences' final states.
        Y = self.sentences(finals[-1, : len(lengths[0])], batch.sentences)[0]
        Y_last = Y[send(batch.sentences.cumsum(0) - 1, x.device)][article]
        Y, real_y = pad(Y, batch.sentences)
        Y, Q, eta, weights = Y[article], pad(questions, lengths[1]), None, {}

        if self.matcher:
            member = sentence[..., None] == torch.arange(Y.shape[1], device=x.device)
            counts = send(sentence_lengths.clamp(min=1), x.device)[..., None]
            s = (member.mT.to(P.dtype) @ P) / counts  # s_i = mean_j P_ij
            A = pad(answers, lengths[2])
            eta, weights = self.matcher((P, real), Q, A, s[article], batch.article)
        if self.co_attention:
            Y = self.co_attention(Y, real_y[article], *Q)

        # Question-context initialisation: another LSTM's final state, and the last token.
        _, (h, c) = self.question(fast.packed(x.split(sizes)[1], lengths[1]))
        last = (lengths[1][:, None] + torch.arange(-self.primer, 0)).clamp(min=0)
        primer = pad(batch.words.split(sizes)[1], lengths[1])[0].gather(1, last)
        return Encoding(
            P, real, batch.article, h, c, h[-1], primer, sentence, Y, Y_last, eta, weights
        )


class FlatEncoder(nn.Module):
    """Seq2Seq's encoder: the article as one long sentence, and nothing else."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.words = BiLSTM(inputs, width, 2, dropout)

    def forward(self, x: Tensor, batch: Batch) -> Encoding:
        """Encode the batch's articles, given its tokens' embeddings x [tokens, inputs]."""
        lengths = pad(batch.lengths[: int(batch.sentences.sum())], batch.sentences)[0].sum(1)
        states, finals = self.words(x[: int(lengths.sum())], lengths)
        h = finals[:, send(batch.article, x.device)]
        start = torch.full_like(batch.article, START)[:, None]
        zeros = torch.zeros_like(h)
        return Encoding(*pad(states, lengths), batch.article, h, zeros, zeros[0], start)


# The decoders: each is steered away from what the earlier ones attend to.

# r_1 = h_1,  r_2 = h_2 − λ_1 h_1,  r_3 = h_3 − λ_1 h_1 − λ_2 h_2,  with λ_1 = λ_2 = 0.5
PENALTY = ((1.0, 0.0, 0.0), (-0.5, 1.0, 0.0), (-0.5, -0.5, 1.0))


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
        K, by_article = len(state.o), memory.seating.matmul
        h1, c1 = self.lower(torch.cat([y.expand(K, -1, -1), state.o], -1), state.h1, state.c1)
        h, c2 = self.upper(self.dropout(h1), state.h2, state.c2)  # h_k = LSTM_k([y; o_k])
        r = (self.penalty[:K, :K, None, None] * h).sum(1)  # r_k = h_k − Σ_{j<k} λ_j h_j

        Ur = (r @ fast.first(self.U, K)).transpose(0, 1)
        scores = by_article(Ur, memory.keys).float()  # α_ij = P_ijᵀ U_k r_k
        if self.V is not None and memory.Y is not None and memory.sentence is not None:
            beta = (r @ fast.first(self.V, K)).transpose(0, 1) @ memory.Y.mT  # β_i = Y_iᵀ V_k r_k
            scores = combine(scores, beta.float(), memory.eta, memory.sentence, self.variant)
        attention = scores.masked_fill(memory.padding, -torch.inf).softmax(-1)  # ᾱ

        c = by_article(attention, memory.P).transpose(0, 1)  # c = Σ ᾱ_ij P_ij
        o = self.dropout(self.W_o(torch.cat([c, h], -1)).float().tanh())  # o = tanh(W_o [c; h_k])
        return State(h1, c1, h, c2, o), attention


# The whole network, and the loss that trains it.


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

    def embed(self, words: Tensor) -> Tensor:
        """The embeddings of word indexes that are on the host."""
        return self.embedding(send(words, self.embedding.weight.device))

    def encode(self, batch: Batch) -> Encoding:
        """Embed the batch's tokens and encode them."""
        if batch.annotations is None:
            return self.encoder(self.embed(batch.words), batch)
        annotations = send(batch.annotations, self.embedding.weight.device)
        if self.switches.inputs == "frozen":
            return self.encoder(annotations.float(), batch)
        tags = [table(annotations[:, kind]) for kind, table in enumerate(self.tags)]
        return self.encoder(torch.cat([self.embed(batch.words), *tags], -1), batch)

    def start(self, encoding: Encoding, question: Tensor, decoders: int) -> tuple[State, Tensor]:
        """The first few decoders' state for rows of `question` [B], and the rows' first token."""
        e, primer, rows = encoding, encoding.primer[question], send(question, encoding.P.device)
        parts = e.h[0], e.c[0], e.h[1], e.c[1], e.feed
        state = State(*(part[rows].float().expand(decoders, -1, -1) for part in parts))
        for token in primer.T[:-1]:
            state, _ = self.decoders(self.embed(token), state, Memory.of(e, question))
        return state, primer[:, -1]

    def force(self, encoding: Encoding, question: Tensor, targets: Tensor) -> Forced:
        """Teacher-force every decoder on the same `targets` [B, T], which come longest first."""
        state, first = self.start(encoding, question, self.decoders.count)
        inputs, real = self.embed(torch.cat([first[None], targets.T[:-1]])), targets.T != PAD
        h, o = fast.unroll(self.decoders, inputs, real, state, encoding, question)

        step, row = real.nonzero().T
        last = (real.flatten().cumsum(0) - 1).view_as(real).gather(0, real.sum(0)[None] - 1)[0]
        gold, row, last = (
            send(x, o.device) for x in (targets[row, step].repeat(len(o)), row, last)
        )
        nll = fast.surprisal(o.flatten(0, 1), self.projection, gold)  # −log softmax(W_v o + b_v)
        nll = nll.new_zeros(len(o), len(question)).index_add(1, row, nll.view(len(o), -1))
        return Forced(nll, h[:, last], o[:, last])

    def forward(self, batch: Batch, question: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss [B] and the decoders' mean NLL [B] of `targets` [B, T] for `question` [B]."""
        lengths, order = (targets != PAD).sum(1).sort(descending=True, stable=True)
        question, targets = question[order], targets[order]
        encoding = self.encode(batch)
        forced, ds, device = self.force(encoding, question, targets), None, encoding.P.device
        if self.gold_reader:
            inputs = torch.cat([encoding.primer[question, -1:], targets[:, :-1]], 1)
            states = self.gold_reader(self.embed(inputs.T))[0]
            gold = states[send(lengths - 1, device), torch.arange(len(lengths), device=device)]
            ds = cosine_similarity(gold[None].float(), forced.h, dim=-1)  # ds_k = cos(h_gt, h_k)
        loss = row_loss(forced.nll, ds, self.switches.variant)
        if self.switches.co_attention and encoding.Y_last is not None:
            Y_N = encoding.Y_last[send(question, device)].float()
            loss = loss + article_similarity_loss(forced.o[0], Y_N)
        as_given = send(order.argsort(), device)
        return loss[as_given], forced.nll.mean(0)[as_given]
