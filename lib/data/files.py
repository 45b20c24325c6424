"""Read and write users' own questions."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from lib.data import answers, layouts, sheets, values
from lib.data.columns import USUAL, Columns, Named, Row, Unclear
from lib.data.question import MAX_OPTIONS, Question, check
from lib.errors import UserError
from lib.progress import say

FORMATS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
"""The suffixes that `write` knows."""


def read(
    path: str | Path,
    min_options: int = 2,
    *,
    columns: Named | None = None,
    count_from: int | None = None,
) -> list[Question]:
    """The questions in a file. With `min_options=1`, the answer's text may stand alone.

    `columns` names those that have no usual name, as in `{"passage": "body"}`. `count_from` says
    that answers given as numbers are positions, and whether the first option is 0 or 1.
    """
    if count_from not in (None, 0, 1):
        raise UserError(f"Answers are counted from 0 or from 1, not from {count_from!r}.")
    path, known = Path(path).expanduser(), Columns(columns or {})
    rows = [(f"{path}, {place}", row) for place, row in layouts.rows(path, known)]
    if not rows:
        raise UserError(f"{path}: there are no questions in it. Add a row for each.")
    questions = []
    for position, (place, row) in enumerate(rows, 1):
        with _at(place):
            questions.append(_question(row, position, known) if isinstance(row, dict) else row)
    bare = [q.options for q, (_, row) in zip(questions, rows, strict=True) if q is not row]
    if answers.labelled(bare):
        questions = [replace(q, options=answers.without_labels(q.options)) for q in questions]
    if not any(question.options for question in questions) and known.header:
        _require_options(rows, known, min_options)
    questions = _answered(rows, questions, known, count_from, min_options)
    for (place, _), q, above in zip(rows, questions, [None, *questions], strict=False):
        again = above and above.paragraphs is q.paragraphs  # check a long passage only once
        check(replace(q, paragraphs=("checked",)) if again else q, min_options, place)
    if not any(question.correct for question in questions):
        near = any(re.search("answer|correct", name) for name in known.unused())
        if near and "answer" not in known.named and known.header.keys().isdisjoint(USUAL["answer"]):
            fault = f"{path}: no column is called 'answer'. {known.listed()}"
            raise Unclear.column(fault, "Rename the one that holds the answers", "answer")
        say(f"{path} has no answers." + f" {known.listed()}" * bool(known.unused()))
    return numbered(questions)


def write(path: str | Path, questions: Iterable[Question]) -> None:
    """Save questions for `read`, in the one of `FORMATS` that the path ends in."""
    path, questions = Path(path).expanduser(), list(questions)
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise UserError(
            f"{path}: can't tell which format to write. End it in {', '.join(FORMATS)}."
        )
    letters = LETTERS[: (most := max((len(q.options) for q in questions), default=0))]
    if most > MAX_OPTIONS:
        raise UserError(f"{path}: a question has {most} options, and a file holds {MAX_OPTIONS}.")
    relabel = answers.labelled([question.options for question in questions])
    rows = [_row(question, relabel) for question in questions]
    flag = ["multiple"] * any(question.multiple for question in questions)
    if suffix == ".jsonl":
        sheets.write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    elif suffix == ".parquet":
        import pyarrow.parquet

        names = ["id", "passage", "question", "options", "answer", *flag]
        table = pyarrow.table({name: [row.get(name, False) for row in rows] for name in names})
        pyarrow.parquet.write_table(table, buffer := io.BytesIO())
        sheets.write_text(path, buffer.getvalue())
    else:
        header = ["id", "passage", "question", *letters, "answer", *flag]
        rows = [row | dict(zip(letters, row["options"], strict=False)) for row in rows]
        sheets.write_rows(path, header, ([row.get(name) for name in header] for row in rows))


def numbered(questions: list[Question]) -> list[Question]:
    """The questions, with those that share an id told apart as in the benchmarks: id#0, id#1."""
    uses = Counter(question.id for question in questions)
    numbers = {name: count() for name in uses if uses[name] > 1}

    def unused(name: str) -> str:
        return next(new for n in numbers[name] if (new := f"{name}#{n}") not in uses)

    return [replace(q, id=unused(q.id)) if q.id in numbers else q for q in questions]


