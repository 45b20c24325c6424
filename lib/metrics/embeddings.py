"""Metrics that compare texts through vectors: 100 × a cosine, with the best reference."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lib.metrics.checks import References, paired

Vectors = Mapping[str, np.ndarray]


def word_vector_scores(
    hypotheses: Sequence[str], references: References, vectors: Vectors
) -> pd.DataFrame:
    """A row per hypothesis: embedding average, greedy match and vector extrema.

    Words without a vector are skipped, and a text that has none scores 0.
    """

    def embed(text: str) -> np.ndarray:
        return np.array([vectors[word] for word in text.split() if word in vectors], dtype=float)

    rows = []
    for hypothesis, golds in paired(hypotheses, references):
        ours = embed(hypothesis)
        scores = [_compare(ours, gold) for gold in map(embed, golds) if len(ours) and len(gold)]
        rows.append(100 * np.max(scores or [(0.0, 0.0, 0.0)], axis=0))
    return pd.DataFrame(rows, columns=["EmbAvg", "GreedyMatch", "VecExtrema"])


def bert_cs(hypotheses: Sequence[str], references: References, vectors: Vectors) -> list[float]:
    """BERT-CS of each hypothesis, given a vector for every whole text."""
    return [
        100 * max(float(cosine(vectors[hypothesis], vectors[gold])) for gold in golds)
        for hypothesis, golds in paired(hypotheses, references)
    ]


def cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cosines of vectors [D], or of all pairs of rows of [n, D] and [m, D]. Zero vectors give 0."""
    a, b = (
        x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12) for x in (first, second)
    )
    return a @ b.T


def _compare(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    pairs = cosine(first, second)
    return (
        float(cosine(first.mean(0), second.mean(0))),
        float(pairs.max(1).mean() + pairs.max(0).mean()) / 2,
        float(cosine(_extrema(first), _extrema(second))),
    )


def _extrema(words: np.ndarray) -> np.ndarray:
    return np.where(words.max(0) >= -words.min(0), words.max(0), words.min(0))
