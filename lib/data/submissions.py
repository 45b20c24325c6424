"""A file of someone's own distractors: up to three for each question's id."""

import re
from pathlib import Path

from lib.data import layouts, sheets, values
from lib.data.triplet import detokenise, tokenise
from lib.errors import UserError

FORM = "Give each row an id, and `distractors` as a list, or a column for each: distractor_1, …"


def read(path: str | Path) -> dict[str, tuple[str, ...]]:
    """Each id's three distractors, as typed. One that is left out is empty."""
    path, written = Path(path).expanduser(), {}
    for place, row in layouts.plain_rows(path, "id"):
        try:
            name = values.text(row.get("id"), "id")
            cells = [row[key] for key in sorted(row) if key.startswith("distractor")]
            listed = values.unpacked(cells[0]) if len(cells) == 1 else cells
            texts = [values.text(x, "distractor") for x in listed if isinstance(listed, list)]
        except (ValueError, TypeError) as error:
            raise UserError(f"{path}, {place}: its distractors are not texts. {FORM}") from error
        if not (name and cells and isinstance(listed, list)):
            fault = "it has no list of distractors" if name else "it has no id"
            raise UserError(f"{path}, {place}: {fault}. {sheets.listed(row)} {FORM}")
        if name in written or len(texts) > 3:
            fault = "is there twice" if name in written else f"has {len(texts)} distractors"
            raise UserError(f"{path}, {place}: id {name!r} {fault}. Give it one row, with three.")
        written[name] = (*texts, "", "", "")[:3]
    return written


def as_scored(text: str) -> str:
    """Text as the metrics take it: lower-case tokens. Text that is so already stays the same."""
    prose = detokenise(f"x {text}")  # a word for an opening "'s" to belong to
    return tokenise(re.sub(r"\b(?:mrs?|ms|dr|st)\.", lambda x: x[0].title(), prose))[2:].lower()
