"""Excel workbooks: cells read as a person sees them, and written so that text stays text."""

import datetime
import decimal
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

MAX_CELL = 32_767  # characters
MAX_UNPACKED = 10**9  # bytes

# XML can't hold control characters, so a workbook spells them _x001B_.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")

# A number format is codes, which stand for the value, among literal text, colours and padding.
_PART = r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[(?![hms]+\])[^]]*\]|[_*].|({})|(.)'
_NUMBER_PART = re.compile(_PART.format(r"general|@|[#0?][#0?,.]*(?: \?+)?(?:/[?\d]+)?"), re.I)
_DATE_PART = re.compile(_PART.format(r"am/pm|\[[hms]+\]|y+|m+|d+|h+|s+"), re.I)
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}  # differ by country


def read(content: bytes) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet. A formula gives its result, or itself if it has none yet."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise ValueError("it unpacks to over 1 GB")
    sheets = _cells(content, results=False)
    formulas = any(cell.data_type == "f" for rows in sheets.values() for r in rows for cell in r)
    results = _cells(content, results=True) if formulas else sheets
    return {
        title: [
            [_shown(typed if b.value is None and b.data_type == "n" else b) for typed, b in pairs]
            for pairs in map(zip, rows, results[title])
        ]
        for title, rows in sheets.items()
    }


def pack(rows: Iterable[Sequence[object]]) -> bytes:
    """A workbook of one sheet, in which no text is taken for a formula, a number or a date."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    book, wrapped = Workbook(), Alignment(vertical="top", wrap_text=True)
    sheet = book.active
    sheet.freeze_panes = "A2"
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row, 1):
            cell = sheet.cell(number, place)
            if isinstance(value, str):
                text = _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", value)
                if len(text.encode("utf-16-le")) > 2 * MAX_CELL:
                    raise ValueError(f"row {number} has a text of over {MAX_CELL:,} characters")
                cell.value, cell.data_type, cell.number_format = text, "s", "@"
            else:
                cell.value = value
            cell.alignment, column = wrapped, sheet.column_dimensions[cell.column_letter]
            column.width = max(column.width, min(len(str(value)) + 2, 70))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _cells(content: bytes, results: bool) -> dict[str, list[Any]]:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # about what saving it again would lose
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=results)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # many programs record them wrongly
        return {sheet.title: list(sheet.rows) for sheet in visible}


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        text = _ESCAPED.sub(lambda escaped: chr(int(escaped[1], 16)), value or "")
        return text.replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    styles = _LOCAL_DATES.get(cell.number_format, cell.number_format)[:255].split(";")
    if isinstance(value, int | float):
        if value < 0 and len(styles) > 1:  # a second style is for negative numbers
            return _number(-value, styles[1])
        return "-" * (value < 0) + _number(abs(value), styles[0])
    return _date(value, styles[0]) if cell.is_date else getattr(value, "text", "")


def _number(value: float, style: str) -> str:
    """0.5 as "50%", "$0.50" or "1/2". A style that isn't understood gives the plain number."""
    parts = _NUMBER_PART.findall(style)
    codes = [part[3] for part in parts if part[3]]
    plain = f"{value * (100 if any(part[4] == '%' for part in parts) else 1):.15g}"
    if len(codes) != 1 or codes[0].endswith(","):
        return f"{value:.15g}"
    whole, _, decimals = codes[0].partition(".")
    if whole.lower() in ("general", "@"):
        text = plain
    elif "/" in whole:
        over = whole.partition("/")[2]
        exact = Fraction(plain).limit_denominator(10 ** len(over) - 1)
        units, rest = divmod(exact, 1) if " " in whole else (0, exact)
        text = " ".join(str(piece) for piece in (units, rest) if piece) or "0"
    else:
        with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
            text = format(decimal.Decimal(plain), f"{',' * (',' in whole)}.{len(decimals)}f")
        units_text, _, digits = text.partition(".")
        digits = digits.rstrip("0").ljust(decimals.count("0"), "0")
        text = units_text.zfill(whole.count("0")) + f".{digits}" * bool(digits)
    return "".join(text if part[3] else "".join(part) for part in parts).strip()


def _date(value: Any, style: str) -> str:
    """A date, a time of day or a duration, as "3-Mar" or "9:30 AM"."""
    midnight = datetime.datetime(1900, 1, 1)
    if isinstance(value, datetime.timedelta):
        value = midnight + value
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(midnight, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    parts = _DATE_PART.findall(style)
    codes = [part[3].lower() for part in parts if part[3]]
    seconds = int((value - midnight).total_seconds())
    hour = (value.hour - 1) % 12 + 1 if "am/pm" in codes else value.hour
    numbers = {"d": value.day, "m": value.month, "h": hour, "s": value.second}
    names = {"am/pm": "%p", "yy": "%y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    texts = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        if code in names or code[0] == "y":
            texts.append(value.strftime(names.get(code, "%Y")))
        elif code[0] == "[":
            texts.append(str(seconds // {"h": 3600, "m": 60, "s": 1}[code[1]]))
        else:
            minutes = code[0] == "m" and ("h" in before or "s" in after)
            texts.append(str(value.minute if minutes else numbers[code[0]]).zfill(len(code)))
    return "".join(texts.pop(0) if part[3] else "".join(part) for part in parts).strip()
