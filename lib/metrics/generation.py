"""Word-overlap metrics for generated text, on a 0 to 100 scale.

Texts are tokens separated by spaces, and case counts. Each hypothesis has a list of references.
A corpus's scores are a function of sums of per-question statistics, so a record keeps those, and
the bootstrap only has to reweigh them.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd

from lib.data import lexicons
from lib.metrics.checks import InputError, References, are_texts, paired

ORDERS = (1, 2, 3, 4)
BLEU_COLUMNS = [
    "length",
    "reference_length",
    *(f"matches_{n}" for n in ORDERS),
    *(f"ngrams_{n}" for n in ORDERS),
]
ROUGE_BETA = 1.2


def bleu(hypotheses: Sequence[str], references: References, order: int = 4) -> float:
    """Corpus BLEU up to `order`-grams, as in the COCO caption scorer: unsmoothed, untokenised."""
    if order not in ORDERS:
        raise InputError(f"order must be one of {ORDERS}, not {order}")
    return float(corpus_scores(statistics(hypotheses, references))[f"BLEU-{order}"][0])


def rouge_l(hypotheses: Sequence[str], references: References) -> float:
    """Mean ROUGE-L as in the COCO caption scorer: β = 1.2, best precision and best recall."""
    return float(corpus_scores(statistics(hypotheses, references))["ROUGE-L"][0])


def statistics(hypotheses: Sequence[str], references: References) -> pd.DataFrame:
    """A row per hypothesis: sacreBLEU's counts, and ROUGE-L."""
    from sacrebleu.metrics import BLEU

    scorer = BLEU(tokenize="none", smooth_method="none", effective_order=True, force=True)
    rows = []
    for hypothesis, golds in paired(hypotheses, references):
        score = scorer.sentence_score(hypothesis, golds)
        counts = score.sys_len, score.ref_len, *score.counts, *score.totals
        rows.append([*counts, _rouge_l(hypothesis.split(), [gold.split() for gold in golds])])
    return pd.DataFrame(rows, columns=[*BLEU_COLUMNS, "ROUGE-L"])


def corpus_scores(table: pd.DataFrame, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Each metric's score [draws] when the table's rows count `weights` [draws, questions] times.

    BLEU comes from its pooled counts. Every other float column is a score per question, and is
    averaged. Without weights there is one draw, in which every row counts once.
    """
    weights = np.ones((1, len(table))) if weights is None else np.asarray(weights, dtype=float)
    scores = {}
    if set(BLEU_COLUMNS) <= set(table):
        sums = (weights @ table[BLEU_COLUMNS].to_numpy(float)).T
        length, reference_length, matches, ngrams = sums[0], sums[1], sums[2:6], sums[6:]
        brevity = np.exp(np.minimum(0, 1 - 1 / _ratio(length, reference_length)))
        products = np.cumprod(_ratio(matches, ngrams), axis=0)
        scores = {f"BLEU-{n}": 100 * brevity * products[n - 1] ** (1 / n) for n in ORDERS}
    total = np.maximum(weights.sum(1), np.finfo(float).tiny)
    for name in table.select_dtypes("floating"):
        scores[name] = weights @ table[name].to_numpy(float) / total
    return scores


def meteor(hypotheses: Sequence[str], references: References) -> list[float]:
    """NLTK's sentence-level METEOR, which needs WordNet. Java's METEOR 1.5 scores far lower."""
    pairs = paired(hypotheses, references)
    lexicons.require_wordnet()
    from nltk.corpus import wordnet
    from nltk.stem import PorterStemmer
    from nltk.translate.meteor_score import meteor_score

    stemmer = SimpleNamespace(stem=cache(PorterStemmer().stem))
    synonyms = SimpleNamespace(synsets=cache(wordnet.synsets))
    return [
        100 * meteor_score([g.split() for g in golds], text.split(), str, stemmer, synonyms)
        for text, golds in pairs
    ]


def jaccard(first: str, second: str) -> float:
    """The Jaccard index of two texts' token sets, from 0 to 1. Two empty texts have 0."""
    a, b = set(first.split()), set(second.split())
    return len(a & b) / max(len(a | b), 1)


def same_words(first: str, second: str) -> bool:
    """Whether two options differ only in case, spacing and punctuation around their words."""
    a, b = ([w for w in t.lower().split() if any(map(str.isalnum, w))] for t in (first, second))
    return a == b


def similarity(distractors: Sequence[Sequence[str]]) -> pd.DataFrame:
    """A row per question: each pair's Jaccard index, and the share that repeat an earlier one."""
    rows = []
    for texts in distractors:
        if not are_texts(texts):
            raise InputError("Expected a list of one or more distractors for each question.")
        pairs = combinations(range(len(texts)), 2)
        row = {f"{i + 1}-{j + 1}": 100 * jaccard(texts[i], texts[j]) for i, j in pairs}
        repeats = [any(same_words(text, old) for old in texts[:i]) for i, text in enumerate(texts)]
        rows.append(row | {"duplicates": 100 * sum(repeats) / len(texts)})
    return pd.DataFrame(rows)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return (part + 1e-15) / (whole + 1e-9)  # the COCO caption scorer's guard against 0 / 0


def _rouge_l(hypothesis: list[str], references: list[list[str]]) -> float:
    common = [_longest_common_subsequence(hypothesis, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(hypothesis)
    recall = max(n / len(reference) for n, reference in zip(common, references, strict=True) if n)
    return 100 * (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)


def _longest_common_subsequence(first: list[str], second: list[str]) -> int:
    above = [0] * (len(second) + 1)
    for word in first:
        row = [0]
        for j, other in enumerate(second):
            row.append(above[j] + 1 if word == other else max(above[j + 1], row[j]))
        above = row
    return above[-1]
