"""Distractors with no training: erase the evidence, ask again, and keep what the reader rejects.

The method is ours. It uses Part I's attributions for Part II's job.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

import numpy as np

from lib.data import Question
from lib.metrics.words import closest
from lib.models import forms
from lib.models.rejecting import Distractor, checked

if TYPE_CHECKING:
    from lib.models.prompted import PromptedReader

OPEN = "Read the text and answer the question in a few words."
LIST = "Write a multi-choice question for the following article:"
WRONG = "Write a plausible but incorrect answer to the question."
TRUE = "Write a short sentence that follows from the text."
NEXT_OPTION = r"\n|(?<![A-Z])C\b|Answer:"  # T5 writes no line ends
SUSPECTS, SOURCES = 4, 6  # how many paragraphs are erased in turn, and are written from
TEMPERATURES = 0.8, 1.3  # the second is for a question that the first leaves short


def distractors(reader: "PromptedReader", question: Question) -> list[Distractor]:
    """Up to three wrong options that differ from each other and match the answer's form."""
    erased = evidence(reader, question)
    rest = [text for text in question.paragraphs if text not in erased]
    return checked(reader, question, (candidates(reader, question, rest, t) for t in TEMPERATURES))


def evidence(reader: "PromptedReader", question: Question) -> set[str]:
    """The paragraphs behind the answer, among those that share most words with it."""
    read = closest(f"{question.text} {question.answer}", question.paragraphs, 2 * SUSPECTS)
    suspects = closest(f"{question.text} {question.answer}", read, SUSPECTS)
    passages = [tuple(text for text in read if text != gone) for gone in (None, *suspects)]
    asked = [replace(question, paragraphs=passage) for passage in passages]
    prompts = [reader.assembler.judging(one, question.correct[0]) for one in asked]
    whole, *others = (yes for yes, _ in reader.score(prompts))
    support = whole - np.array(others)
    least = min(support.max(), support.max() / 2)
    return {text for text, own in zip(suspects, support, strict=True) if own >= least}


def candidates(
    reader: "PromptedReader", question: Question, rest: Sequence[str], temperature: float
) -> list[str]:
    """What the model answers from the `rest` of the passage, how it would go on with the list of
    options, and what it offers when it is asked to be wrong."""
    answer, prompt = question.answer, reader.assembler.prompt
    near = closest(f"{question.text} {answer}", rest, SOURCES)
    length = 6 + 3 * len(reader.assembler.start(answer)) // 2
    lead_in, opening = forms.lead_in(question.text), forms.opening(answer)
    first = temperature == TEMPERATURES[0]

    def replies(
        instruction: str, passages: Iterable[Sequence[str]], query: str, start: str, count: int
    ) -> Iterable[str]:
        asked = [replace(question, paragraphs=tuple(passage)) for passage in passages]
        prompts = [prompt(one, instruction, query) for one in asked]
        heat = 0 if first and count == 1 else temperature
        until = NEXT_OPTION if instruction == LIST else r"\n"
        return chain.from_iterable(reader.write(prompts, length, start, count, heat, until))

    def answers(text: str, passages: Iterable[Sequence[str]]) -> list[str]:
        # The reply is made to start as the answer does, after any sentence that it finishes.
        start = f"{lead_in} {opening}".strip()
        return [opening + x for x in replies(OPEN, passages, f"Question: {text}", start, 1)]

    alone = [[text] for text in near]
    if forms.asks_for_false(question.text):  # so the wrong options must be true
        if forms.stands_alone(answer):
            return [*replies(TRUE, alone, "Sentence:", "", 2)]
        return answers(forms.affirmed(question.text), [near, *alone])
    listed = f"Question: {question.text}\nOptions:\nA {answer}\nB"
    wrong = f"Question: {question.text}\nCorrect answer: {answer}\nIncorrect answer:"
    kinds = (
        forms.other_numbers(answer, rest),
        forms.other_names(answer, question.paragraphs),
        replies(LIST, [["Article:", *near]], "", listed, 12),
        answers(question.text, alone),
        [opening + text for text in replies(WRONG, [near], wrong, opening, 6)],
    )
    return [text for texts in zip_longest(*kinds) for text in texts if text]
