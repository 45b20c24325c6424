"""What a distractor generator reads, and the tokeniser that makes it."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache

from lib.data import paragraphs
from lib.data.question import Question
from lib.errors import UserError

BLANK = "_"

_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class Triplet:
    """An article, a question and its answer, with the distractors that examiners wrote for it.

    Each text is tokens joined by single spaces. Case is kept for the taggers and pretrained
    models; the LSTM systems and the metrics fold it.
    """

    id: str
    passage_id: str
    sentences: tuple[str, ...]
    question: str
    answer: str
    distractors: tuple[str, ...] = ()

    @classmethod
    def of(cls, question: Question) -> "Triplet":
        """Tokenise a question, and strip a final blank. Its wrong options are the distractors."""
        if not question.correct:
            raise UserError(f"Question {question.id} has no answer, and distractors need one.")
        options = [tokenise(option) for option in question.options]
        return cls(
            question.id,
            question.passage_id,
            _sentences(question.paragraphs),
            re.sub(r" _[^\w]*$", "", tokenise(question.text)) or BLANK,
            options[question.correct[0]] or BLANK,
            tuple(text for index, text in enumerate(options) if index not in question.correct),
        )

    @property
    def texts(self) -> tuple[str, ...]:
        """All that an encoder reads."""
        return *self.sentences, self.question, self.answer


Row = tuple[Triplet, str]
"""A training example: a triplet and one of its distractors."""


def tokenise(text: str) -> str:
    """Split off punctuation and clitics. A run of underscores is one blank."""
    text = re.sub(r"_(?:\s*_)+", BLANK, text.translate(_PLAIN_QUOTES))
    return " ".join(_token().findall(text))


def length(text: str) -> int:
    """Tokens in a tokenised text."""
    return text.count(" ") + bool(text)


def detokenise(text: str) -> str:
    """Put normal spacing back."""
    quoted = text.rfind(' "') + 2  # no quotation closes later, and looking for one would be slow
    text = re.sub(r'" (.*?) "', r'"\1"', text[:quoted]) + text[quoted:]
    text = re.sub(r" (?=[.,;:!?%)\]]|n't\b|'(?:s|m|d|re|ve|ll)\b)|(?<=[(\[$£]) ", "", text)
    return re.sub(r"(?<=s) '(?= |$)", "'", re.sub(r"(?<=\w) ([-/]) (?=\w)", r"\1", text))


def as_prose(text: str, triplet: Triplet) -> str:
    """A lower-case distractor in normal case and spacing, opening as the answer does.

    A word gets capitals if the triplet never has it in lower case, and has it in mid-sentence.
    """
    sources = [source.split() for source in triplet.texts]
    seen = {word for words in sources for word in words}
    names = {word.lower(): word for words in sources for word in words[1:]} | {"i": "I"}
    words = [word if word in seen else names.get(word, word) for word in text.split()]
    prose = detokenise(" ".join(words))
    return prose[:1].upper() + prose[1:] if triplet.answer[0].isupper() else prose


@lru_cache(maxsize=64)
def _sentences(passage: tuple[str, ...]) -> tuple[str, ...]:
    sentences = (tokenise(text) for part in passage for text in paragraphs.sentences(part))
    return tuple(filter(None, sentences)) or (BLANK,)


@cache
def _token() -> re.Pattern[str]:
    """A word goes on through accents, vowel signs and joiners, none of which is in `\\w`."""
    codes = range(0x300, 0x20000)
    marks = "".join(chr(c) for c in codes if unicodedata.category(chr(c))[0] == "M")
    mark = rf"(?=[^\0-\x7f])[{marks}\u200c\u200d]"  # the lookahead spares English a long search
    word = rf"[^\W_]+(?:{mark}[^\W_]*)*"
    return re.compile(
        rf"""(?:Mrs?|Ms|Dr|St)\. | (?:[A-Za-z]\.){{2,}}           # Mr.  U.S.
        | \d+(?:[.,:]\d+)+                                        # 3,000  7:30
        | [^\W_]+(?=n't\b) | n't\b                                # do n't
        | (?:(?<=[^\W_])|(?<={mark}))'(?:s|m|d|re|ve|ll)\b        # she 's
        | {word}(?:'clock)? | \.{{3}} | -- | \S""",
        re.VERBOSE,
    )
