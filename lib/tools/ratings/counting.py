"""Filled sheets, as the slides' two tables."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import special

from lib.data import sheets
from lib.errors import UserError
from lib.experiments import reported
from lib.tools.ratings.protocols import KEY, PROTOCOLS

_SHEETS = (".csv", ".tsv", *sheets.WORKBOOKS)
_LETTER = re.compile(r"(?:option )?\(?([a-z])[.)]?", re.IGNORECASE)
_RATING = re.compile(r"([1-5])(?:[.,]0*)?")


def tally(key: Path, filled: Iterable[Path], partial: bool = False) -> pd.DataFrame:
    """Each system's votes or mean ratings, by set of raters. `filled` are sheets or folders.

    Every item must be rated once. With `partial`, unfinished questions are left out instead.
    """
    table = _key(key)
    protocol = PROTOCOLS[table["protocol"].iloc[0]]
    options = table.groupby("item")["option"].agg(set).to_dict()
    marks: dict[str, list[Any]] = {}
    places: dict[str, str] = {}
    for path in _files(filled, key):
        for number, row in sheets.read_rows(path, ["item", *protocol.columns]):
            item, place = row["item"].upper(), f"{path}, row {number}"
            if item not in options:
                raise UserError(
                    f"{place}: {key} has no item {row['item']!r}. Leave the item column as it was "
                    "exported, and use the key of the same export."
                )
            if any(row[column] for column in protocol.columns):
                if item in marks:
                    raise UserError(f"{place}: {item} is also rated in {places[item]}. Keep one.")
                marks[item] = [_mark(place, c, row[c], options[item]) for c in protocol.columns]
                places[item] = place
            places.setdefault(item, place)

    rated = table["item"].isin(marks)
    if not partial and not rated.all():
        first, count = table[~rated].iloc[0], table["item"][~rated].nunique()
        raise UserError(
            f"{places.get(first['item'], first['place'])}: no sheet rates {first['item']} ({count} "
            f"of {len(options)} items are unrated). Add the ratings, or pass --partial."
        )
    table = table[rated.groupby([table["set"], table["question"]]).transform("all")]
    if table.empty:
        raise UserError(f"{key}: no question has all its ratings yet. Fill in the sheets.")
    values = pd.DataFrame([marks[item] for item in table["item"]], table.index, protocol.columns)
    groups = [table["system"], table["set"]]
    if "choice" in values:
        result = (values["choice"] == table["option"]).groupby(groups).sum().to_frame("votes")
    else:
        result = values.groupby(groups).mean()
    wide = result.unstack().reindex(protocol.systems)
    wide.columns = [f"{name.capitalize()}, set {group}" for name, group in wide.columns]
    counts = table.groupby("system").size()
    return wide.assign(Judgements=counts).rename_axis("System").reset_index()


def published(protocol: str) -> pd.DataFrame:
    """The slides' own table for a protocol."""
    rows = reported.table("maurya2020").query(f"table == 'human_{protocol}'")
    names = rows["metric"].str.replace("_set", ", set ").str.capitalize()
    wide = rows.assign(metric=names).pivot(index="system", columns="metric", values="value")
    wide = wide.loc[list(PROTOCOLS[protocol].systems), names.unique()]
    return wide.rename_axis(index="System", columns=None).reset_index()


def margin(votes: pd.DataFrame) -> str:
    """Whether the winner of a comparative study is clear of the runner-up, by a sign test."""
    totals = votes.set_index("System").filter(like="Votes").sum(axis=1).astype(int).nlargest(2)
    (winner, most), (second, fewer) = totals.items()
    chance = min(1, 2 * special.bdtr(fewer, most + fewer, 0.5))
    return (
        f"In all, {winner} has {most} votes and {second} has {fewer}. If the two were equally good "
        f"and the votes independent, a split at least that uneven would come up {chance:.0%} of "
        "the time."
    ) + f" So these votes don't show that people prefer {winner} to {second}." * bool(chance > 0.05)


def _key(path: Path) -> pd.DataFrame:
    rows: list[dict[str, str]] = []
    seen = set()
    for number, row in sheets.read_rows(path, KEY):
        place, protocol = f"{path}, row {number}", PROTOCOLS.get(row["protocol"])
        entry = row["item"], row["option"]
        whole = all(row[name] for name in KEY) and re.fullmatch("[0-9]+", row["set"])
        known = whole and protocol and row["system"] in protocol.systems
        if not known or entry in seen or (rows and row["protocol"] != rows[0]["protocol"]):
            raise UserError(f"{place}: this is not a row of the exported key. Restore the file.")
        seen.add(entry)
        rows.append(row | {"place": place})
    if not rows:
        raise UserError(f"{path}: the key has no rows. Use the key.csv of the export.")
    return pd.DataFrame(rows)


def _files(paths: Iterable[Path], key: Path) -> list[Path]:
    """The sheets among files and folders, each once, without the key or an editor's lock files."""
    files: dict[Path, Path] = {}
    for path in paths:
        inside = [path]
        if path.is_dir():
            inside = sorted(one for one in path.rglob("*") if one.suffix.lower() in _SHEETS)
        if not inside:
            raise UserError(f"{path}: there is no sheet in it. Save each as CSV UTF-8 or .xlsx.")
        files |= {one.resolve(): one for one in inside if not one.name.startswith((".", "~$"))}
    return [path for real, path in files.items() if real != key.resolve()]


def _mark(place: str, column: str, cell: str, letters: set[str]) -> str | int:
    cell = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type full-width forms
    if column == "choice":
        if (match := _LETTER.fullmatch(cell)) and match[1].upper() in letters:
            return match[1].upper()
        wanted = f"one of the letters {', '.join(sorted(letters))}"
    else:
        if match := _RATING.fullmatch(cell):
            return int(match[1])
        wanted = "a whole number from 1 to 5"
    raise UserError(f"{place}: {column} is {repr(cell) if cell else 'empty'}. Give {wanted}.")
