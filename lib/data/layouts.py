"""The rows of a file, whatever its format, and however a benchmark's publisher laid it out."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from lib.data import benchmarks, paragraphs, sheets, values
from lib.data.columns import Columns, Row, Unclear
from lib.data.question import Question
from lib.errors import UserError
from lib.progress import say

Placed = tuple[str, Any]
"""Where a row is in its file, and the row. A benchmark's own format gives finished questions."""

_READABLE = "Questions are read from CSV, TSV, .xlsx, Parquet, JSON Lines and JSON."
_UNREADABLE = (".xls", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".zip", ".gz", ".arrow")
_NOT_SPACE = re.compile(r"\S")


def rows(path: Path, columns: Columns) -> list[Placed]:
    """A file's rows by `sheets.column` name, with `columns` made ready for them."""
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise UserError(f"{path}: can't read a {suffix} file. {_READABLE}")
    text = (
        "" if suffix in (".csv", ".tsv", ".parquet", *sheets.WORKBOOKS) else sheets.read_text(path)
    )
    sheet = False
    if suffix == ".parquet":
        placed = _objects(path, _parquet(path), columns)
    elif suffix in (".json", ".jsonl") or text.lstrip().startswith(("{", "[")):
        placed = _objects(path, _json(path, text), columns)
    else:
        placed, sheet = _sheet(path, columns, any_suffix=bool(text)), True
    columns.choose(str(path), [row for _, row in placed if isinstance(row, dict)])
    placed = _typed_once(path, placed, columns) if sheet else placed
    try:
        return placed if columns.named else _from_the_hub(placed, columns)
    except benchmarks.MALFORMED as error:
        raise _departs(str(path), error) from error


def plain_rows(path: Path, required: str) -> Iterator[Placed]:
    """The rows of a file that holds something other than questions, by `sheets.column` name."""
    if (suffix := path.suffix.lower()) not in (".parquet", ".json", ".jsonl"):
        yield from ((f"row {n}", row) for n, row in sheets.read_rows(path, [required]))
        return
    for place, row in (
        _parquet(path) if suffix == ".parquet" else _json(path, sheets.read_text(path))
    ):
        if not isinstance(row, dict):
            raise UserError(f"{path}, {place}: expected an object with {required!r}.")
        yield place, {sheets.column(name): value for name, value in row.items()}


def _sheet(path: Path, columns: Columns, any_suffix: bool) -> list[Placed]:
    wanted = [columns.names("passage"), columns.names("question")]
    start, header, cells = sheets.read_table(path, wanted, columns.names("answer"))
    if not any(header):
        raise UserError(
            f"{path}: there are no questions in it, and no header in its first "
            f"{sheets.HEADER_WITHIN} rows. Start it with one, and add a row for each question."
        )
    try:
        columns.require(f"{path}, row {start}", header)
    except Unclear as error:
        if any_suffix and sum(map(bool, header)) < 3:
            raise UserError(f"{path}: this is not a table with a header. {_READABLE}") from error
        error.args = (f"{error} {_READABLE}" if any_suffix else str(error),)
        raise
    names = [sheets.column(name) for name in header]
    return [(f"row {n}", {k: v for k, v in zip(names, row, strict=False) if k}) for n, row in cells]


def _typed_once(path: Path, placed: list[Placed], columns: Columns) -> list[Placed]:
    """An empty or merged passage cell stands for the one above, which may have its own row."""
    name, passage, kept, copied = columns.chosen.get("passage", ""), "", [], 0
    idle = {name, columns.chosen.get("id"), *columns.unused()}
    for (place, row), (_, below) in zip(placed, [*placed[1:], ("", {name: "end"})], strict=False):
        copied += bool(passage and not row.get(name))
        passage = row.get(name) or passage
        asks = any(cell for key, cell in row.items() if key not in idle)
        if asks or not row.get(name) or below.get(name):
            kept.append((place, row | {name: passage}))
    if copied:
        say(
            f"{path}: the passage above is used where a row has none ({copied:,} of {len(kept):,})."
        )
    return kept


def _objects(path: Path, placed: Iterable[Placed], columns: Columns) -> list[Placed]:
    header: dict[str, None] = {}
    named = []
    for place, row in placed:
        if isinstance(row, dict):
            header |= dict.fromkeys(row)
            row = {sheets.column(name): value for name, value in row.items() if name.strip()}
        elif not isinstance(row, Question):
            raise UserError(
                f"{path}, {place}: expected an object with passage, question, options and answer."
            )
        named.append((place, row))
    if header:
        columns.require(str(path), header)
    return named


