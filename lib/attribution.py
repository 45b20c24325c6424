"""Attribution to paragraphs, and which of its values are illogical (Ju et al. 2021, 3.2).

A method is any function from a reader and a list of questions to a list of `Explanation`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lib import progress
from lib.errors import UserError

NONE = -1  # the index of an option that has no illogical attribution
CHUNK = 32  # samples that are explained together, which bounds the memory


class Explanation(NamedTuple):
    """Logits [options] for the whole passage, and attributions [paragraphs, options].

    Where each option is judged alone, as in MultiRC, both have one more axis, for its two logits:
    right, then wrong.
    """

    logits: np.ndarray
    attributions: np.ndarray


def erase(item: Any, i: int) -> Any:
    """A copy of a question, or any dataclass with `paragraphs`, without paragraph i."""
    return replace(item, paragraphs=item.paragraphs[:i] + item.paragraphs[i + 1 :])


def leave_one_out(
    score: Callable[[list[Any]], Sequence[ArrayLike]], items: Sequence[Any]
) -> list[Explanation]:
    """Attribute each item's logits to its paragraphs.

    `score` is any callable from a list of items to the logits of each. It gets many at once, whole
    and with each paragraph erased, so it can batch them as it likes. If it is a reader's `score`,
    a long passage is cut once, before any erasure, and the paragraphs beyond the cut get 0.
    """

    def explain(chunk: list[Any]) -> Iterator[Explanation]:
        variants = []
        for item in chunk:
            variants += [item, *(erase(item, i) for i in range(len(item.paragraphs)))]
        scores = iter(score(variants))
        for item in chunk:
            logits = np.array(list(islice(scores, 1 + len(item.paragraphs))), dtype=np.float32)
            # a[i, j] = l_j − l_j^(−i)
            yield Explanation(logits[0], logits[0] - logits[1:])

    return _in_chunks(explain, items, reader=getattr(score, "__self__", None))


def erasure(reader: Any, questions: Sequence[Any]) -> list[Explanation]:
    """The paper's method: how far each logit falls when a paragraph is left out."""
    return leave_one_out(reader.score, questions)


def gradient(reader: Any, questions: Sequence[Any], weight: float = 0.5) -> list[Explanation]:
    """A quick estimate of erasure, from one backward pass for all paragraphs.

    Attention to paragraph i is scaled by m_i, so that 1 keeps it and 0 hides it. The attribution
    is the slope a[i, j] = ∂l_j / ∂m_i, taken where every m is `weight`.
    """
    if not hasattr(reader, "slopes"):
        raise UserError("The gradient method needs a reader's attention. Use the method `erasure`.")

    def explain(samples: list[Any]) -> Iterator[Explanation]:
        return map(Explanation, reader.score(samples), reader.slopes(samples, weight))

    return _in_chunks(explain, questions, reader)


METHODS = {"erasure": erasure, "gradient": gradient}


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


def by_sample(explanation: Explanation, samples: Sequence[Any]) -> list[Explanation]:
    """A question's explanation as one for each of its samples, without the rows beyond the cut."""
    logits, a = (np.asarray(part, dtype=np.float32) for part in explanation)
    question, alone = samples[0].question, samples[0].option is not None
    shape = (len(question.paragraphs), len(question.options), 2)[: 2 + alone]
    if (logits.shape, a.shape) != (shape[1:], shape) or not np.isfinite(a).all():
        raise UserError(
            f"Question {question.id} needs finite logits of shape {shape[1:]} and attributions of "
            f"shape {shape}, and its explanation has {logits.shape} and {a.shape}."
        )
    if not alone:
        return [Explanation(logits, a[: len(samples[0].paragraphs)])]
    return [
        Explanation(logits[one.option], a[: len(one.paragraphs), one.option]) for one in samples
    ]


def _by_question(explanations: list[Explanation], samples: Sequence[Any]) -> Explanation:
    """The reverse of `by_sample`."""
    count = len(samples[0].question.paragraphs)
    tables = [np.pad(a, ((0, count - len(a)), (0, 0))) for _, a in explanations]
    if samples[0].option is None:
        return Explanation(explanations[0].logits, tables[0])
    return Explanation(np.stack([one.logits for one in explanations]), np.stack(tables, axis=1))


def _in_chunks(
    explain: Callable[[list[Any]], Iterator[Explanation]], items: Sequence[Any], reader: Any
) -> list[Explanation]:
    """Explain the items a few at a time. With a reader, its samples stand in for questions."""
    ahead, behind = tee(map(getattr(reader, "samples_of", lambda item: [item]), items))
    queue = chain.from_iterable(ahead)
    explanations: list[Explanation] = []

    def results() -> Iterator[Explanation]:
        while chunk := list(islice(queue, CHUNK)):
            yield from explain(chunk)
            bar.update(len(explanations) - bar.n)

    with progress.bar("attribute", len(items)) as bar:
        explained = results()
        for item, samples in zip(items, behind, strict=True):
            own = list(islice(explained, len(samples)))
            explanations.append(own[0] if samples[0] is item else _by_question(own, samples))
        bar.update(len(items) - bar.n)
    return explanations
