"""All the claims together, and what it cost to judge them."""

from collections import Counter

import pandas as pd

from lib import profiles
from lib.experiments import costs, generator_scores
from lib.experiments.lab import Lab
from lib.experiments.verdicts import EXPLAINED, INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTED, SUPPORTED
from lib.report.chapters import generators, scale
from lib.report.claims import Claim, distractors, reading


def claims(lab: Lab) -> list[Claim]:
    """J1 to J8, then H1 to H6."""
    return reading(lab) + distractors(lab)


def numbers(claim: Claim) -> tuple[str, str, str]:
    """A claim's first check as text: what is measured, the paper's value, and ours."""
    if not claim.checks:
        return "", "–", "–"
    check = claim.checks[0]
    spec = f".{check.digits}f"
    paper = "–" if check.paper is None else format(check.paper, spec).replace("-", "−")
    return check.text, paper, format(check.estimate, spec) if check.estimate else "–"


def tally(judged: list[Claim]) -> str:
    """A sentence that counts the verdicts."""
    counts = Counter(claim.verdict for claim in judged)
    order = (SUPPORTED, EXPLAINED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTED)
    return (
        f"Of {len(judged)} claims: "
        + "; ".join(f"{counts[v]} {v}" for v in order if counts[v])
        + "."
    )


def caveats(lab: Lab) -> str:
    """What a reader of H1 to H4 needs to know besides their verdicts."""
    return " ".join(
        f"{generators.copying(generators.overview(lab, generator_scores.systems(lab, name)))}"
        f" {generators.floor(lab)}{generators.stand_in(lab)}"
        for name in lab.profile.distractors.corpora[:1]
    ).strip()


def cost(lab: Lab) -> pd.DataFrame:
    """For this profile and each one with published records: its stages, hours and hardware."""
    labs = {name: Lab.open(name, "read") for name in profiles.NAMES if name != "smoke"}
    rows = []
    for name, one in (labs | {lab.profile.name: lab}).items():
        stages = one.stages()
        done = [(stage, record) for stage in stages if (record := one.record(stage))]
        trained = [record for stage, record in done if stage.trains]
        if one is lab or any(record.published for record in trained):
            rows.append(
                {
                    "Profile": name,
                    "Stages done": f"{len(done)} of {len(stages)}",
                    "Hours": sum(costs.seconds(record) for _, record in done) / 3600,
                    "Models trained": scale.machines(trained),
                }
            )
    return pd.DataFrame(rows)
