"""The figure of page one."""

import textwrap

from matplotlib.figure import Figure

from lib.report.claims import Claim
from lib.report.plots import BLUE, GREY, ORANGE, grid, legend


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
