"""Users' own questions, in CSV, JSON Lines or a benchmark's format."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from lib.data import benchmarks, sheets
from lib.data.question import Question
from lib.errors import UserError

MAX_CHARACTERS = 100_000  # in a passage, a question or an option
MAX_OPTIONS = len(LETTERS)

FORMATS = (".csv", ".tsv", ".jsonl")

_SHEETS = (".csv", ".tsv")
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # 1.50 stays 1.50
_NOT_SPACE = re.compile(r"\S")
_OPTION = re.compile(r"(?:option_?|choice_?)?([a-z])")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


def read(path: str | Path, min_options: int = 2) -> list[Question]:
    """The questions in a file. With `min_options=1`, the answer's text may stand alone."""
    path = Path(path).expanduser()
    questions: list[Question] = []
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(_rows(path), 1):
        try:
            question = row if isinstance(row, Question) else _question(row, position, min_options)
            _check(question, min_options)
            if question.id in places:
                raise ValueError(
                    f"the id {question.id!r} is also in {places[question.id]}. Change one."
                )
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from error
        places[question.id] = place
        questions.append(question)
    if not questions:
        raise UserError(f"{path}: there are no questions in it. Add a row for each.")
    return questions


def write(path: str | Path, questions: Iterable[Question]) -> None:
    """Save questions for `read`, as CSV, TSV or JSON Lines according to the suffix."""
    path = Path(path).expanduser()
    rows = [_row(question) for question in questions]
    if path.suffix.lower() == ".jsonl":
        sheets.write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    elif path.suffix.lower() in _SHEETS:
        letters = LETTERS[: max((len(row["options"]) for row in rows), default=0)]
        header = ["id", "passage", "question", *letters, "answer"]
        header += ["multiple"] * any("multiple" in row for row in rows)
        rows = [row | dict(zip(letters, row["options"], strict=False)) for row in rows]
        sheets.write_rows(path, header, ([row.get(name) for name in header] for row in rows))
    else:
        raise UserError(
            f"{path}: can't tell which format to write. End it in .csv, .tsv or .jsonl."
        )


def numbered(questions: list[Question]) -> list[Question]:
    """The questions, with those that share an id told apart as in the benchmarks: id#0, id#1."""
    uses = Counter(question.id for question in questions)
    numbers = {name: count() for name in uses if uses[name] > 1}

    def unused(name: str) -> str:
        return next(new for n in numbers[name] if (new := f"{name}#{n}") not in uses)

    return [replace(q, id=unused(q.id)) if q.id in numbers else q for q in questions]


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row and where it is. A benchmark's own format gives finished questions."""
    suffix = path.suffix.lower()
    text = "" if suffix in _SHEETS else sheets.read_text(path)
    if suffix not in (".json", ".jsonl") and not text.lstrip().startswith(("{", "[")):
        for number, row in sheets.read_rows(path, ("passage", "question"), unshifted=["answer"]):
            yield f"row {number}", row
        return
    for line, value in _json_values(path, text):
        try:
            if questions := _benchmark(value):
                yield from ((f"line {line}, question {q.id!r}", q) for q in questions)
            elif isinstance(value, list):
                yield from ((f"item {number}", row) for number, row in enumerate(value, 1))
            else:
                yield f"line {line}", value
        except benchmarks.MALFORMED as error:
            raise UserError(
                f"{path}, line {line}: this starts like DREAM, RACE or MultiRC but departs from "
                f"that format ({error!r}). Correct it, or save it as CSV or JSON Lines."
            ) from error


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """The JSON values that follow one another in a text, and the line on which each starts."""
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _JSON.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(
                f"{path}, line {line}: this is not valid JSON ({error}). Correct it."
            ) from error
        yield line, value


def _benchmark(value: Any) -> list[Question]:
    match value:
        case [[list(), list(), _], *_]:
            return list(benchmarks.dream(value))
        case {"article": _, "questions": _}:
            return list(benchmarks.race(value))
        case {"data": [{"paragraph": _}, *_]}:
            return list(benchmarks.multirc(value))
    return []


