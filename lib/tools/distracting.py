"""Three wrong options for any question that has an answer."""

import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lib.data import Question
from lib.data.triplet import tokenise
from lib.metrics.generation import jaccard, same_words
from lib.models.selection import MAX_OVERLAP
from lib.tools.text import printable

if TYPE_CHECKING:
    from lib.models.generator import Generator

WANTED = 3
BEAMS = (10, 40)  # the second is for questions that the first leaves short
MAX_LENGTH = 40
CHUNK = 16


def distract(generator: "Generator", questions: Sequence[Question]) -> Iterator[list[str]]:
    """Each question's distractors, in order: three if they can be found, and none without an
    answer."""
    for start in range(0, len(questions), CHUNK):
        chunk = questions[start : start + CHUNK]
        wrong: dict[Question, list[str]] = {question: [] for question in chunk}
        for beam in BEAMS:
            short = [q for q in wrong if q.correct and len(wrong[q]) < WANTED]
            for q, more in zip(short, generator.candidates(short, beam, MAX_LENGTH), strict=True):
                wrong[q] = choose(wrong[q] + more, answers(q))
        yield from (wrong[question] for question in chunk)


def answers(question: Question) -> list[str]:
    """The text of the right options."""
    return [question.options[j] for j in question.correct]


def choose(candidates: Sequence[str], right: Sequence[str]) -> list[str]:
    """The best three that differ from the answers and from each other, if possible in over half
    their words. They end as the answer does, so that a full stop doesn't give it away."""
    words = {text: tokenise(text).lower() for text in ("", *right, *candidates)}
    chosen: list[str] = []
    for overlap in (MAX_OVERLAP, 2):
        for text in candidates:
            new = not any(same_words(words[text], words[old]) for old in ("", *right, *chosen))
            if new and all(jaccard(words[text], words[old]) < overlap for old in chosen):
                chosen.append(text)
    return [_ended(text, right[0].endswith(".")) for text in chosen[:WANTED]]


def _ended(text: str, stop: bool) -> str:
    if words_end := tokenise(text).endswith(" ."):  # the stop of "p.m." is part of its word
        text = text.removesuffix(".")
    return text + "." * (stop and (words_end or text[-1] not in ".?!"))


def with_distractors(question: Question, distractors: Sequence[str]) -> Question:
    """The question with these as its wrong options, shuffled by its id and text alone.

    It is fit for a spreadsheet: control characters become spaces.
    """
    right = answers(question)
    options = [*right, *distractors]
    random.Random(f"{question.id} {question.text}").shuffle(options)
    correct = tuple(j for j, option in enumerate(options) if option in right)
    name, text = printable(question.id), printable(question.text)
    paragraphs, shown = (tuple(map(printable, texts)) for texts in (question.paragraphs, options))
    return Question(name, paragraphs, text, shown, correct, question.multiple)
