"""Users' text, made safe to show."""

import re

# Control characters but tab and newline, codes that reorder text, and what UTF-8 or XML can't hold
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text with a space for each character that would act on a terminal, page or sheet."""
    return _UNPRINTABLE.sub(" ", text)


def line(words: str, width: int = 90) -> str:
    """Text as one printable line, cut to a width."""
    words = " ".join(printable(words).split())
    return words if len(words) <= width else words[: width - 1] + "…"
