"""Tables that people edit in a spreadsheet: read forgivingly, and written so text stays text."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path

from lib.data import workbooks
from lib.errors import UserError
from lib.progress import say

MAX_MEGABYTES = 250
HEADER_WITHIN = 50  # rows
WORKBOOKS = (".xlsx", ".xlsm")

Rows = Iterator[tuple[int, list[str]]]
"""Each row's number in a spreadsheet, and its cells."""

# A spreadsheet runs such a cell unless an apostrophe leads it. Apostrophes that are already
# there count as part of the pattern, so that adding one can always be undone.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def read_bytes(path: Path) -> bytes:
    """A file's content, if it isn't too large."""
    try:
        if path.stat().st_size > MAX_MEGABYTES * 10**6:
            raise UserError(f"{path}: the file is over the limit of {MAX_MEGABYTES} MB. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: can't read it: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    """A UTF-8 file's text, with plain line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            '(in a spreadsheet, "CSV UTF-8").'
        ) from error


def write_text(path: Path, text: str | bytes) -> None:
    """Replace a file in one step, so that a failure leaves the old one as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(text.encode() if isinstance(text, str) else text)
        partial.replace(path)
    except OSError as error:
        raise UserError(
            f"{path}: can't write it: {error.strerror}. Free some space, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", name.lower())) or name.strip()


def listed(names: Iterable[str]) -> str:
    """A sentence that lists a file's columns, for a message."""
    shown = [repr(name[:40]) for name in names if name]
    return f"The columns are {', '.join(shown[:30]) or 'unnamed'}{', …' * (len(shown) > 30)}."


def read_table(
    path: Path, wanted: Collection[Collection[str]], unshifted: Sequence[str] = ()
) -> tuple[int, list[str], Rows]:
    """The header's row number and cells, and the rows under it.

    Each of `wanted` is the names that one column may have, and the header is the first row that
    has the most of them. A row may stop short, but not before the first column in `unshifted`
    that the header has, whose value may then have slid to the left.
    """
    if path.suffix.lower() in WORKBOOKS:
        book = _workbook(path)
        title, start, header = _find_header(book, wanted)
        if sum(any(map(any, rows)) for rows in book.values()) > 1:
            say(f"{path} has several sheets. Only {title!r} is read.")
        rows: Iterator[tuple[int, list[str]]]
        rows = ((n, row[: len(header)]) for n, row in enumerate(book.get(title, []), 1))
    else:
        text = read_text(path)
        starts = {delimiter: _cells(text[:100_000], delimiter) for delimiter in ",;\t|"}
        delimiter, start, header = _find_header(starts, wanted)
        names = [column(name) for name in header]
        fewest = next((names.index(name) + 1 for name in unshifted if name in names), 0)
        rows = _delimited(path, text, delimiter or ",", start, range(fewest, len(header) + 1))
    return start, header, _under(path, start, [column(name) for name in header], rows)


def read_rows(path: Path, required: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row of a table that has the `required` columns: its number, and its cells by name."""
    start, header, rows = read_table(path, [[column(name)] for name in required])
    names = [column(name) for name in header]
    if missing := sorted(set(map(column, required)) - set(names)):
        raise UserError(
            f"{path}, row {start}: no column is called {' or '.join(map(repr, missing))}. "
            f"{listed(header)} The header must name {', '.join(sorted(required))}."
        )
    for number, cells in rows:
        yield number, {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV, or TSV or a workbook if that is the suffix, in which no cell is a formula."""
    if path.suffix.lower() == ".xlsx":
        try:
            return write_text(path, workbooks.pack([header, *rows]))
        except (ValueError, OSError) as error:  # it is packed in the temporary folder
            raise UserError(f"{path}: can't write a workbook: {error}. Use .csv.") from error
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")  # without it, Excel doesn't read the file as UTF-8
    writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    writer.writerows(map(_guard, row) for row in (header, *rows))
    write_text(path, text.getvalue())


def _workbook(path: Path) -> dict[str, list[list[str]]]:
    content = read_bytes(path)
    try:
        return workbooks.read(content)
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise UserError(
            f"{path}: can't open it as a workbook ({' '.join(str(error).split())[:80]}). "
            "Save it again as .xlsx, without a password, or as CSV."
        ) from error


def _find_header(
    tables: Mapping[str, Iterable[list[str]]], wanted: Collection[Collection[str]]
) -> tuple[str, int, list[str]]:
    """Which table, by sheet or by delimiter, has the likeliest header; its number; its cells."""
    candidates = []
    for key, rows in tables.items():
        with suppress(csv.Error):
            for number, row in enumerate(islice(rows, HEADER_WITHIN), 1):
                candidates.append((key, number, [cell.strip() for cell in row]))

    def likelihood(candidate: tuple[str, int, list[str]]) -> tuple[int, int, int]:
        names = {column(cell) for cell in candidate[2] if cell}
        known = sum(not names.isdisjoint(one) for one in wanted)
        return known, min(len(names), 3), 0 if known else -candidate[1]

    return max(candidates, key=likelihood, default=("", 1, []))


def _delimited(path: Path, text: str, delimiter: str, start: int, widths: range) -> Rows:
    number = 0
    try:
        for number, row in enumerate(_cells(text, delimiter, strict=True), 1):
            cells = [_unguard(cell.strip()) for cell in row]
            slid = len(cells) < widths.start and any(cells[1:])
            if number > start and (slid or any(cells[widths[-1] :])):
                raise UserError(
                    f"{path}, row {number}: expected {widths[-1]} cells, found {len(cells)}. Give "
                    f"every column a cell, and put quotes around text that contains {delimiter!r}."
                )
            yield number, cells
    except csv.Error as error:
        raise UserError(
            f"{path}, row {number + 1}: a cell has a stray quotation mark or is too long "
            f"({error}). Put quotes around the cell and double those inside it, or shorten it."
        ) from error


def _under(path: Path, start: int, names: list[str], rows: Rows) -> Rows:
    """The rows that hold something. Files that were joined repeat their header."""
    if twice := [name for name, uses in Counter(names).items() if name and uses > 1]:
        raise UserError(f"{path}, row {start}: two columns are called '{twice[0]}'. Rename one.")
    for number, cells in rows:
        pairs = zip_longest(cells, names, fillvalue="")
        if number > start and any(cells) and any(column(a) != b for a, b in pairs):
            yield number, cells


def _cells(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
