"""The words that texts share."""

import re
from collections.abc import Sequence

import numpy as np

from lib.data.distractors import STOP_WORDS


def words(text: str) -> list[str]:
    """A text's words in lower case, without punctuation."""
    return re.findall(r"\w+", text.lower())


def content(text: str) -> set[str]:
    """Its distinct words, apart from stop words."""
    return set(words(text)) - STOP_WORDS


def overlap(text: str, sentences: Sequence[str]) -> np.ndarray:
    """How many of those each sentence shares with the text."""
    own = content(text)
    return np.array([len(own & content(sentence)) for sentence in sentences], np.int16)


def closest(text: str, sentences: Sequence[str], count: int) -> tuple[str, ...]:
    """The `count` sentences that share most words with the text, in their own order."""
    best = np.argsort(-overlap(text, sentences), kind="stable")[:count]
    return tuple(sentences[i] for i in sorted(best))
