"""Sentences, and the rule by which Ju et al. cut a RACE article into paragraphs."""

import re

SHORT = 10  # a paragraph of fewer words joins the one before
LONG = 30  # once a paragraph has more words, the next sentence starts a new one

_STOP = re.compile(  # tried only at the start of a run of stops, or a long run takes minutes
    r"""(?<![.!?])[.!?]+["'”’)\]]*(?=\s+["'“‘(\[]*[A-Z0-9]|(?<=[a-z]{2}[.!?])[A-Z])"""
)
_ABBREVIATION = re.compile(
    r"\b(?:[A-HJ-Z]|[A-Za-z]\.[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|vs"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\Z"
)


def sentences(text: str, glued: bool = True) -> list[str]:
    """Cut English text at line ends, and at stops that a capital or a digit follows.

    RACE often leaves out the space after a stop ("He left.She stayed."). Without `glued`,
    such a word is kept whole.
    """
    pieces = []
    for line in text.splitlines():
        start = 0
        for stop in _STOP.finditer(line):
            at, end = stop.span()
            abbreviated = stop[0] == "." and _ABBREVIATION.search(line, max(0, at - 4), at)
            if not abbreviated and (glued or line[end].isspace()):
                pieces.append(line[start:end].strip())
                start = end
        pieces.append(line[start:].strip())
    return [sentence for sentence in pieces if sentence]


def split(article: str) -> tuple[str, ...]:
    """Cut the article's long lines, then join the short pieces. No word is lost or moved."""
    pieces: list[list[str]] = []
    for line in article.splitlines():
        pieces.append([])
        for sentence in sentences(line, glued=False):
            if len(pieces[-1]) > LONG:
                pieces.append([])
            pieces[-1] += sentence.split()

    paragraphs: list[list[str]] = []
    for piece in filter(None, pieces):
        if paragraphs and min(len(piece), len(paragraphs[-1])) < SHORT:
            paragraphs[-1] += piece  # only the first paragraph can itself be short
        else:
            paragraphs.append(piece)
    return tuple(" ".join(words) for words in paragraphs)
