"""Three wrong options for any question that has an answer."""

import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lib.data import Question
from lib.data.triplet import tokenise
from lib.metrics.generation import jaccard, same_words
from lib.models import erasing, forms, rejecting
from lib.models.rejecting import Distractor
from lib.models.selection import MAX_OVERLAP
from lib.tools.text import line, printable

if TYPE_CHECKING:
    from lib.models.generator import Generator
    from lib.models.prompted import PromptedReader

WANTED = 3
BEAMS = (10, 40)  # the second is for questions that the first leaves short
MAX_LENGTH = 40
CHUNK = 16


def distract(
    generator: "Generator | PromptedReader", questions: Sequence[Question]
) -> Iterator[list[str]]:
    """Each question's distractors, in order: three if they can be found, and none without an
    answer."""
    return ([one.text for one in wrong] for wrong in options(generator, questions))


def options(
    generator: "Generator | PromptedReader",
    questions: Sequence[Question],
    checker: "PromptedReader | None" = None,
) -> Iterator[list[Distractor]]:
    """The same, with each one's source and margin. A `checker` filters a trained generator's."""
    from lib.models.prompted import PromptedReader

    if isinstance(generator, PromptedReader):
        for question in questions:
            generator.samples_of(question)  # so that none is refused after minutes of work
        yield from (erasing.distractors(generator, q) if q.correct else [] for q in questions)
        return
    for start in range(0, len(questions), CHUNK):
        chunk = questions[start : start + CHUNK]
        wrong: dict[Question, list[Distractor]] = {question: [] for question in chunk}
        for beam in BEAMS:
            short = [q for q in wrong if q.correct and len(wrong[q]) < WANTED]
            for q, more in zip(short, generator.candidates(short, beam, MAX_LENGTH), strict=True):
                texts = [one.text for one in wrong[q]] + more
                wrong[q] = (
                    rejecting.checked(checker, q, [texts])
                    if checker
                    else [Distractor(x, forms.source(x, q)) for x in choose(texts, answers(q))]
                )
        yield from (wrong[question] for question in chunk)


def as_json(question: Question, wrong: Sequence[Distractor]) -> dict[str, Any]:
    """The fields that the manual lists."""
    sources = [None if one.source is None else question.paragraphs[one.source] for one in wrong]
    row = {"id": question.id, "distractors": [one.text for one in wrong], "sources": sources}
    return row | {"margins": [one.margin for one in wrong]}


def text(question: Question, wrong: Sequence[Distractor]) -> str:
    """The question, its answer, and each distractor with its margin and source."""
    rows = [line(f"[{question.id}] {question.text}", 200)]
    rows += [f"* {line(answer, 200)}" for answer in answers(question)]
    for one in wrong:
        margin = "" if one.margin is None else f"  (rejected by {one.margin:.1f})"
        rows.append(f"- {line(one.text, 200)}{margin}")
        if one.source is not None:
            rows.append(f"    from: {line(question.paragraphs[one.source])}")
    return "\n  ".join(rows)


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
    return [forms.ended(text, right[0].endswith(".")) for text in chosen[:WANTED]]


def with_distractors(question: Question, distractors: Sequence[str]) -> Question:
    """The question with these as its wrong options, shuffled by its id and text alone.

    It is fit for a spreadsheet: control characters become spaces.
    """
    right = answers(question)
    mixed = [*right, *distractors]
    random.Random(f"{question.id} {question.text}").shuffle(mixed)
    correct = tuple(j for j, option in enumerate(mixed) if option in right)
    name, text = printable(question.id), printable(question.text)
    paragraphs, shown = (tuple(map(printable, texts)) for texts in (question.paragraphs, mixed))
    return Question(name, paragraphs, text, shown, correct, question.multiple)
