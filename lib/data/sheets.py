"""Tables that people edit in a spreadsheet: read forgivingly, and written so text stays text."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

from lib.errors import UserError

MAX_MEGABYTES = 250
HEADER_WITHIN = 50  # rows

# A spreadsheet runs such a cell unless an apostrophe leads it. Apostrophes that are already
# there count as part of the pattern, so that adding one can always be undone.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def read_text(path: Path) -> str:
    """A UTF-8 file's text, with plain line ends."""
    try:
        if path.stat().st_size > MAX_MEGABYTES * 10**6:
            raise UserError(f"{path}: the file is over the limit of {MAX_MEGABYTES} MB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: can't read it: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            '(in a spreadsheet, "CSV UTF-8").'
        ) from error


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that a failure leaves the old one as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(text.encode())
        partial.replace(path)
    except OSError as error:
        raise UserError(
            f"{path}: can't write it: {error.strerror}. Free some space, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def column(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def read_rows(
    path: Path, required: Collection[str], unshifted: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header: its number in a spreadsheet, and its cells by `column` name.

    The header is the first row that has all the `required` columns. A row may stop short, but
    not before a column in `unshifted`, whose value may then have slid to the left.
    """
    text = read_text(path)
    delimiter, start, header = _find_header(path, text, {column(name) for name in required})
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path}, row {start}: two columns are called '{twice[0]}'. Rename one.")

    number = start
    try:
        for number, row in enumerate(_cells(text, delimiter, strict=True), 1):
            cells = [_unguard(cell.strip()) for cell in row]
            if number <= start or not any(cells) or _is_header(cells, header):
                continue
            if any(cells[len(header) :]) or set(unshifted) & set(header[len(cells) :]):
                raise UserError(
                    f"{path}, row {number}: expected {len(header)} cells, found {len(cells)}. Give "
                    f"every column a cell, and put quotes around text that contains {delimiter!r}."
                )
            yield (
                number,
                {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name},
            )
    except csv.Error as error:
        raise UserError(
            f"{path}, row {number + 1}: a cell has a stray quotation mark or is too long "
            f"({error}). Put quotes around the cell and double those inside it, or shorten it."
        ) from error


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file, or a TSV file if that is the suffix, in which no cell is a formula."""
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")  # without it, Excel doesn't read the file as UTF-8
    writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    writer.writerows(map(_guard, row) for row in (header, *rows))
    write_text(path, text.getvalue())


def _find_header(path: Path, text: str, required: set[str]) -> tuple[str, int, list[str]]:
    """The delimiter under which a row has the required columns, that row's number, its names."""
    candidates = []
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            for number, row in enumerate(
                islice(_cells(text[:100_000], delimiter), HEADER_WITHIN), 1
            ):
                candidates.append((delimiter, number, [column(cell) for cell in row]))
    best = min(candidates, key=lambda found: len(required - set(found[2])), default=(",", 1, []))
    if missing := sorted(required - set(best[2])):
        raise UserError(
            f"{path}, row {best[1]}: no column is called {' or '.join(map(repr, missing))}. "
            f"The header must name {', '.join(sorted(required))}."
        )
    return best


def _is_header(cells: list[str], header: list[str]) -> bool:
    """Files that were joined repeat their header."""
    return all(column(cell) == name for cell, name in zip_longest(cells, header, fillvalue=""))


def _cells(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