def _question(row: Any, position: int, min_options: int) -> Question:
    """Make sense of a row, or raise a ValueError that says what is wrong with it."""
    if not isinstance(row, dict):
        raise ValueError("expected an object with passage, question, options and answer.")
    row = {sheets.column(name): value for name, value in row.items()}
    if "answer" not in row and (
        near := [name for name in row if re.search("answer|correct", name)]
    ):
        raise ValueError(f"there is {near[0]!r} but no 'answer'. Rename it.")
    name, text, answer, flag = (
        _text(row.get(key), key) for key in ("id", "question", "answer", "multiple")
    )
    passage = row.get("passage")
    passage = "\n".join(
        _text(part, "passage") for part in (passage if isinstance(passage, list) else [passage])
    )
    paragraphs = tuple(filter(None, map(str.strip, passage.splitlines())))

    multiple = flag.lower() in ("true", "yes", "1")
    options = _options(row, multiple)
    correct: tuple[int, ...] = ()
    if multiple:
        correct = tuple(
            sorted({_answer(part, options) for part in re.findall(r"[^\s,;]+", answer)})
        )
    elif answer and options:
        correct = (_answer(answer, options),)
    elif answer and min_options == 1:
        options, correct = (answer,), (0,)
    return Question(name or str(position), paragraphs, text, options, correct, multiple)


def _text(value: Any, name: str) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"the {name} is a list or an object. Make it text.")
    text = json.dumps(value) if isinstance(value, bool) else value or ""
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()


def _options(row: dict[str, Any], multiple: bool) -> tuple[str, ...]:
    """The options, from a list or from lettered columns."""
    listed = row.get("options") or []
    if isinstance(listed, str):
        try:
            listed = _JSON.decode(listed)
        except (ValueError, RecursionError):
            listed = None
    if isinstance(listed, dict):
        row, listed = {sheets.column(name): value for name, value in listed.items()}, []
    if not isinstance(listed, list):
        raise ValueError('the options are not a list. Write ["one", "two"], or use columns A, B.')

    options = [_text(option, "option") for option in listed]
    if not options:
        lettered = {found[1]: row[name] for name in row if (found := _OPTION.fullmatch(name))}
        options = [_text(lettered.get(letter), "option") for letter in LETTERS.lower()]
    while options and not options[-1]:
        options.pop()
    if "" in options and not multiple:  # MultiRC has empty options
        raise ValueError(
            f"option {chr(65 + options.index(''))} is empty, but a later one is not. "
            "Fill it in, or move the later ones up and check the answer."
        )
    return tuple(options)


def _answer(answer: str, options: tuple[str, ...]) -> int:
    """The one option that an answer names, by its letter or by its text."""
    named = {i for i, option in enumerate(options) if option == answer}
    if (letter := _LETTER.fullmatch(answer)) and LETTERS.index(letter[1].upper()) < len(options):
        named.add(LETTERS.index(letter[1].upper()))
    words = answer.casefold().split()
    named = named or {i for i, option in enumerate(options) if option.casefold().split() == words}
    if not named:
        raise ValueError(
            f"the answer {answer[:60]!r} is none of the {len(options)} options. "
            "Give an option's letter or its text."
        )
    if len(named) > 1:
        choices = " or ".join(f"({chr(65 + i)})" for i in sorted(named))
        raise ValueError(
            f"the answer {answer[:60]!r} is ambiguous. Write {choices}, with the brackets."
        )
    return named.pop()


def _check(question: Question, min_options: int) -> None:
    """Refuse what no model can use, whatever format it came in."""
    count, parts = len(question.options), (*question.paragraphs, question.text, *question.options)
    if not all(isinstance(part, str) for part in parts) or re.search(
        "[\ud800-\udfff]", "".join(parts)
    ):
        raise ValueError("the passage, question or an option is not valid text. Type it again.")
    for name, present in ("passage", question.paragraphs), ("question", question.text):
        if not present:
            raise ValueError(f"the {name} is missing. Every row needs its own.")
    if max(sum(map(len, question.paragraphs)), *map(len, parts)) > MAX_CHARACTERS:
        raise ValueError(f"a text is over the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    least = 1 if question.multiple else min_options
    if not least <= count <= MAX_OPTIONS:
        raise ValueError(
            f"a question needs {least} to {MAX_OPTIONS} options, and this has {count}. "
            "Give them as columns A, B, ... or as a list called options."
        )
    if not set(question.correct) <= set(range(count)):
        raise ValueError("the answer is none of the options. Give an option's capital letter.")


def _row(question: Question) -> dict[str, Any]:
    letters = [LETTERS[i] for i in question.correct]
    row = {
        "id": question.id,
        "passage": "\n".join(question.paragraphs),
        "question": question.text,
        "options": question.options,
        "answer": " ".join(f"({x})" if x in question.options else x for x in letters),
    }
    return row | {"multiple": True} if question.multiple else row
