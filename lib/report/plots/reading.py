"""The figures of Part I."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lib.experiments import reported
from lib.report.plots import BLUE, GREEN, GREY, ORANGE, crosses, dots, grid, legend, literal


def _panels(frame: pd.DataFrame, height: float = 2.1) -> tuple[Figure, Iterator[tuple[Any, Any]]]:
    """A panel for each dataset and split, two in a row, each with its part of the frame."""
    splits = ["train", "test"] if "train" in set(frame["Split"]) else ["test"]
    places = [(name, split) for name in frame["Data"].unique() for split in splits]
    figure, axes = grid((len(places) + 1) // 2, min(2, len(places)), height)
    for spare in axes.flat[len(places) :]:
        spare.remove()
    panels = []
    for (name, split), ax in zip(places, axes.flat, strict=False):
        part = frame[(frame["Data"] == name) & (frame["Split"] == split)]
        ax.set_title(literal(f"{name}, {split}"))
        if len(part):
            panels.append((ax, part))
        else:
            ax.text(0.5, 0.5, "not run", ha="center", color=GREY, transform=ax.transAxes)
    return figure, iter(panels)


def lengths(frame: pd.DataFrame) -> Figure:
    """The share of training samples up to each length, with each slice's limit."""
    figure, ((ax,),) = grid(height=2.8)
    for name, part in frame.groupby("data", sort=False):
        ordered = np.sort(part["length"])
        (line,) = ax.plot(ordered, np.linspace(0, 100, len(ordered)), label=literal(name))
        if pd.notna(limit := part["fits"].iloc[0]):
            ax.plot(limit, 100 * (ordered <= limit).mean(), "o", color=line.get_color())
    ax.axvline(512, color=GREY, linestyle=":", label="512 tokens")
    ax.set(xlabel="Tokens in the longest sequence", ylabel="Samples that fit (%)", xlim=(0, 800))
    ax.legend(loc="lower right")
    return figure


def gains(table: pd.DataFrame) -> Figure:
    """Each gain of Table 1 with its interval, and the paper's two."""
    figure, ((ax,),) = grid(height=0.9 + 0.27 * len(table))
    several = table["Encoder"].nunique() > 1
    names = table["Benchmark"] + (", " + table["Encoder"] if several else "")
    dots(ax, names, table["Gain"], "Retrained minus baseline (points)")
    crosses(ax, table["BERT-base gain"], "Paper, BERT-base")
    crosses(ax, table["ALBERT-xxlarge gain"], "Paper, ALBERT-xxlarge", "+", GREEN)
    ax.axvline(0, color=GREY, linewidth=0.8)
    legend(figure)
    return figure


def correlation(curves: pd.DataFrame) -> Figure:
    """Figure 7: accuracy against the illogical score, under the gold label and a random one."""
    figure, panels = _panels(curves)
    for ax, part in panels:
        for label, style, colour in (("gold label", "o-", BLUE), ("random label", "s--", ORANGE)):
            one = part[part["label"] == label]
            ax.plot(
                one["score"], one["accuracy"], style, ms=3, color=colour, label=f"With the {label}"
            )
        ax.set(xlabel="Mean illogical score", ylabel="Accuracy (%)", ylim=(-3, 103))
    legend(figure)
    return figure


def distributions(frame: pd.DataFrame) -> Figure:
    """Figure 8: the illogical scores in rising order, before and after retraining."""
    figure, panels = _panels(frame)
    for ax, part in panels:
        for column, name, colour in (
            ("score", "Baseline", BLUE),
            ("score_after", "Retrained", ORANGE),
        ):
            ax.plot(np.linspace(0, 100, len(part)), np.sort(part[column]), color=colour, label=name)
            where = {"dataset": part["Data"].iloc[0].split(",")[0], "split": part["Split"].iloc[0]}
            paper = reported.value("ju2021", table="figure 8", system=name.lower(), **where)
            if not np.isnan(paper):
                ax.axhline(
                    paper, color=colour, linestyle=":", label=f"Paper's mean, {name.lower()}"
                )
        ax.set(xlabel="Samples by score (%)", ylabel="Illogical score")
    legend(figure)
    return figure


def gains_by_bin(frame: pd.DataFrame) -> Figure:
    """Figure 10: the gain in each bin of the baseline's score, beside its controls."""
    names = frame["Data"].unique()
    figure, axes = grid(len(names), height=2.3)
    for name, (ax,) in zip(names, axes, strict=True):
        ways = frame[frame["Data"] == name].groupby("way", sort=False)
        for n, (way, part) in enumerate(ways):
            value, low, high = (
                np.array([getattr(gain, end) for gain in part["gain"]])
                for end in ("value", "low", "high")
            )
            x, colour = part["bin"] + 0.2 * (n - (len(ways) - 1) / 2), (BLUE, ORANGE, GREY)[n]
            ax.vlines(x, low, high, color=colour, linewidth=1)
            ax.plot(x, value, "os^"[n], ms=4, color=colour, label=str(way).capitalize())
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(title=literal(name), xticks=part["bin"], ylabel="Gain (points)")
        ax.set_xlabel("Bin of the baseline's illogical score, lowest first")
    legend(figure)
    return figure
