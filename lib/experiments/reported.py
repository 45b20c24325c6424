"""The numbers that the two papers print."""

from functools import cache

import pandas as pd

from lib.records import book_root


@cache
def table(paper: str) -> pd.DataFrame:
    """All of "ju2021" or "maurya2020", a row per number."""
    path = book_root() / "book" / "reported" / f"{paper}.csv"
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    return frame.astype({"value": float})


def value(paper: str, **where: str) -> float:
    """The number in the rows with these cells: their mean if several, and NaN if none."""
    rows = table(paper)
    for column, cell in where.items():
        rows = rows[rows[column] == cell]
    return float(rows["value"].mean())
