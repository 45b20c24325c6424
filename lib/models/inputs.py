"""From questions to token ids. Paragraphs are tokenised once, and inputs assembled from ids."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from lib import progress
from lib.data import Question
from lib.errors import UserError

Ids = tuple[int, ...]
PASSAGE, QUERY, SPECIAL = 1, 2, 0
RIGHT, WRONG = 0, 1  # the two logits of an option that is judged on its own
BLANK = re.compile(r"(?!(?<=[^\W_])_[^\W_])_+")  # underscores, but not one inside a word
SPEAKERS = {"m": "man", "w": "woman", "f": "woman"}


class Paragraph(NamedTuple):
    """Ids after a space and at the start of the passage: byte-level tokenisers tell them apart."""

    inside: Ids
    opening: Ids


class Input(NamedTuple):
    """One sequence for the encoder. `parts` marks each token PASSAGE, QUERY or SPECIAL."""

    ids: Ids
    types: Ids
    parts: Ids


@dataclass(frozen=True)
class Sample:
    """What the reader classifies: a question, or one option of a MultiRC question."""

    question: Question
    option: int | None  # which option, if it is judged on its own
    paragraphs: tuple[Paragraph, ...]  # those inside the window
    queries: tuple[Ids, ...]  # question and option, one per sequence
    label: int | None  # the index of the correct logit
    tokens: int  # the longest sequence, before any cut
    room: int  # how many passage tokens fit


def query(stem: str, option: str, every_blank: bool = False) -> str:
    """The option in the stem's first blank, or after a stem that has none.

    With `every_blank`, an option that has a part for each blank ("nine; bread") fills them all.
    """
    parts = re.split("[;；]", option)
    if not every_blank or len(parts) != len(BLANK.findall(stem)):
        parts = [option]
    filled, blanks = BLANK.subn(lambda _: f" {parts.pop(0)} ", stem, count=len(parts))
    return " ".join((filled if blanks else f"{stem} {option}").split())


def spell_speaker(turn: str) -> str:
    """'W: Hello' becomes 'woman: Hello', in the words that the questions use."""
    return re.sub(r"^([MWFmwf])\s*:", lambda tag: SPEAKERS[tag[1].lower()] + ":", turn)


class UnknownWords:
    """Warns, once, about a passage that a tokeniser can't spell."""

    def __init__(self, tokenizer: Any) -> None:
        self.token, self.warned = tokenizer.unk_token_id, False

    def check(self, question: Question, passage: Ids) -> None:
        """Warn if over a quarter of the tokens are unknown."""
        unknown = passage.count(self.token)
        if 4 * unknown > len(passage) and not self.warned:
            self.warned = True
            progress.say(
                f"Warning: {unknown / len(passage):.0%} of the tokens in question {question.id}'s "
                "passage are unknown to this model, so it can't read such passages and its "
                "answers mean little. Use a model that knows their language."
            )


