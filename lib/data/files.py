"""Users' own questions."""

import json
from pathlib import Path

from lib.data.question import Question


def read(path: str | Path, min_options: int = 2) -> list[Question]:
    """The questions in a JSON Lines file."""
    rows = map(json.loads, Path(path).read_text(encoding="utf-8-sig").splitlines())
    return [
        Question(
            row["id"],
            row["passage"].splitlines(),
            row["question"],
            row["options"],
            (ord(row["answer"]) - ord("A"),),
        )
        for row in rows
    ]
