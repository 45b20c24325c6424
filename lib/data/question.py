"""A multiple-choice question about a passage."""

import re
from dataclasses import dataclass, replace

from lib.config import digest
from lib.data.paragraphs import sentences
from lib.errors import UserError

MAX_CHARACTERS = 100_000  # in a passage, a question or an option
MAX_PARAGRAPHS = 5_000
MAX_OPTIONS = 26

_SURROGATE = re.compile("[\ud800-\udfff]")
_OTHER_STOPS = re.compile(r"(?<=[。！？।॥؟])(?![。！？।॥؟”’」』）)])")  # Chinese, Hindi, Arabic


@dataclass(frozen=True)
class Question:
    """A passage as paragraphs, a question about it, and its options.

    `correct` holds the indexes of the right options, and is empty when the answer is unknown.
    With `multiple`, as in MultiRC, each option is true or false on its own, so any number of
    them may be right.
    """

    id: str
    paragraphs: tuple[str, ...]
    text: str
    options: tuple[str, ...]
    correct: tuple[int, ...] = ()
    multiple: bool = False

    def __post_init__(self) -> None:
        for name in ("paragraphs", "options", "correct"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def answer(self) -> str:
        """The text of the first right option."""
        return self.options[self.correct[0]]

    @property
    def passage_id(self) -> str:
        """The same for all questions about one passage: what splits and bootstraps draw."""
        return digest(self.paragraphs)[:10]


def by_sentence(question: Question) -> Question:
    """The question with a passage of one block cut into sentences. Any other stays as it is."""
    if len(question.paragraphs) != 1:
        return question
    units = sentences(_OTHER_STOPS.sub("\n", question.paragraphs[0]), glued=False)
    if len(units) > MAX_PARAGRAPHS:
        raise UserError(
            f"Question {question.id!r}: the passage is over the limit of {MAX_PARAGRAPHS:,} "
            "sentences. Shorten it."
        )
    return replace(question, paragraphs=tuple(units) or question.paragraphs)


def in_sentences(question: Question) -> Question:
    """The question with its passage in sentences, whatever its paragraphs were."""
    return by_sentence(replace(question, paragraphs=("\n".join(question.paragraphs),)))


def check(question: Question, min_options: int = 2, place: str = "") -> None:
    """Refuse what no model can use. The message starts with `place`, or with the question's id."""
    count, least = len(question.options), 1 if question.multiple else min_options
    parts = (question.id, question.text, *question.options, *question.paragraphs)
    if not all(isinstance(part, str) for part in parts) or _SURROGATE.search("".join(parts)):
        fault = "the passage, question or an option is not valid text. Type it again."
    elif not (question.paragraphs and question.text):
        fault = f"the {'question' if question.paragraphs else 'passage'} is missing. Fill it in."
    elif max(sum(map(len, question.paragraphs)), *map(len, parts)) > MAX_CHARACTERS:
        fault = f"a text is over the limit of {MAX_CHARACTERS:,} characters. Shorten it."
    elif len(question.paragraphs) > MAX_PARAGRAPHS:
        fault = f"the passage is over the limit of {MAX_PARAGRAPHS:,} paragraphs. Shorten it."
    elif not least <= count <= MAX_OPTIONS:
        fault = f"a question needs {least} to {MAX_OPTIONS} options, and this has {count}."
    elif not set(question.correct) <= set(range(count)):
        fault = "the answer is none of the options. Give an option's capital letter."
    else:
        return
    raise UserError(f"{place or f'Question {question.id!r}'}: {fault}")
