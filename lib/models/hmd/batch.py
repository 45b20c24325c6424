"""Words as numbers, and questions as a batch in which each article appears once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lib.data.triplet import Triplet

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


def lay_out(triplets: Sequence[Triplet]) -> tuple[list[str], list[int], list[int]]:
    """The texts of a `Batch` in order, each article's sentence count, each question's article."""
    articles: dict[tuple[str, ...], int] = {}
    article = [articles.setdefault(triplet.sentences, len(articles)) for triplet in triplets]
    texts = [sentence for sentences in articles for sentence in sentences]
    texts += [triplet.question for triplet in triplets] + [triplet.answer for triplet in triplets]
    return texts, [len(sentences) for sentences in articles], article


def pad(flat: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """[tokens, ...] as [texts, longest, ...] with zeros for padding, and the mask of real ones."""
    real = torch.arange(int(lengths.max()), device=flat.device) < lengths[:, None]
    table = flat.new_zeros(real.numel(), *flat.shape[1:])
    return table.index_copy(0, real.flatten().nonzero()[:, 0], flat).unflatten(0, real.shape), real


def mean(padded: Tensor, real: Tensor) -> Tensor:
    """Average pooling of [texts, longest, H] over real tokens: [texts, H]."""
    return (padded * real[..., None]).sum(1) / real.sum(1, keepdim=True)


@dataclass(frozen=True)
class Seating:
    """Seats rows by article, so that each is multiplied with its article without a copy of it."""

    seat: Tensor
    """[B] Row b sits at its article's index × `width`, plus its place among that article's rows."""
    width: int

    @classmethod
    def of(cls, article: Tensor) -> "Seating":
        """For rows whose articles are `article` [B]."""
        place = torch.nn.functional.one_hot(article).cumsum(0).gather(1, article[:, None])[:, 0] - 1
        width = int(place.max()) + 1
        return cls(article * width + place, width)

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """`rows` [B, n, i] times their articles' `matrices` [A, i, j]: [B, n, j]."""
        seats = len(matrices) * self.width
        table = matrices.new_zeros(seats, *rows.shape[1:])
        table.index_copy_(0, self.seat, rows.to(table.dtype))
        product = table.view(len(matrices), -1, rows.shape[2]) @ matrices
        return product.view(seats, rows.shape[1], -1).index_select(0, self.seat)
