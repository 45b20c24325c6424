"""Distractors with no training: erase the evidence, ask again, and keep what the reader rejects.

The method is ours. It uses Part I's attributions for Part II's job.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lib.data import Question
from lib.metrics.words import content, overlap
from lib.models import forms

if TYPE_CHECKING:
    from lib.models.prompted import PromptedReader

OPEN = "Read the text and answer the question in a few words."
WRONG = "Write a plausible but incorrect answer to the question."
FALSE = "Write a sentence that contradicts the text."
WHICH_IS_TRUE = re.compile(r"\b(true|right|correct|learn|know|infer\w*)\b", re.IGNORECASE)
WHICH_IS_NOT = re.compile(r"\b(?i:not (true|right|correct|mentioned)|false|except)\b")
CLEAR = 2.0  # logits by which the reader must prefer the answer, in both orders of the options
SUSPECTS, SOURCES = 4, 8  # the most paragraphs that are erased in turn, and that are read alone
TRIED = 15  # the most candidates that are put to the reader


class Distractor(NamedTuple):
    """A wrong option, where it was drawn from, and how clearly the reader rejects it."""

    text: str
    source: int | None = None  # the index of a paragraph
    margin: float | None = None  # the answer's logit minus its own; None if nobody checked


def distractors(reader: "PromptedReader", question: Question) -> list[Distractor]:
    """Up to three wrong options that differ from each other and match the answer's form."""
    return checked(reader, question, candidates(reader, question, evidence(reader, question)))


def evidence(reader: "PromptedReader", question: Question) -> set[int]:
    """The paragraphs behind the answer, among those that share most words with it."""
    prompt = reader.assembler.judging(question, question.correct[0])
    shared = overlap(f"{question.text} {_answer(question)}", prompt.paragraphs)
    suspects = np.argsort(-shared, kind="stable")[:SUSPECTS].tolist()
    erased = [replace(prompt, paragraphs=_without(prompt.paragraphs, {i})) for i in suspects]
    whole, *others = (yes for yes, _ in reader.score([prompt, *erased]))
    support = whole - np.array(others)
    return {suspects[support.argmax()], *np.array(suspects)[support > support.max() / 2].tolist()}


def candidates(reader: "PromptedReader", question: Question, erased: set[int]) -> list[str]:
    """What the model answers without the evidence, and what it offers when asked to be wrong."""
    answer, rest = _answer(question), _without(question.paragraphs, erased)
    closest = [rest[i] for i in np.argsort(-overlap(question.text, rest), kind="stable")[:SOURCES]]
    length, lead_in = 8 + 3 * len(answer.split()), forms.lead_in(question.text)

    def replies(instruction: str, passages: Iterable[Sequence[str]], beam: int) -> list[str]:
        ending = f"Correct answer: {answer}\nIncorrect answer:" * (instruction == WRONG)
        asked = [replace(question, paragraphs=tuple(passage)) for passage in passages]
        prompts = [reader.assembler.ask(one, instruction, ending) for one in asked]
        if instruction == FALSE:
            prompts = [replace(prompt, query="Contradiction:") for prompt in prompts]
        # The reply is made to start as the answer does, after any sentence that it finishes.
        start = f"{lead_in * (instruction == OPEN)} {forms.opening(answer)}".strip()
        written = reader.write(prompts, length, start * (instruction != FALSE), beam)
        return [text.removeprefix(lead_in).strip() for text in chain.from_iterable(written)]

    alone = [[text] for text in closest]
    if WHICH_IS_NOT.search(question.text):  # the wrong options must be true
        kinds = [[*rest], replies(OPEN, alone, 1)]
    elif WHICH_IS_TRUE.search(question.text) and len(answer.split()) > 3:
        kinds = [replies(FALSE, alone, 1), replies(WRONG, [[]], 4)]
    else:
        kinds = [[*forms.other_numbers(answer, rest)], replies(OPEN, [rest], 4)]
        kinds += [replies(OPEN, alone, 1), replies(WRONG, [[]], 10)]
    return [text for texts in zip_longest(*kinds) for text in texts if text]


def checked(reader: "PromptedReader", question: Question, texts: Sequence[str]) -> list[Distractor]:
    """The first three texts that fit the answer's form, that the reader clearly rejects, and that
    differ from each other. The texts may come from any generator."""
    answer = _answer(question)
    fit: list[str] = []
    for text in texts:
        if forms.fits(text, question) and not any(forms.restates(text, old) for old in fit):
            fit.append(forms.like(text, answer))
    # First come those that read like the answer, and among them those that draw on the passage.
    fit.sort(
        key=lambda x: (forms.shape(x) != forms.shape(answer), forms.source(x, question) is None)
    )
    del fit[TRIED:]
    rejected: list[Distractor] = []
    for start in range(0, len(fit), 3):
        some = fit[start : start + 3]
        for text, margin in zip(some, margins(reader, question, some), strict=True):
            rejected += [Distractor(text, forms.source(text, question), margin)] * (margin >= CLEAR)
        if len(varied := _varied(rejected, answer)) >= 3:
            return varied[:3]
    return list(dict.fromkeys([*_varied(rejected, answer), *rejected]))[:3]


def margins(reader: "PromptedReader", question: Question, texts: Sequence[str]) -> list[float]:
    """The answer's logit minus each text's, when they are the options: the lower of two orders."""
    options = _answer(question), *texts
    orders = [replace(question, options=options[::way], multiple=False) for way in (1, -1)]
    first, last = reader.score([reader.samples_of(one)[0] for one in orders])
    return np.minimum(first[0] - first, last[-1] - last[::-1])[1:].tolist()


def _varied(options: list[Distractor], answer: str) -> list[Distractor]:
    """Those that share, apart from the answer's words, none of an earlier one's."""
    seen: set[str] = set()
    kept = []
    for option in options:
        if not (new := content(option.text) - content(answer)) & seen:
            kept.append(option)
            seen |= new
    return kept


def _answer(question: Question) -> str:
    return question.options[question.correct[0]]


def _without(paragraphs: tuple[str, ...], erased: set[int]) -> tuple[str, ...]:
    return tuple(text for i, text in enumerate(paragraphs) if i not in erased)
