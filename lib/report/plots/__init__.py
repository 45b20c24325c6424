"""Figures: functions from a tidy frame to a matplotlib figure, all in one style."""

import base64
import io
from collections.abc import Iterable
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

# Okabe and Ito's palette, which is safe for colour-blind readers
BLUE, ORANGE, GREEN, PURPLE, SKY, GREY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#777777",
)
WIDTH = 7.2  # inches: the book's column
NARROW = 4.8  # inches: on a phone, the widest whose labels can be read
PHONE = "(max-width: 600px)"  # as in page.css

sns.set_theme(
    "paper", "ticks", [BLUE, ORANGE, GREEN, PURPLE, SKY], font_scale=1.1,
    rc={"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False},
)  # fmt: skip


class Wide(Figure):
    """A figure that can't be drawn narrower. On a phone it scrolls."""


def grid(
    rows: int = 1, columns: int = 1, height: float = 2.4, wide: bool = False, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes [rows, columns]. `height` is that of a row, in inches."""
    figure = (Wide if wide else Figure)((WIDTH, height * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def legend(figure: Figure, columns: int = 4) -> None:
    """One legend above all the panels."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def literal(text: Any) -> str:
    """Text to draw as it is: between two dollar signs, matplotlib would read mathematics."""
    return str(text).replace("$", r"\$")


def dots(ax: Any, names: Iterable[str], estimates: Iterable[Any], label: str) -> None:
    """A row for each name, with a dot at its estimate's `value` and a line from `low` to `high`."""
    names = [*map(literal, names)]
    for y, one in enumerate(estimates):
        if np.isnan(getattr(one, "value", np.nan)):
            ax.text(0.02, y, "not run", va="center", color=GREY, transform=ax.get_yaxis_transform())
        else:
            ax.plot([one.low, one.high], [y, y], color=BLUE)
            ax.plot(one.value, y, "o", color=BLUE, label="Ours, with 95% interval")
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    ax.grid(axis="y", color="#eee")


def crosses(
    ax: Any, values: pd.Series, label: str, marker: str = "x", colour: str = ORANGE
) -> None:
    """The paper's value in each row of `dots`, if it has any."""
    if values.notna().any():
        ax.plot(values, range(len(values)), marker, ms=7, mew=1.5, color=colour, label=label)


def intervals(results: pd.DataFrame, label: str, mark: float | None = None) -> Figure:
    """Rows of `lab.results` with their intervals and the paper's values, and a line at `mark`.

    Each row is named by what tells it from the others.
    """
    figure, ((ax,),) = grid(height=0.7 + 0.25 * len(results))
    labels = results[["dataset", "split", "encoder", "quantity", "system", "subset"]]
    varying = labels.loc[:, labels.nunique() > 1]
    rows = (varying if varying.size else labels[["system"]]).to_numpy()
    names = [", ".join(word for word in row if word not in ("", "accuracy")) for row in rows]
    dots(ax, names, results.itertuples(), label)
    crosses(ax, results["paper"], "The paper")
    if mark is not None:
        ax.axvline(mark, color=GREY, linewidth=0.8)
    legend(figure)
    return figure


def curves(logs: pd.DataFrame) -> Figure:
    """`lab.curves`: a panel for each quantity, and a smoothed line for each model."""
    quantities = logs.groupby("quantity", sort=False)
    figure, axes = grid(len(quantities), height=1.6 + 0.1 * logs["model"].nunique(), sharex=True)
    colours = dict(zip(logs["model"].unique(), cycle(sns.color_palette())))
    styles = dict(zip(colours, cycle(np.repeat(["-", "--", ":"], len(sns.color_palette())))))
    for (ax,), (quantity, part) in zip(axes, quantities, strict=True):
        for model, log in part.groupby("model", sort=False):
            smooth = log["value"].rolling(1 + len(log) // 20, min_periods=1, center=True).mean()
            look = {"color": colours[model], "ls": styles[model], "marker": "." * (len(log) < 9)}
            ax.plot(log["step"], smooth, label=literal(model), **look)
        ax.set_ylabel(str(quantity).replace("_", " ").capitalize())
    ax.set_xlabel("Update")
    legend(figure, columns=1)
    return figure


def image(figure: Figure, alt: str, phones: bool = False) -> str:
    """The figure as a self-contained HTML image. For `phones`, it is then drawn again narrower."""
    html = f'<img src="{_png(figure)}" alt="{escape(alt)}" width="{100 * WIDTH:.0f}">'
    if not phones or isinstance(figure, Wide):
        return f'<div class="scroll">{html}</div>'
    figure.set_figwidth(NARROW)
    if figure.legends:
        figure.legends.clear()
        legend(figure, columns=2)
    return f'<picture><source media="{PHONE}" srcset="{_png(figure)}">{html}</picture>'


def _png(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=170)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
