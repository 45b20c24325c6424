"""Data frames as HTML tables, in which text stays text."""

from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from typing import Any

import pandas as pd

from lib.metrics.intervals import Estimate

NOT_RUN = "not run"


@dataclass(frozen=True)
class Markup:
    """A cell that is HTML already. It is no `str`, which pandas would turn into a plain one."""

    html: str
    is_text: bool = True  # else it is aligned as a number


def cell(value: Any, spec: str = ".1f") -> str:
    """One value as HTML. `spec` formats decimals and estimates; an absent value is a dash."""
    if isinstance(value, Estimate):
        number, _, interval = format(value, spec).partition(" ")
        return number + (f' <span class="interval">{interval}</span>' if interval else "")
    if isinstance(value, tuple):  # ours, with the paper's under it
        return f'{cell(value[0], spec)}<span class="source">({cell(value[1], spec)})</span>'
    if isinstance(value, Markup):
        return value.html
    if isinstance(value, str):
        return f'<span class="not-run">{value}</span>' if value == NOT_RUN else escape(value)
    if value is None or pd.isna(value):
        return "–"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        sign = "+" * spec.startswith("+")
        return format(float(value), f"{sign}z,{spec.lstrip('+')}").replace("-", "−")
    return escape(str(value))


def number(value: Any, spec: str) -> Markup:
    """A cell with a format of its own, and its interval on a second line."""
    return Markup(cell(value, spec).replace(" <span", "<br><span"), is_text=False)


def small(text: str) -> str:
    """A remark in small type, on a line of its own."""
    return f'<span class="source">{escape(text)}</span>'


def badge(verdict: str, text: str = "") -> str:
    """A verdict, or other words for it, in its colour."""
    return f'<span class="badge-verdict {tone(verdict)}">{text or verdict}</span>'


def tone(verdict: str) -> str:
    """The CSS class that gives a verdict its colour."""
    return verdict.removesuffix(" at this scale").split(",")[0].replace(" ", "-")


def html(frame: pd.DataFrame, formats: str | dict[str, str] = ".1f") -> str:
    """A table. `formats` is one format for all columns, or one by column name.

    A name that a row shares with the row above is shown once, and a dash-only column not at all.
    """
    frame = frame.dropna(axis=1, how="all").astype(object)
    names, rows = list(frame.columns), frame.to_numpy().tolist()
    specs = [formats if isinstance(formats, str) else formats.get(n, ".1f") for n in names]
    kinds = ["text" if all(_is_text(v) for v in frame[name]) else "number" for name in names]
    head = "".join(
        f'<th scope="col" class="{kind}">{escape(str(name))}</th>'
        for name, kind in zip(names, kinds, strict=True)
    )
    body = []
    for n, row in enumerate(rows):
        cells = [cell(value, spec) for value, spec in zip(row, specs, strict=True)]
        if n and kinds[0] == "text" and row[0] == rows[n - 1][0]:
            cells[0] = ""
        body.append("".join(f'<td class="{k}">{c}</td>' for k, c in zip(kinds, cells, strict=True)))
    lines = "".join(f"<tr>{line}</tr>" for line in body)
    wordy = ' class="wordy"' * any(isinstance(row[0], Markup) for row in rows)
    table = f"<table{wordy}><thead><tr>{head}</tr></thead><tbody>{lines}</tbody></table>"
    return f'<div class="scroll">{table}</div>'


def pivot(results: pd.DataFrame, rows: list[str], columns: str, spec: str = ".1f") -> pd.DataFrame:
    """Some of `lab.results` as a table to show: a column for each value of `columns`, and in each
    cell the number with its interval and its flag."""
    table: dict[tuple[Any, ...], dict[str, Any]] = {}
    for one in results.to_dict("records"):
        text = cell(NOT_RUN if one["missing"] else one["value"], spec)
        if one["low"] < one["high"]:
            ends = ", ".join(cell(one[end], spec.lstrip("+")) for end in ("low", "high"))
            text += f' <span class="interval">[{ends}]</span>'
        text += small(one["flag"]) * bool(one["flag"])
        names = {_heading(name): one[name] for name in rows}
        row = table.setdefault(tuple(map(str, names.values())), names)
        row[_heading(one[columns])] = Markup(text, is_text=False)
    return pd.DataFrame(table.values())


def _heading(name: Any) -> str:
    return "α" if name == "alpha" else f"{name}"[:1].upper() + f"{name}"[1:]


def no_maths(html: str) -> str:
    """HTML that MathJax leaves alone, since dollar signs in a passage are not mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _is_text(value: Any) -> bool:
    if isinstance(value, Markup):
        return value.is_text
    return isinstance(value, str) and value != NOT_RUN
