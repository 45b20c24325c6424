"""The judged exam's tables and sentences."""

import pandas as pd

from lib.experiments import exam_scores
from lib.experiments.exam_plan import COPY, OTHER, OWN, REFERENCES, RULE
from lib.experiments.exam_scores import BY_JUDGE, FOOLED, GUESSED, RIGHT, THREE, WRONG
from lib.experiments.lab import Lab
from lib.profiles.distractors import ERASURE
from lib.report.chapters.exam import above_floor, name_of

AXES = WRONG, GUESSED, FOOLED
HOLLOW = [*map(name_of, REFERENCES)]


def named(results: pd.DataFrame, *quantities: str) -> pd.DataFrame:
    """These quantities, for the sources that have them all, under the names of their rows."""
    rows = results[results["quantity"].isin(quantities) & results["value"].notna()]
    rows = rows.groupby("system", sort=False).filter(lambda own: len(own) == len(quantities))
    return rows.assign(system=rows["system"].map(name_of))


def judges(lab: Lab) -> str:
    """How the judges do on options whose truth is known."""
    standing = exam_scores.standing(lab)
    own, copies = (standing.get(source, {}) for source in (OWN, COPY))
    if not (own.get(RIGHT) and copies.get(RIGHT)):
        return "The runs that check the judges are missing."
    first, second = (copies[name] for name in BY_JUDGE.values())
    return (
        f"Together the judges call **{own[RIGHT]:.0f}** percent of the examiners' own distractors "
        "right, although all are meant to be wrong. That is their rate of false alarms. Given the "
        f"right answer itself, the first judge catches {first:.0f} percent and the second, which "
        f"has only the passage to go by, {second:.0f} percent. So a right option in other words "
        "will sometimes get past both."
    )


def answer(lab: Lab) -> str:
    """Which system fools the reader most with options that are wrong, beside the references."""
    rates = {name: x for name, row in exam_scores.standing(lab).items() if (x := row[FOOLED])}
    systems = {name: x for name, x in rates.items() if name not in REFERENCES}
    if not systems or OWN not in rates:
        return "The runs that would answer this are missing."
    best = max(systems, key=lambda name: systems[name].value)
    text = (
        f"With the examiners' distractors, the reader is fooled on {rates[OWN]:.0f} percent of the "
        f"questions. Of the systems, the row “{name_of(best)}” comes highest, at "
        f"**{systems[best]:.0f}** percent."
    )
    if floor := rates.get(OTHER):
        above = [name_of(name) for name, x in systems.items() if (x - floor).low > 0]
        text += f" Options from other questions fool it on {floor:.0f} percent. "
        text += above_floor(above)
    if (rule := rates.get(RULE)) and (rule - rates[OWN]).low > 0:
        text += (
            f"\n\n**Fooling this reader is not enough.** The rule with no model does so on "
            f"{rule:.0f} percent of the questions, more often than the examiners, although it only "
            "copies pieces of the passage. So read this measure together with the other two."
        )
    return text


def targets(lab: Lab) -> pd.DataFrame:
    """Distractors by erasure, against the three targets that were set before they were written."""
    standing = exam_scores.standing(lab)
    ours, own = standing.get(ERASURE, {}), standing.get(OWN, {})
    rows = []
    if three := ours.get(THREE):
        rows.append(("Questions that get three distinct options (%)", "at least", 95, three))
    if (a := ours.get(RIGHT)) and (b := own.get(RIGHT)):
        rows.append(("Right in disguise, minus the examiners' share (points)", "at most", 3, a - b))
    if (a := ours.get(FOOLED)) and (b := own.get(FOOLED)):
        rows.append(
            ("Reader fooled, as a share of the examiners' (%)", "at least", 70, a / b * 100)
        )
    return pd.DataFrame(
        {
            "Measure": text,
            "Target": f"{side} {limit}",
            "Ours": x,
            "Met": "yes"
            if (x.value >= limit if side == "at least" else x.value <= limit)
            else "no",
        }
        for text, side, limit, x in rows
    )
