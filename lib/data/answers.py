"""Which option an answer means: by its letter, its text or its number, as the whole file does."""

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from lib.data.columns import Unclear

Style = str | int
"""A way to give answers: "letter", "text", or a position that counts from 0 or from 1."""
Meanings = dict[Style, set[int]]
"""The options that one answer could mean, in each style that fits it."""

SEVERAL = "If several options may be right, add a column called 'multiple' that says true."

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_LABELLED = re.compile(r"\(?([A-Za-z])(?:[):]|\.(?![A-Z]\.))\s*(\S.*)", re.S)
_POSITION = re.compile(r"([0-9]{1,2})(?:\.0+)?")  # pandas writes 2.0 if a cell is empty


def labelled(options: Sequence[Sequence[str]]) -> bool:
    """Whether most of a file's questions have their letters typed into their options."""
    return 2 * sum(without_labels(one) != tuple(one) for one in options) > len(options)


def without_labels(options: Sequence[str]) -> tuple[str, ...]:
    """The options without "(A)", "B." and so on, if each starts with its own letter."""
    labels = zip(LETTERS, map(_LABELLED.fullmatch, options), strict=False)
    texts = [label[2] for letter, label in labels if label and label[1].upper() == letter]
    return tuple(texts if len(texts) == len(options) > 1 else options)


def meanings(answer: str, options: Sequence[str]) -> Meanings:
    """All that an answer could mean."""

    def like(text: str) -> set[int]:
        words = text.casefold().split()
        return {i for i, option in enumerate(options) if option.casefold().split() == words}

    styles: Meanings = {"text": {i for i, option in enumerate(options) if option == answer}}
    if letter := _LETTER.fullmatch(answer):
        styles["letter"] = {LETTERS.index(letter[1].upper())} & set(range(len(options)))
        if styles["letter"] and answer == f"({letter[1]})":  # the way to say "this is a letter"
            styles["text"] = styles["letter"]
    elif (label := _LABELLED.fullmatch(answer)) and not styles["text"]:
        styles["text"] = {LETTERS.index(label[1].upper())} & like(label[2])
    if not any(styles.values()):
        styles["text"] = like(answer)
    if position := _POSITION.fullmatch(answer):
        styles |= {first: {int(position[1]) - first} & set(range(len(options))) for first in (0, 1)}
    return {style: indexes for style, indexes in styles.items() if indexes}


def styles(answers: list[Meanings], numbers: bool, first_column: int | None) -> set[Style]:
    """The styles that fit a file best.

    Digits that fit as the options' text are text, unless the file stores them as `numbers`.
    Where they could count from 0 or from 1, they count as the options' columns do.
    """
    fits = Counter(style for answer in answers for style in answer)
    best = {style for style in fits if fits[style] == max(fits.values())}
    if best & {0, 1} and "letter" not in best and (numbers or "text" not in best):
        if first_column is None and any((0 in one) != (1 in one) for one in answers):
            first_column = 0  # if both still tie, rows contradict each other, and some must fail
        return best - {1 - first_column} if first_column is not None and best >= {0, 1} else best
    worded = sum("letter" in answer or "text" in answer for answer in answers)
    return {style for style in ("letter", "text") if fits[style] == worded} or {"letter", "text"}


def option(
    place: str, answer: str, meant: Meanings, styles: set[Style], count: int, count_from: int | None
) -> int:
    """The one option of `count` that an answer means in a file of these styles."""
    if not _POSITION.fullmatch(answer):
        styles = styles - {0, 1} or {"letter", "text"}
    elif count_from is not None:
        styles = {count_from}
    indexes = sorted({index for style in styles for index in meant.get(style, ())})
    if len(indexes) == 1:
        return indexes[0]
    fault, firsts = f"the answer {answer[:60]!r}", [str(n) for n in (0, 1) if n in styles]
    if indexes and firsts:
        ways = {0: "counted from 0", 1: "counted from 1", "text": "as an option's text"}
        could = [f"{LETTERS[min(meant[s])]} {ways[s]}" for s in ways if s in styles and s in meant]
        raise Unclear(
            f"{place}: {fault} is ambiguous: it is {', or '.join(could)}.",
            "Write the answers as letters",
            "--count-from 0 or --count-from 1 if they are positions",
            "count_from=0 or 1",
        )
    if indexes:
        choices = " or ".join(f"({LETTERS[index]})" for index in indexes)
        raise ValueError(f"{fault} is ambiguous. Write {choices}, with the brackets.")
    counted = f", counted from {' or '.join(firsts)}" * bool(firsts)
    several = re.fullmatch(r"[A-Z](?:[,; ]+[A-Z])+", answer)
    advice = SEVERAL if several else "Give an option's letter or its text."
    raise ValueError(f"{fault} is none of the {count} options{counted}. {advice}")
