"""The figures of Part II."""

import textwrap
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lib.data.triplet import Triplet, detokenise
from lib.report.plots import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    crosses,
    dots,
    grid,
    legend,
    literal,
)
from lib.report.plots.diagrams import diagram


def architecture() -> Figure:
    """HMD-Net."""
    boxes = {
        "p": (0.17, 0.96, "Article, by sentences", GREY),
        "a": (0.5, 0.96, "Answer", GREY),
        "q": (0.85, 0.96, "Question", GREY),
        "words": (0.4, 0.81, "Word BiLSTM: states $P$, $A$ and $Q$", BLUE),
        "y": (0.13, 0.62, "Sentence\nBiLSTM: $Y$", BLUE),
        "soft": (0.5, 0.64, "SoftSel finds evidence,\nand a gate mixes it in", GREEN),
        "eta": (0.5, 0.47, "A score $\\eta$ for each sentence", GREEN),
        "start": (0.85, 0.62, "Question LSTM:\nthe first state", PURPLE),
        "all": (0.5, 0.3, "Each decoder starts there, and attends to $P$, $Y$ and $\\eta$", ORANGE),
        "1": (0.17, 0.08, "Decoder 1\nwrites distractor 1", ORANGE),
        "2": (0.5, 0.08, "Decoder 2 looks\naway from 1", ORANGE),
        "3": (0.83, 0.08, "Decoder 3 looks\naway from 1 and 2", ORANGE),
    }
    arrows = "p words,a words,q words,q start,words y,words soft,soft eta,y all,eta all,start all"
    return diagram(boxes, [*arrows.split(","), "all 1", "all 2", "all 3", "1 2", "2 3"], 4.0)


def _heat(axes: Any, panels: dict[str, tuple[str, np.ndarray]], triplet: Triplet) -> None:
    """For each title, a text's words against the article's, on one colour scale."""
    article, top = " ".join(triplet.sentences).split(), max(x.max() for _, x in panels.values())
    ends = np.cumsum([len(sentence.split()) for sentence in triplet.sentences])[:-1]
    for (ax,), (title, (text, weights)) in zip(axes, panels.items(), strict=True):
        image = ax.imshow(weights, cmap="Blues", aspect="auto", vmin=0, vmax=top)
        ax.vlines(ends - 0.5, -0.5, len(weights) - 0.5, color=GREY, linewidth=0.5)
        ax.set_yticks(range(len(weights)), text.split(), fontsize=8, parse_math=False)
        ax.set_title(title)
    if len(article) <= 90:  # more words than that can't be read
        ax.set_xticks(range(len(article)), article, rotation=90, fontsize=7, parse_math=False)
    ax.set_xlabel("The article's words")
    ax.figure.colorbar(image, ax=axes, label="Weight", pad=0.01, aspect=45)


def softsel(weights: dict[str, np.ndarray], triplet: Triplet) -> Figure:
    """Where each word of the question and of the answer finds its evidence."""
    figure, axes = grid(2, height=1.8, wide=True, sharex=True)
    texts = {"Question": triplet.question, "Answer": triplet.answer}
    _heat(axes, {name: (text, weights[name[0].lower()]) for name, text in texts.items()}, triplet)
    return figure


def attention(weights: np.ndarray, distractor: str, triplet: Triplet) -> Figure:
    """Where each decoder looks as it predicts each word of one distractor."""
    figure, axes = grid(len(weights), height=1.55, wide=True, sharex=True)
    panels = {f"Decoder {k}": (f"{distractor} (end)", x) for k, x in enumerate(weights, 1)}
    _heat(axes, panels, triplet)
    return figure


def sentence_scores(eta: np.ndarray, triplet: Triplet) -> Figure:
    """Each sentence's η."""
    figure, ((ax,),) = grid(height=0.3 + 0.36 * len(eta))
    texts = [
        textwrap.fill(detokenise(sentence), 36, max_lines=2, placeholder="…")
        for sentence in triplet.sentences
    ]
    ax.barh(range(len(eta)), eta, color=GREEN)
    ax.set_yticks(range(len(eta)), texts, parse_math=False)
    ax.set(xlabel="Sentence score η", ylim=(len(eta) - 0.4, -0.6))
    return figure


def bleu(table: pd.DataFrame) -> Figure:
    """Each system's mean BLEU with its interval, and the slides'."""
    figure, ((ax,),) = grid(height=0.7 + 0.25 * len(table))
    dots(ax, table["System"], table["Ours"], "Mean of BLEU-1 to BLEU-4")
    crosses(ax, table["Slides"], "Slides")
    ax.set_xlim(left=0)
    legend(figure)
    return figure


def ranking(table: pd.DataFrame) -> Figure:
    """How often each system fools the reader, beside its BLEU."""
    figure, ((left, right),) = grid(1, 2, 0.5 + 0.3 * len(table), sharey=True)
    dots(left, table["System"], table["Fooled"], "Reader fooled (%)")
    dots(right, table["System"], table["Mean BLEU"], "Mean BLEU")
    left.set_xlim(left=0)
    right.set_xlim(left=0)
    return figure


def standing(results: pd.DataFrame, across: list[str], up: str, references: list[str]) -> Figure:
    """Rows of `lab.results`: each system as a point, with one quantity `up` and a panel for each
    of those `across`. The `references` are hollow."""
    figure, (axes,) = grid(1, len(across), 3.3, sharey=True)
    at = results.set_index(["system", "quantity"])
    looks = cycle(zip("osD^vP", cycle([BLUE, ORANGE, GREEN, PURPLE, SKY]), strict=False))
    plain = cycle("osD^")
    for system in results["system"].unique():
        marker, colour = (next(plain), "#333") if system in references else next(looks)
        look = {"color": colour, "mfc": "white" if system in references else colour, "ms": 7}
        for ax, quantity in zip(axes, across, strict=True):
            x, y = at.loc[system, quantity], at.loc[system, up]
            ax.plot(
                [x.low, x.high], [y.value] * 2, [x.value] * 2, [y.low, y.high], c=colour, lw=0.7
            )
            ax.plot(x.value, y.value, marker, label=literal(system), clip_on=False, **look)
            ax.set(xlabel=f"{quantity.capitalize()} (%)", xlim=(-4, 104))
    axes[0].set_ylabel(f"{up.capitalize()} (%)")
    legend(figure, columns=3)
    return figure