def _parquet(path: Path) -> Iterator[Placed]:
    import pyarrow.parquet

    content = io.BytesIO(sheets.read_bytes(path))
    try:
        table = pyarrow.parquet.ParquetFile(content).read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(
            f"{path}: this is not a whole Parquet file. Download or save it again."
        ) from error
    for number, row in enumerate(table, 1):
        yield from _nested(path, f"row {number}", row)


def _json(path: Path, text: str) -> Iterator[Placed]:
    """The rows in the JSON values that follow one another in a text."""
    line, start, end = 1, 0, 0
    while opening := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, opening.start()), opening.start()
        try:
            value, end = values.JSON.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(
                f"{path}, line {line}: this is not valid JSON ({error}). Correct it."
            ) from error
        if isinstance(value, list) and not (value and isinstance(value[0], list)):
            for number, item in enumerate(value, 1):
                yield from _nested(path, f"item {number}", item)
        else:
            yield from _nested(path, f"line {line}", value)


def _nested(path: Path, place: str, value: Any) -> list[Placed]:
    """The rows in one value, which may hold a passage with all its questions."""
    try:
        match value:
            case [[list(), list(), _], *_]:
                questions = benchmarks.dream(value)
            case {"data": [{"paragraph": dict()}, *_]}:
                questions = benchmarks.multirc(value)
            case {"passage": {"text": _, "questions": _}}:
                questions = benchmarks.superglue(value)
            case {"questions": [dict(), *_] as items} | {"data": [dict(), *_] as items} if (
                "question" not in value
            ):
                shared = {k: v for k, v in value.items() if v is not items}
                return [(f"{place}, question {n}", shared | one) for n, one in enumerate(items, 1)]
            case {"article": _, "questions": _}:
                questions = benchmarks.race(value)
            case _:
                return [(place, value)]
        return [(f"{place}, question {question.id!r}", question) for question in questions]
    except benchmarks.MALFORMED as error:
        raise _departs(f"{path}, {place}", error) from error


def _from_the_hub(placed: list[Placed], columns: Columns) -> list[Placed]:
    """Give the Hugging Face Hub's DREAM, RACE and MultiRC the benchmarks' ids and paragraphs."""
    passage = columns.chosen.get("passage", "")
    if not all(isinstance(row, dict) for _, row in placed):
        return placed
    if columns.header.keys() >= {"paragraph", "question", "answer", "idx"} and not any(
        columns.options(row) for _, row in placed
    ):
        return list(_by_option(placed))
    name = {"dialogue": "dialogue_id", "article": "example_id"}.get(passage)
    if name not in columns.header:
        return placed
    split, seen = lru_cache(1)(paragraphs.split), Counter[str]()
    for _, row in placed:
        source = values.text(row[name], "id")
        row["id"] = f"{source}#{seen[source]}"
        seen[source] += 1
        if passage == "article":
            row[passage] = list(split(values.text(row[passage], "passage")))
            continue
        row[passage], options = values.unpacked(row[passage]), columns.options(row)
        if row.get("answer") in options:  # DREAM gives the text, even of a repeated option
            row["answer"] = f"({chr(ord('A') + options.index(row['answer']))})"
    columns.chosen["id"] = "id"
    return placed


def _by_option(placed: list[Placed]) -> Iterator[Placed]:
    """The Hub's MultiRC has a row for each option, and `idx` says whose it is."""
    passages: dict[str, dict[str, tuple[str, list[Row]]]] = {}
    for place, row in placed:
        index = dict(re.findall(r"\b(paragraph|question)\W+(\d+)", str(row["idx"])))
        passage = passages.setdefault(index["paragraph"], {})
        passage.setdefault(index["question"], (place, []))[1].append(row)
    for name, questions in passages.items():
        places, groups = zip(*questions.values(), strict=True)
        items = [
            {"question": rows[0]["question"], "answers": [r | {"text": r["answer"]} for r in rows]}
            for rows in groups
        ]
        entry = {"idx": name, "passage": {"text": groups[0][0]["paragraph"], "questions": items}}
        yield from zip(places, benchmarks.superglue(entry), strict=True)


def _departs(place: str, error: Exception) -> UserError:
    return UserError(
        f"{place}: this starts like DREAM, RACE or MultiRC but departs from that format "
        f"({error!r}). Correct it, or give each question a row of its own."
    )
