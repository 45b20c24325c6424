"""MultiRC's metrics, as its official scorer computes them."""

from collections.abc import Sequence

import numpy as np

from lib.metrics.checks import InputError

Labels = Sequence[Sequence[int]]  # for each question, a 0 or 1 per option


def multirc(gold: Labels, predicted: Labels) -> dict[str, float]:
    """F1m, F1a and EM0, from 0 to 100.

    F1m is the F1 of the mean precision and the mean recall over questions, not a mean of F1s.
    F1a pools all options. EM0 is the share of questions with no mistake.
    """
    scores = multirc_from_counts(multirc_counts(gold, predicted))
    return {name: float(score) for name, score in scores.items()}


def multirc_counts(gold: Labels, predicted: Labels) -> np.ndarray:
    """[questions, 4]: options rightly chosen, options chosen, true options, and 1 if exact."""
    if any(np.ndim(labels) != 1 for labels in (*gold, *predicted)):
        raise InputError("Expected a list for each question, with a 0 or 1 for each option.")
    if not len(gold) or list(map(len, gold)) != list(map(len, predicted)):
        raise InputError("Expected at least one question, and one prediction for each option.")
    for value in (value for labels in (*gold, *predicted) for value in labels):
        if value not in (0, 1):
            raise InputError(
                f"Expected a 0 or 1 for each option, not {value!r}. Turn scores into decisions "
                "first, as in `probability > 0.5`."
            )
    pairs = (
        (np.asarray(g, bool), np.asarray(p, bool)) for g, p in zip(gold, predicted, strict=True)
    )
    return np.array([((g & p).sum(), p.sum(), g.sum(), (g == p).all()) for g, p in pairs])


def multirc_from_counts(
    counts: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The metrics from `multirc_counts`, for many resamples at once.

    `weights` [draws, questions] says how often each question was drawn, and gives [draws] for
    each metric. Without it every question counts once, and each metric is a scalar.
    """
    hits, chosen, true, exact = np.asarray(counts, float).T
    weights = np.ones(len(hits)) if weights is None else weights
    share = weights / weights.sum(-1, keepdims=True)
    return {
        "f1_m": 100 * _f1(share @ _ratio(hits, chosen), share @ _ratio(hits, true)),
        "f1_a": 100 * _f1(_ratio(share @ hits, share @ chosen), _ratio(share @ hits, share @ true)),
        "em0": 100 * (share @ exact),
    }


def _ratio(part: np.ndarray, whole: np.ndarray, empty: float = 1.0) -> np.ndarray:
    """A precision or recall with nothing to count is 1."""
    return np.divide(part, whole, out=np.full(np.shape(part), empty), where=whole > 0)


def _f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return _ratio(2 * precision * recall, precision + recall, empty=0.0)
