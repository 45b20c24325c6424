"""A frame of results as a file: CSV, Parquet, or a LaTeX table that needs no package."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from lib.data import sheets

SUFFIXES = (".csv", ".parquet", ".tex")
HEADING = ["quantity", "dataset", "encoder"]
NUMBERS = ["value", "low", "high", "paper", "seeds"]
LINES = 44  # of one table, so that it fits on a page
TEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # which `\\` would take as its own
    **{character: f"${character}$" for character in "<>|"},
    **{"\\": r"$\backslash$", "^": r"\^{}", "~": r"\~{}", "`": "{}`", '"': "''"},
    **{"−": "$-$", "–": "--", "—": "---", "‘": "{}`", "’": "'", "“": "``", "”": "''"},
    **{"×": r"$\times$", "÷": r"$\div$", "±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$"},
    **{"→": r"$\to$", "·": r"$\cdot$", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}"},
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
ALONE = r"""% Compile this file alone, or \input it. It needs no package.
\expandafter\ifx\csname @nodocument\endcsname\relax \def\endofresults{}\else
\documentclass{article}\def\endofresults{\end{document}}\begin{document}\fi
"""
TABLE = r"""\begin{table}[!htp]
\centering\footnotesize\renewcommand{\arraystretch}{1.1}
\caption{%s}
\smallskip
\begin{tabular}{@{}p{0.47\linewidth}rcrr@{}}
\hline
 & Ours & 95\%% interval & Paper & Seeds \\
%s
\hline
\end{tabular}
\end{table}
"""


def write(frame: pd.DataFrame, path: Path, caption: str) -> None:
    """Write the file in the format of its suffix. Only LaTeX has a caption."""
    if path.suffix.lower() == ".csv":
        cells = frame.astype(object).where(frame.notna(), "")
        sheets.write_rows(path, list(frame), cells.to_numpy().tolist())
    elif path.suffix.lower() == ".parquet":
        sheets.write_text(path, frame.to_parquet(index=False))
    else:
        sheets.write_text(path, latex(frame, caption))


def latex(frame: pd.DataFrame, caption: str) -> str:
    """A table, in as many parts as pages need, with a heading for each quantity and dataset."""
    parts: list[list[str]] = [[]]
    used, last = 0, None
    for heading, row, label in _rows(frame):
        if used >= LINES - 2 * (heading != last):
            parts.append([])
            used, last = 0, None
        if heading != last:
            cell = (
                rf"\multicolumn{{5}}{{@{{}}p{{\linewidth}}@{{}}}}{{\textbf{{{escape(heading)}}}}}"
            )
            parts[-1].append(rf"\hline {cell} \\")
            used, last = used + 1 + len(heading) // 65, heading
        parts[-1].append(" & ".join([rf"\raggedright {escape(label)}", *_numbers(row)]) + r" \\")
        used += 1 + len(label) // 36
    tables = [
        TABLE % (escape(caption) + " (continued)" * bool(n), "\n".join(lines))
        for n, lines in enumerate(parts)
    ]
    return ALONE + "\\clearpage\n".join(tables) + "\\endofresults\n"


def escape(text: str) -> str:
    """Text as ASCII that LaTeX prints as it is. A character that it lacks is named by its code."""
    spaced = unicodedata.normalize("NFKC", " ".join(text.split()))
    return "".join(map(_character, re.sub("-(?=-)", "-\0", spaced.replace("\0", ""))))


def _character(character: str) -> str:
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if character == "\0":  # between two hyphens, which would become a dash
        return "{}"
    if character in TEX or " " <= character <= "~":
        return TEX.get(character, character)
    if character in GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def _rows(frame: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each row with its heading, which has what its group shares, and its own label."""
    labels = [name for name in frame if name not in ("experiment", *NUMBERS, "missing")]
    for _, group in frame.groupby(HEADING, sort=False, dropna=False):
        same = [name for name in labels if group[name].nunique(dropna=False) == 1]
        shared = [name for name in same if name in HEADING or (len(group) > 1 and name != "flag")]
        for row in group.to_dict("records"):
            yield _label(row, shared), row, _label(row, [n for n in labels if n not in shared])


def _label(row: dict[str, Any], names: list[str]) -> str:
    forms = {"versus": "minus {}", "alpha": "α {:g}", "seed": "seed {}", "position": "no. {}"}
    given = [name for name in names if pd.notna(row[name]) and row[name] != ""]
    return ", ".join(forms.get(name, "{}").format(row[name]) for name in given).replace(
        ", minus ", " minus "
    )


def _numbers(row: dict[str, Any]) -> list[str]:
    sizes = [abs(row[name]) for name in NUMBERS[:4] if math.isfinite(row[name])]
    digits = 3 if max(sizes, default=0) < 1 else 2 if max(sizes) < 100 else 1
    digits *= any(size != int(size) for size in sizes)  # a count has none
    value, low, high, paper = (
        f"${row[name]:.{digits}f}$" if math.isfinite(row[name]) else "" for name in NUMBERS[:4]
    )
    interval = f"{{[}}{low}, {high}{{]}}" if low and high and row["low"] != row["high"] else ""
    seeds = "" if pd.isna(row["seeds"]) else str(row["seeds"])
    return ["not run" if row["missing"] else value, interval, paper, seeds]
