"""The check that an option is wrong, for the candidates of any generator."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lib.data import Question
from lib.metrics.words import closest, content
from lib.models import forms

if TYPE_CHECKING:
    from lib.models.prompted import PromptedReader

ENTAILS = (
    "Does the premise entail the hypothesis?\nOPTIONS:\n- yes\n- it is not possible to tell\n- no"
)
LIKELY = 0.25  # an option that follows from passage and answer with this probability may be right
CLEAR = 2.0  # logits by which the reader should prefer the answer, in both orders of the options
TRIED = 12  # the most candidates of one round that are put to the reader


class Distractor(NamedTuple):
    """A wrong option, where it was drawn from, and how clearly the reader rejects it."""

    text: str
    source: int | None = None  # the index of a paragraph
    margin: float | None = None  # the answer's logit minus its own; None if nobody checked


def checked(
    reader: "PromptedReader", question: Question, rounds: Iterable[Sequence[str]]
) -> list[Distractor]:
    """Up to three texts that fit the answer's form, that the reader rejects, and that differ from
    each other. A later round of texts is asked for only if the earlier ones give too few."""
    seen: list[str] = []
    rejected: list[Distractor] = []
    # A reader counts badly, and seldom finds the false one among true statements. There its
    # margin is reported, and decides nothing.
    unsure = forms.asks_for_false(question.text) or forms.counts(question.answer)
    least = -np.inf if unsure else 0
    for texts in rounds:
        known = len(seen)
        for text in (forms.like(text, question.answer) for text in texts):
            if forms.fits(text, question) and not any(forms.restates(text, old) for old in seen):
                seen.append(text)
        wrong = _wrong(reader, question, _best_first(reader, question, seen[known:])[:TRIED])
        while some := [*islice(wrong, 3)]:
            for text, margin in zip(some, margins(reader, question, some), strict=True):
                if margin > least:
                    rejected.append(Distractor(text, forms.source(text, question), margin))
            clear = [one for one in rejected if (one.margin or 0) >= CLEAR + least]
            if len(varied := _varied(clear, question.answer)) >= 3:
                return varied[:3]
        if len(rejected) >= 3:
            break
    rejected.sort(key=lambda one: -min(one.margin or 0, CLEAR))
    return list(dict.fromkeys([*_varied(rejected, question.answer), *rejected]))[:3]


def follows(reader: "PromptedReader", question: Question, text: str) -> float:
    """The probability that an option follows from the answer and the three closest paragraphs."""
    premise = closest(f"{question.text} {text}", question.paragraphs, 3)
    if not forms.asks_for_false(question.text):
        premise += (forms.statement(question.text, question.answer),)
    claim = forms.statement(forms.affirmed(question.text), text)
    prompt = reader.assembler.prompt(
        replace(question, paragraphs=premise), "Premise:", f"Hypothesis: {claim}\n\n{ENTAILS}"
    )
    (logits,) = reader.score([replace(prompt, replies=("yes", "it", "no"))])
    return float(1 / np.exp(logits - logits[0]).sum())


def margins(reader: "PromptedReader", question: Question, texts: Sequence[str]) -> list[float]:
    """The answer's logit minus each text's, when they are the options: the lower of two orders."""
    options = question.answer, *texts
    orders = [replace(question, options=options[::way], multiple=False) for way in (1, -1)]
    first, last = reader.score([reader.samples_of(one)[0] for one in orders])
    return np.minimum(first[0] - first, last[-1] - last[::-1])[1:].tolist()


def _wrong(reader: "PromptedReader", question: Question, texts: list[str]) -> Iterator[str]:
    """Those that are false; or true, where the question asks which is false."""
    for text in texts:
        true = follows(reader, question, text)
        if (1 - true if forms.asks_for_false(question.text) else true) < LIKELY:
            yield text


def _best_first(reader: "PromptedReader", question: Question, texts: list[str]) -> list[str]:
    """First those that read like the answer. Among them, those that seem right without the
    passage, which are the fluent and plausible ones; drawing on the passage is worth a logit."""
    blind = replace(question, paragraphs=(), options=tuple(texts), correct=())
    logits = reader.score([reader.assembler.judging(blind, j) for j in range(len(texts))])
    seems = {
        text: yes - no + (forms.source(text, question) is not None)
        for text, (yes, no) in zip(texts, logits, strict=True)
    }
    return sorted(texts, key=lambda text: (forms.unlike(text, question.answer), -seems[text]))


def _varied(options: list[Distractor], answer: str) -> list[Distractor]:
    """Those that share, apart from numbers and the answer's words, none of an earlier one's."""
    seen: set[str] = set()
    kept = []
    for option in options:
        new = {word for word in content(option.text) - content(answer) if not word.isdigit()}
        if not new & seen:
            kept.append(option)
            seen |= new
    return kept
