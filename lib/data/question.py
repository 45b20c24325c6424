"""A multiple-choice question about a passage."""

import re
from dataclasses import dataclass, replace

from lib.config import digest
from lib.data.paragraphs import sentences
from lib.errors import UserError

MAX_PARAGRAPHS = 5_000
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
