"""One value of a user's file, as text or as a list."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any


class Number(str):
    """A JSON number as it was written, so that 1.50 stays 1.50."""


JSON = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda name: None if name == "NaN" else name,
)

# How Python and NumPy print a list. NumPy leaves out the commas, so that reading the whole as
# Python would join the items into one.
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_ITEM = re.compile(rf"({_QUOTED})|(-?\d[\d.e+-]*)")
_ITEMS = rf"\s*(?:(?:{_ITEM.pattern}|np\.str_\({_QUOTED}\))(?:,\s*|\s+|(?=[])])))*"
_PRINTED = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|array\(\[{_ITEMS}\],\s*dtype=(?P<type>\S+)\)")


def text(value: Any, name: str) -> str:
    """A value as it was typed, without spaces around it. An empty cell is ""."""
    if isinstance(value, list | tuple | dict):
        raise ValueError(f"the {name} is a list or an object. Make it text.")
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")  # `check` refuses what isn't UTF-8
    value = json.dumps(value) if isinstance(value, bool) else value
    value = "" if value is None or value != value else str(value)  # pandas leaves NaN
    return value.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()


def filled(value: Any) -> bool:
    """Whether a cell holds anything."""
    return bool(value if isinstance(value, list | dict) else text(value, "cell"))


def unpacked(value: Any) -> Any:
    """The list or object that a text spells in JSON, Python or NumPy; any other value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "(", "array(")):
        return value
    with suppress(ValueError, RecursionError):
        return JSON.decode(value)
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if printed := _PRINTED.fullmatch(value.strip()):
            items = _ITEM.findall(printed.string[: printed.start("type")])
            return [ast.literal_eval(quoted) if quoted else Number(n) for quoted, n in items]
    return value