@contextmanager
def _at(place: str) -> Iterator[None]:
    """A ValueError says what is wrong with a row, and this adds where the row is."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{place}: {error}") from error


def _question(row: Row, position: int, known: Columns) -> Question:
    """A row's question, without its answer."""
    name, text, flag = (values.text(known.get(row, r), r) for r in ("id", "question", "multiple"))
    passage = known.get(row, "passage")
    if isinstance(passage, list):
        passage = "\n".join(values.text(part, "passage") for part in passage)
    paragraphs = _lines(passage if isinstance(passage, str) else values.text(passage, "passage"))
    multiple = flag.lower() in ("true", "yes", "1", "1.0")
    options = [values.text(option, "option") for option in known.options(row)]
    while options and not options[-1]:
        options.pop()
    if len(options) > MAX_OPTIONS:
        raise ValueError(f"a question needs 2 to 26 options, and this has {len(options)}.")
    if "" in options and not multiple:  # MultiRC has empty options
        raise ValueError(
            f"option {LETTERS[options.index('')]} is empty, but a later one is not. "
            "Fill it in, or move the later ones up and check the answer."
        )
    return Question(name or str(position), paragraphs, text, tuple(options), (), multiple)


@lru_cache(maxsize=1)  # the next row often has the same passage
def _lines(passage: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, values.text(passage, "passage").splitlines())))


def _require_options(rows: list[layouts.Placed], known: Columns, min_options: int) -> None:
    """A file without options is refused, unless its answers are texts that may stand alone."""
    given = {str(known.get(row, "answer")) for _, row in rows}
    spare = len(known.header) > len(known.chosen) and "options" not in known.named
    if min_options > 1 or (spare and given <= set("ABCDE")):
        fault = f"{rows[0][0]}: a question needs 2 to 26 options, and this has 0. {known.listed()}"
        raise Unclear.column(fault, "Call the options' columns A, B and so on", "options")


def _answered(
    rows: list[layouts.Placed],
    questions: list[Question],
    known: Columns,
    count_from: int | None,
    min_options: int,
) -> list[Question]:
    """The questions with their answers, each of which is read in the light of all the others."""
    given: list[dict[str, answers.Meanings]] = []
    numbers = vague = known.chosen.get("answer") in ("label", "key")
    for (place, row), question in zip(rows, questions, strict=True):
        with _at(place):
            parts = _parts(known.get(row, "answer"), question) if isinstance(row, dict) else []
            texts = filter(None, (values.text(part, "answer") for part in parts))
            given.append({text: answers.meanings(text, question.options) for text in texts})
        numbers |= any(isinstance(part, values.Number | int | float) for part in parts)
    meant = [meanings for parts in given for meanings in parts.values()]
    if vague and "answer" not in known.named and not any(meant):
        del known.chosen["answer"]  # a label or a key of some other kind
        return questions
    styles = answers.styles(meant, numbers, known.first_number)
    if count_from is None and (answers.styles(meant, True, None) - styles) & {0, 1}:
        how = "the options' text" if "text" in styles else f"counted from {known.first_number}"
        say(
            f"{rows[0][0]}: the answers are read as {how}. If that is wrong, write them as "
            "letters, or give --count-from (in Python, count_from=)."
        )

    answered = []
    for (place, _), question, typed in zip(rows, questions, given, strict=True):
        if typed and question.options:
            with _at(place):
                size = len(question.options)
                correct = {
                    answers.option(place, text, meanings, styles, size, count_from)
                    for text, meanings in typed.items()
                }
            question = replace(question, correct=tuple(sorted(correct)))
        elif typed and min_options == 1 and not question.multiple:
            question = replace(question, options=tuple(typed), correct=(0,))
        answered.append(question)
    return answered


def _parts(answer: Any, question: Question) -> list[Any]:
    """What an answer lists. One for a question with `multiple` may name several options."""
    if question.multiple and not isinstance(answer := values.unpacked(answer), list):
        text = values.text(answer, "answer")
        return re.findall(r"[^\s,;]+", text) if isinstance(answer, str) else [answer]
    if isinstance(answer, list) and len(answer) > 1 and not question.multiple:
        raise ValueError(f"the answer is a list. {answers.SEVERAL}")
    return answer if isinstance(answer, list) else [answer]


def _row(question: Question, relabel: bool) -> Row:
    """With `relabel`, options get the letters that reading takes off, and so keep their own."""
    options = list(question.options)
    if relabel and len(options) > 1 and all(options):
        options = [f"({x}) {option}" for x, option in zip(LETTERS, options, strict=False)]
    letters = [LETTERS[i] for i in question.correct]
    row = {
        "id": question.id,
        "passage": "\n".join(question.paragraphs),
        "question": question.text,
        "options": options,
        "answer": " ".join(f"({x})" if x in question.options else x for x in letters),
    }
    return row | {"multiple": True} if question.multiple else row
