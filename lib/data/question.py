"""A multiple-choice question about a passage."""

from dataclasses import dataclass

from lib.config import digest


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
