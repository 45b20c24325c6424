"""How words, texts and their states are laid out in tensors. Each article appears once.

Lengths and indexes stay on the host, so that a GPU is never asked for them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from lib.data.triplet import Triplet
from lib.devices import send

PAD, UNKNOWN, START, END = range(4)


class Vocabulary:
    """Lower-case words and their indexes, after the four special tokens."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._index = {word: index for index, word in enumerate(words) if index > END}

    @classmethod
    def commonest(cls, texts: Iterable[str], size: int) -> "Vocabulary":
        """The `size` commonest tokens of `texts`, ties going by the alphabet."""
        counts = Counter(word for text in texts for word in text.lower().split())
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        return cls(["<pad>", "<unk>", "<s>", "</s>", *ranked[:size]])

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> list[int]:
        """The index of each space-separated token."""
        return [self._index.get(word, UNKNOWN) for word in text.lower().split()]


@dataclass(frozen=True)
class Batch:
    """Texts end to end, with no padding: all sentences, then the questions, then the answers."""

    words: Tensor
    """[tokens]"""
    lengths: Tensor
    """[texts] Tokens in each text."""
    sentences: Tensor
    """[A] Sentences in each article."""
    article: Tensor
    """[Q] Each question's article."""
    annotations: Tensor | None = None
    """[tokens, 4] tags or [tokens, features] frozen features."""


@dataclass(frozen=True)
class Encoding:
    """What the decoders read. A flat encoder has no `Y` or `eta`."""

    P: Tensor
    """[A, W, H] Word states."""
    real: Tensor
    """[A, W] False at padding."""
    article: Tensor
    """[Q] Each question's article, on the host."""
    h: Tensor
    """[2, Q, H] The decoders' first hidden state; `c` is their first cell state."""
    c: Tensor
    feed: Tensor
    """[Q, H] o_0."""
    primer: Tensor
    """[Q, 1 or 2] The tokens that the decoders read before they write, on the host."""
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


def lay_out(triplets: Sequence[Triplet]) -> tuple[list[str], list[int], list[int]]:
    """The texts of a `Batch` in order, each article's sentence count, each question's article."""
    articles: dict[tuple[str, ...], int] = {}
    article = [articles.setdefault(triplet.sentences, len(articles)) for triplet in triplets]
    texts = [sentence for sentences in articles for sentence in sentences]
    texts += [triplet.question for triplet in triplets] + [triplet.answer for triplet in triplets]
    return texts, [len(sentences) for sentences in articles], article


def pad(flat: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """[tokens, ...] as [texts, longest, ...] with zeros for padding, and the mask of real ones."""
    real = torch.arange(int(lengths.max())) < lengths[:, None]
    places = send(real.flatten().nonzero()[:, 0], flat.device)
    table = flat.new_zeros(real.numel(), *flat.shape[1:])
    return table.index_copy(0, places, flat).unflatten(0, real.shape), send(real, flat.device)


def mean(padded: Tensor, real: Tensor) -> Tensor:
    """Average pooling of [texts, longest, H] over real tokens: [texts, H]."""
    return (padded * real[..., None]).sum(1) / real.sum(1, keepdim=True)
