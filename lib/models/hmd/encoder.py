"""The hierarchical encoder: which sentences suit the question without giving away the answer?"""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from lib.models.hmd.batch import START, Batch, Seating, mean, pad
from lib.models.hmd.bilstm import LSTM, BiLSTM
from lib.models.hmd.switches import Mix, Switches, Variant


@dataclass(frozen=True)
class Encoding:
    """What the decoders read. A flat encoder has no `Y` or `eta`."""

    P: Tensor
    """[A, W, H] Word states."""
    real: Tensor
    """[A, W] False at padding."""
    article: Tensor
    """[Q] Each question's article."""
    h: Tensor
    """[2, Q, H] The decoders' first hidden state; `c` is their first cell state."""
    c: Tensor
    feed: Tensor
    """[Q, H] o_0."""
    primer: Tensor
    """[Q, 1 or 2] The tokens that the decoders read before they write."""
    sentence: Tensor | None = None
    """[A, W] Each word's sentence."""
    Y: Tensor | None = None
    """[Q, N, H] Sentence states."""
    Y_last: Tensor | None = None
    """[Q, H] The state of the article's last sentence."""
    eta: Tensor | None = None
    """[Q, N] Sentence scores η, before any softmax."""
    softsel: dict[str, Tensor] = field(default_factory=dict)
    """SoftSel's weights over the article [Q, tokens, W], for E_q, E_a, E_qa and E_aq."""

    @cached_property
    def keys(self) -> Tensor:
        """[A, H, W] Pᵀ as a copy, to which each step's gradient is far quicker to add."""
        return self.P.mT.contiguous()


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
            fP, seating, views = f(P), Seating.of(article), []
            for name, (u, X, real_x) in seekers.items():
                E, weights[name] = softsel(X, P, fP, real[article], seating)  # E = SoftSel(X, P*)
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
        article, asked = batch.article, len(batch.article)
        lengths = batch.lengths.split([len(batch.lengths) - 2 * asked, asked, asked])
        sizes = [int(part.sum()) for part in lengths]
        states, finals = self.words(x, batch.lengths)
        words, questions, answers = states.split(sizes)

        sentence_lengths, real_sentences = pad(lengths[0], batch.sentences)
        article_lengths = sentence_lengths.sum(1)
        P, real = pad(words, article_lengths)
        sentence = real_sentences.nonzero()[:, 1].repeat_interleave(lengths[0])
        sentence = pad(sentence, article_lengths)[0]
        Y = self.sentences(finals[-1, : len(lengths[0])], batch.sentences)[0]
        Y_last = Y[batch.sentences.cumsum(0) - 1][article]
        Y = pad(Y, batch.sentences)[0][article]

        Q, eta, weights = pad(questions, lengths[1]), None, {}
        if self.matcher:
            member = nn.functional.one_hot(sentence).mT.to(P.dtype)
            s = (member @ P) / sentence_lengths.clamp(min=1)[..., None]  # s_i = mean_j P_ij
            eta, weights = self.matcher((P, real), Q, pad(answers, lengths[2]), s[article], article)
        if self.co_attention:
            Y = self.co_attention(Y, real_sentences[article], *Q)

        # Question-context initialisation: another LSTM's final state, and the last token.
        embedded = pad(x.split(sizes)[1], lengths[1])[0]
        _, (h, c) = self.question(pack_padded_sequence(embedded, lengths[1].cpu(), True, False))
        last = (lengths[1][:, None] + torch.arange(-self.primer, 0, device=x.device)).clamp(min=0)
        primer = pad(batch.words.split(sizes)[1], lengths[1])[0].gather(1, last)
        return Encoding(P, real, article, h, c, h[-1], primer, sentence, Y, Y_last, eta, weights)


class FlatEncoder(nn.Module):
    """Seq2Seq's encoder: the article as one long sentence, and nothing else."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.words = BiLSTM(inputs, width, 2, dropout)

    def forward(self, x: Tensor, batch: Batch) -> Encoding:
        """Encode the batch's articles, given its tokens' embeddings x [tokens, inputs]."""
        lengths = pad(batch.lengths[: int(batch.sentences.sum())], batch.sentences)[0].sum(1)
        states, finals = self.words(x[: int(lengths.sum())], lengths)
        h = finals[:, batch.article]
        start = torch.full_like(batch.article, START)[:, None]
        zeros = torch.zeros_like(h)
        return Encoding(*pad(states, lengths), batch.article, h, zeros, zeros[0], start)
