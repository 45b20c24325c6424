"""From questions to token ids. Paragraphs are tokenised once, and inputs assembled from ids."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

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


def query(stem: str, option: str) -> str:
    """The option in the stem's blank, or after a stem that has none."""
    filled, blanks = BLANK.subn(lambda _: f" {option} ", stem, count=1)
    return " ".join((filled if blanks else f"{stem} {option}").split())


def spell_speaker(turn: str) -> str:
    """'W: Hello' becomes 'woman: Hello', in the words that the questions use."""
    return re.sub(r"^([MWFmwf])\s*:", lambda tag: SPEAKERS[tag[1].lower()] + ":", turn)


class Assembler:
    """Turns questions into samples, and samples into the inputs that the tokeniser would give."""

    def __init__(
        self, tokenizer: Any, max_tokens: int, question_first: bool, spell_speakers: bool
    ) -> None:
        self.tokenizer = tokenizer
        self.max_tokens = min(max_tokens, tokenizer.model_max_length)
        self.spell_speakers = spell_speakers
        self.alone = False  # whether the reader judges every option on its own
        self._encode = lru_cache(4096)(self._tokenise)
        # Any pair shows where this tokeniser puts its special tokens, and each part's type.
        pair = tokenizer("a", "b", return_token_type_ids=True)
        order = {0: QUERY, 1: PASSAGE} if question_first else {0: PASSAGE, 1: QUERY}
        self.template: list[tuple[int, int, int]] = []
        for token, kind, side in zip(
            pair["input_ids"], pair["token_type_ids"], pair.sequence_ids(), strict=True
        ):
            part = order.get(side, SPECIAL)
            if part == SPECIAL or part not in [seen for *_, seen in self.template]:
                self.template.append((token, kind, part))
        self.specials = len(self.template) - 2

    def samples(self, question: Question) -> list[Sample]:
        """One sample, or one per option where each is judged on its own."""
        queries = tuple(self._encode(query(question.text, o))[0] for o in question.options)
        if not (question.multiple or self.alone):
            label = question.correct[0] if question.correct else None
            return [self._sample(question, None, queries, label)]
        return [
            self._sample(question, j, (ids,), RIGHT if j in question.correct else WRONG)
            for j, ids in enumerate(queries)
        ]

    def inputs(self, sample: Sample) -> list[Input]:
        """The sample's sequences, one per query."""
        passage: Ids = ()
        for paragraph in sample.paragraphs:
            passage += paragraph.inside if passage else paragraph.opening
        return [self._join(passage[: sample.room], ids) for ids in sample.queries]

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
            ids, ends = self._encode(f" {text}" if i else text)
            if used < room:
                kept = ids[: room - used]
                if len(kept) < len(ids):
                    text = text[: ends[len(kept) - 1] - bool(i)]
                # Only the first two paragraphs can open the passage when one is erased.
                window.append(Paragraph(kept, self._encode(text)[0] if i == 1 else kept))
            used += len(ids)
        return Sample(question, option, tuple(window), queries, label, fixed + used, room)

    def _tokenise(self, text: str) -> tuple[Ids, Ids]:
        """The ids, and where each token ends in the text."""
        found = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return tuple(found["input_ids"]), tuple(end for _, end in found["offset_mapping"])

    def _join(self, passage: Ids, query_ids: Ids) -> Input:
        ids: Ids = ()
        types: Ids = ()
        parts: Ids = ()
        for token, kind, part in self.template:
            piece = {PASSAGE: passage, QUERY: query_ids, SPECIAL: (token,)}[part]
            ids += piece
            types += (kind,) * len(piece)
            parts += (part,) * len(piece)
        return Input(ids, types, parts)
