"""The figures of page one and the README."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lib import attribution
from lib.report import pictures
from lib.report.chapters.cases import Case
from lib.report.claims import Claim
from lib.report.plots import BLUE, GREY, ORANGE, grid, legend, literal


def comparable(claims: list[Claim]) -> list[Claim]:
    """The claims for which both we and the paper have a number."""
    return [c for c in claims if c.checks and c.checks[0].estimate and c.checks[0].paper]


def effects(claims: list[Claim]) -> Figure:
    """Each claim's first number beside the paper's, each on its own scale with 0 marked."""
    figure, axes = grid(len(claims), height=0.62)
    for claim, (ax,) in zip(claims, axes, strict=True):
        check = claim.checks[0]
        assert check.estimate and check.paper
        ours = check.estimate
        ax.plot([ours.low, ours.high], [0, 0], color=BLUE, linewidth=2)
        ax.plot(ours.value, 0, "o", color=BLUE, label="Ours, with 95% interval")
        ax.plot(check.paper, 0, "x", color=ORANGE, ms=8, mew=2, label="The paper")
        ax.axvline(0, color=GREY, linewidth=1)
        reach = 1.15 * max(abs(ours.low), abs(ours.high), abs(check.paper))
        ax.set(xlim=(-reach, reach), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.tick_params(labelsize=8, length=2, pad=1)
        label = textwrap.fill(f"{claim.id}. {check.text}", 32)
        ax.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9)
    legend(figure)
    return figure


def case(shown: Case) -> Figure:
    """The first reader's attribution picture as an image, for where there is no HTML."""
    question, (_, a) = shown.question, next(iter(shown.explanations.values()))
    figure, ((ax,),) = grid(height=1 + 0.5 * len(a), wide=True)
    ax.imshow([[pictures.colour(x / abs(a).max()) / 255 for x in row] for row in a], aspect="auto")
    for (i, j), value in np.ndenumerate(a):
        ax.text(j, i, f"{value:z.1f}".replace("-", "−"), ha="center", va="center")
    for j, i in enumerate(attribution.illogical_indexes(a, shown.label)):
        if i != attribution.NONE:
            ax.add_patch(Rectangle((j - 0.47, i - 0.45), 0.94, 0.9, fill=False, ec="k", lw=1.5))
    options = [text + " (right)" * (j == shown.label) for j, text in enumerate(question.options)]
    ax.set_xticks(range(len(options)), [literal(textwrap.fill(x, 13)) for x in options])
    ax.set_yticks(range(len(a)), [literal(textwrap.fill(x, 50)) for x in question.paragraphs])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    figure.suptitle(literal(question.text), weight="bold")
    return figure