class Assembler:
    """Turns questions into samples, and samples into the inputs that the tokeniser would give."""

    def __init__(
        self,
        tokenizer: Any,
        max_tokens: int,
        question_first: bool,
        spell_speakers: bool,
        every_blank: bool = False,
    ) -> None:
        self.tokenizer = tokenizer
        self.max_tokens = min(max_tokens, tokenizer.model_max_length)
        self.spell_speakers, self.every_blank = spell_speakers, every_blank
        self.alone = False  # whether the reader judges every option on its own
        self._unknown = UnknownWords(tokenizer)
        self._encode = lru_cache(4096)(self._tokenise)
        # Any pair shows where this tokeniser puts its special tokens, and each part's type.
        pair = tokenizer("a", "b", return_token_type_ids=True, return_special_tokens_mask=True)
        first, second = (QUERY, PASSAGE) if question_first else (PASSAGE, QUERY)
        parts = iter([first] * len(self._encode("a")) + [second] * len(self._encode("b")))
        self.template: list[tuple[int, int, int]] = []
        for token, kind, special in zip(
            pair["input_ids"], pair["token_type_ids"], pair["special_tokens_mask"], strict=True
        ):
            part = SPECIAL if special else next(parts)
            if part == SPECIAL or part not in [seen for *_, seen in self.template]:
                self.template.append((token, kind, part))
        self.specials = len(self.template) - 2

    def samples(self, question: Question) -> list[Sample]:
        """One sample, or one per option where each is judged on its own."""
        texts = [query(question.text, option, self.every_blank) for option in question.options]
        queries = tuple(map(self._encode, texts))
        if not (question.multiple or self.alone):
            label = question.correct[0] if question.correct else None
            return [self._sample(question, None, queries, label)]
        return [
            self._sample(question, j, (ids,), RIGHT if j in question.correct else WRONG)
            for j, ids in enumerate(queries)
        ]

    def inputs(self, sample: Sample) -> list[Input]:
        """The sample's sequences, one per query."""
        passage = tuple(chain.from_iterable(self._pieces(sample)))[: sample.room]
        return [self.join(passage, ids) for ids in sample.queries]

    def owners(self, sample: Sample) -> list[int]:
        """The paragraph that each of the passage's tokens belongs to."""
        return [i for i, piece in enumerate(self._pieces(sample)) for _ in piece][: sample.room]

    def join(self, passage: Ids, query_ids: Ids) -> Input:
        """Passage and query in their order, among the special tokens."""
        ids: Ids = ()
        types: Ids = ()
        parts: Ids = ()
        for token, kind, part in self.template:
            piece = {PASSAGE: passage, QUERY: query_ids, SPECIAL: (token,)}[part]
            ids += piece
            types += (kind,) * len(piece)
            parts += (part,) * len(piece)
        return Input(ids, types, parts)

    def _pieces(self, sample: Sample) -> Iterator[Ids]:
        begun = False
        for paragraph in sample.paragraphs:
            yield paragraph.inside if begun else paragraph.opening
            begun = begun or bool(paragraph.opening)

    def _sample(
        self, question: Question, option: int | None, queries: tuple[Ids, ...], label: int | None
    ) -> Sample:
        """Cut the passage once, to fit the longest option, before anything is erased."""
        fixed = self.specials + max(map(len, queries))
        room = self.max_tokens - fixed
        if room < 1:
            raise UserError(
                f"Question {question.id}: the question and its longest option take {fixed} "
                f"tokens, which leaves none of {self.max_tokens} for the passage. Shorten them, "
                "or raise max_tokens."
            )
        window, used = [], 0
        for i, text in enumerate(question.paragraphs):
            text = (spell_speaker(text) if self.spell_speakers else text).strip()
            ids = self._encode(f" {text}" if i else text)
            if used < room:
                kept = ids[: room - used]
                # Only the first two paragraphs can open the passage when one is erased.
                window.append(Paragraph(kept, self._opening(text, len(kept)) if i == 1 else kept))
            used += len(ids)
        self._check(question, window)
        return Sample(question, option, tuple(window), queries, label, fixed + used, room)

    def _opening(self, text: str, count: int) -> Ids:
        """The ids that a paragraph's first `count` tokens have when no space comes before them."""
        if not self.tokenizer.is_fast:  # it can't say where a token ends
            return self._encode(text)[:count]
        if count < len(self._encode(f" {text}")):
            inside = self.tokenizer(
                f" {text}", add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )
            text = text[: inside["offset_mapping"][count - 1][1] - 1]
        return self._encode(text)

    def _check(self, question: Question, window: list[Paragraph]) -> None:
        if len(window) > self.max_tokens:  # erasing each in turn would take very long
            raise UserError(
                f"Question {question.id}: {sum(not p.inside for p in window):,} of its paragraphs "
                "hold nothing that the model reads. Remove them."
            )
        self._unknown.check(question, tuple(chain.from_iterable(p.inside for p in window)))

    def _tokenise(self, text: str) -> Ids:
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
