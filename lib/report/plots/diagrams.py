"""Box-and-arrow diagrams of the methods."""

from collections.abc import Iterable
from typing import Any

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from lib.report.plots import BLUE, GREEN, GREY, ORANGE, grid

Box = tuple[float, float, str, str]  # x and y from 0 to 1, text, colour


def diagram(boxes: dict[str, Box], arrows: Iterable[str], height: float) -> Figure:
    """Named boxes, joined by arrows written as "from to"."""
    figure, ((ax,),) = grid(height=height, wide=True)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.axis("off")
    drawn = {}
    for name, (x, y, text, colour) in boxes.items():
        style = {
            "boxstyle": "round,pad=0.5",
            "facecolor": to_rgba(colour, 0.13),
            "edgecolor": colour,
        }
        drawn[name] = ax.text(x, y, text, ha="center", va="center", fontsize=9.5, bbox=style)
    for arrow in arrows:
        start, end = (drawn[name] for name in arrow.split())
        ends: dict[str, Any] = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
        look: dict[str, Any] = {
            "arrowstyle": "-|>",
            "mutation_scale": 11,
            "color": "#444",
            "zorder": 4,
        }
        ax.add_patch(FancyArrowPatch(start.get_position(), end.get_position(), **ends, **look))
    return figure


def retraining() -> Figure:
    """The three steps of Ju et al."""
    boxes = {
        "1": (0.14, 0.5, "1. Train a reader, and\nerase each paragraph\nto see what it adds", BLUE),
        "2": (
            0.5,
            0.5,
            "2. For each option, note\nthe paragraph that pushes\nit most the wrong way",
            GREEN,
        ),
        "3": (0.86, 0.5, "3. Train a new reader,\npunished when those\nparagraphs matter", ORANGE),
    }
    return diagram(boxes, ["1 2", "2 3"], height=0.7)


def duma() -> Figure:
    """The DUMA head."""
    boxes = {
        "encoder": (0.5, 0.93, "Encoder, over passage, question and one option", GREY),
        "p": (0.25, 0.73, "Passage tokens $P$", BLUE),
        "q": (0.75, 0.73, "Question and option tokens $Q$", ORANGE),
        "pq": (0.25, 0.48, "$P' = \\mathrm{MHA}(P, Q)$", BLUE),
        "qp": (0.75, 0.48, "$Q' = \\mathrm{MHA}(Q, P)$", ORANGE),
        "mp": (0.25, 0.28, "Mean over tokens", BLUE),
        "mq": (0.75, 0.28, "Mean over tokens", ORANGE),
        "out": (0.5, 0.07, "Concatenate; a linear layer gives the option's logit", GREEN),
    }
    arrows = "encoder p,encoder q,p pq,q pq,p qp,q qp,pq mp,qp mq,mp out,mq out"
    return diagram(boxes, arrows.split(","), height=3.1)
