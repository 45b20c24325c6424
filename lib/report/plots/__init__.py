"""Figures: functions from a tidy frame to a matplotlib figure, all in one style."""

import base64
import io
from html import escape
from typing import Any

import numpy as np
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
    found: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        found |= zip(labels, handles, strict=True)
    figure.legend(found.values(), found, loc="outside upper center", ncols=columns)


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
