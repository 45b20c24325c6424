"""Leave-one-out attribution, and which of its values are illogical (Ju et al. 2021, 3.2)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

NONE = -1  # the index of an option that has no illogical attribution


class Explanation(NamedTuple):
    """Logits [options] for the whole passage, and attributions [paragraphs, options]."""

    logits: np.ndarray
    attributions: np.ndarray


def erase(item: Any, i: int) -> Any:
    """A copy of a question, or any dataclass with `paragraphs`, without paragraph i."""
    return replace(item, paragraphs=item.paragraphs[:i] + item.paragraphs[i + 1 :])


def leave_one_out(
    score: Callable[[list[Any]], Sequence[ArrayLike]], items: Sequence[Any]
) -> list[Explanation]:
    """Attribute each item's logits to its paragraphs.

    `score` is any callable from a list of items to the logits of each. It is called once, with
    every item whole and with each paragraph erased, so it can batch them as it likes.
    """
    variants = []
    for item in items:
        variants += [item, *(erase(item, i) for i in range(len(item.paragraphs)))]
    scores = iter(score(variants))
    explanations = []
    for item in items:
        logits = np.array(list(islice(scores, 1 + len(item.paragraphs))), dtype=np.float32)
        # a[i, j] = l_j − l_j^(−i)
        explanations.append(Explanation(logits[0], logits[0] - logits[1:]))
    return explanations


def illogical(attributions: np.ndarray, label: int) -> np.ndarray:
    """How far each paragraph supports a wrong option or opposes the right one; else 0."""
    sign = np.where(np.arange(attributions.shape[1]) == label, -1, 1)
    return np.maximum(sign * attributions, 0)


def illogical_indexes(attributions: np.ndarray, label: int) -> np.ndarray:
    """For each option, its most illogical paragraph (the first, in a tie) or NONE."""
    nothing = np.zeros((1, attributions.shape[1]))  # as row 0, it wins when all are 0
    return np.vstack([nothing, illogical(attributions, label)]).argmax(axis=0) - 1


def illogical_score(attributions: np.ndarray, label: int) -> float:
    """The sum over the options of the largest illogical magnitude."""
    return float(illogical(attributions, label).max(axis=0, initial=0).sum())


def centred(attributions: np.ndarray) -> np.ndarray:
    """Without what a paragraph adds to all options alike, which changes no prediction."""
    return attributions - attributions.mean(axis=1, keepdims=True)


def extremes(attributions: np.ndarray) -> np.ndarray:
    """Each option's highest and lowest attribution [2, options].

    The illogical score of these two rows is that of all the paragraphs, under any label.
    """
    return np.stack([attributions.max(axis=0, initial=0), attributions.min(axis=0, initial=0)])
