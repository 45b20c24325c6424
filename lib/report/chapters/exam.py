"""The exam's tables and sentences."""

from itertools import combinations
from typing import Any

import pandas as pd

from lib.experiments import exam_plan, exam_scores
from lib.experiments.exam_plan import OTHER, OWN, READERS
from lib.experiments.exam_scores import Sheets
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate, mean_where
from lib.profiles.distractors import ERASURE
from lib.report.tables import NOT_RUN


def name_of(source: str) -> str:
    """A source of distractors, as the name of a row."""
    return source.capitalize() if source in (*exam_plan.REFERENCES, ERASURE) else source


def fooling(found: Sheets) -> pd.DataFrame:
    """How often the baseline reader is fooled."""
    rows: list[dict[str, Any]] = []
    for (reader, source), sheet in found.items():
        if reader == READERS[0]:
            rows.append({"Distractors": name_of(source), "Fooled": NOT_RUN})
            if sheet is not None:
                rows[-1] |= {
                    "Fooled": mean_where(sheet, sheet["fooled"], sheet["known"]),
                    "By one unlike the answer": sheet["unlike"][sheet["known"]].mean(),
                    "On all questions": mean_where(sheet, sheet["fooled"]),
                    "Copies": sheet["copies"].mean(),
                }
    return pd.DataFrame(rows)


def support(found: Sheets) -> pd.DataFrame:
    """Each reader's largest attribution to a distractor, beside that to an unrelated one."""
    rows: dict[str, dict[str, Any]] = {}
    for (reader, source), sheet in found.items():
        row, other = rows.setdefault(source, {"Distractors": name_of(source)}), found[reader, OTHER]
        row[reader.capitalize()] = NOT_RUN if sheet is None else sheet["support"].mean()
        row[f"{reader.capitalize()}, over unrelated"] = (
            None
            if sheet is None or other is None or source == OTHER
            else mean_where(sheet, sheet["support"] - other["support"])
        )
    return pd.DataFrame(rows.values())


def retraining(found: Sheets, everything: bool = False) -> pd.DataFrame:
    """Both readers, on the questions that both know or on `everything`."""
    rows: list[dict[str, Any]] = []
    for source in (x for reader, x in found if reader == READERS[1] and (everything or x != OWN)):
        before, after = (found[reader, source] for reader in READERS)
        rows.append({"Distractors": name_of(source), "Change": NOT_RUN})
        if before is not None and after is not None:
            both = (before["known"] & after["known"]) | everything
            rows[-1] |= {
                "Questions": int(both.sum()),
                "Baseline": before["fooled"][both].mean(),
                "Retrained": after["fooled"][both].mean(),
                "Change": mean_where(before, after["fooled"] - before["fooled"], both),
            }
    columns = ["Distractors", "Questions", "Baseline", "Retrained", "Change"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def ranking(lab: Lab, found: Sheets, everything: bool = False) -> pd.DataFrame:
    """The sources that have both numbers, those that fool the baseline most often first: on the
    questions that it knows, or on `everything`."""
    rows: list[dict[str, Any]] = [
        {"System": name_of(source), "Fooled": rate, "Mean BLEU": bleu}
        for (reader, source), sheet in found.items()
        if reader == READERS[0] and sheet is not None
        if (rate := mean_where(sheet, sheet["fooled"], sheet["known"] | everything))
        if (bleu := exam_scores.bleu(lab, source))
    ]
    return pd.DataFrame(sorted(rows, key=lambda row: -row["Fooled"].value))


def agreement(ranked: pd.DataFrame) -> str:
    """In a sentence or two, whether BLEU and the reader put the systems in the same order."""
    gaps = [
        (a["Fooled"] - b["Fooled"], a["Mean BLEU"] - b["Mean BLEU"])
        for a, b in combinations(ranked.to_dict("records"), 2)
    ]
    if not gaps:
        return "Fewer than two systems have been run, so there is no order to compare."
    clear = [pair for pair in gaps if all(gap.low > 0 or gap.high < 0 for gap in pair)]
    same, surely = (sum(a.value * b.value > 0 for a, b in some) for some in (gaps, clear))
    text = f"BLEU and the reader agree on the order of {same} of the {len(gaps)} pairs of systems. "
    if not clear:
        return text + "No pair differs clearly on both measures, so this may be chance."
    share = {len(clear): "always", 0: "never"}.get(surely)
    return text + (
        f"Both measures show a clear difference for {len(clear)} of the pairs. There they "
        + (f"{share} favour the same system." if share else f"agree on {surely}.")
    )


def answer(found: Sheets) -> str:
    """The chapter's question, answered from the baseline's sittings."""
    rates = {
        source: rate
        for (reader, source), sheet in found.items()
        if reader == READERS[0] and sheet is not None
        if (rate := mean_where(sheet, sheet["fooled"], sheet["known"]))
    }
    floor, _ = rates.pop(OTHER, None), rates.pop(OWN, None)
    if not rates or floor is None:
        return "The runs that would answer this are missing."
    best = max(rates, key=lambda name: rates[name].value)
    above = [name_of(name) for name, rate in rates.items() if (rate - floor).low > 0]
    return (
        f"The distractors in the row “{name_of(best)}” fool the reader most often: on "
        f"**{rates[best]:.0f}** percent of the questions that it otherwise gets right. "
        f"Distractors taken from other questions fool it on {floor:.0f} percent. "
        f"{above_floor(above)} "
        "These rates may be too high, because a distractor that only rewords the right answer "
        "counts as fooling the reader whenever rule 3 misses it."
    )


def above_floor(names: list[str]) -> str:
    """A sentence that names the systems which do clearly better than unrelated options."""
    if not names:
        return "No system fools it clearly more often than that."
    return f"These systems fool it clearly more often than that: “{'”, “'.join(names)}”."


def signs(table: pd.DataFrame, column: str, below: str, above: str) -> str:
    """In words, the rows whose interval in a column lies below zero, and those above."""
    rows = [(r["Distractors"], r.get(column)) for r in table.to_dict("records")]
    found = {name: x for name, x in rows if isinstance(x, Estimate)}
    sides = {
        above: [name for name, x in found.items() if x.low > 0],
        below: [name for name, x in found.items() if x.high < 0],
    }
    said = " ".join(f"{text}: “{'”, “'.join(names)}”." for text, names in sides.items() if names)
    return said or "None of the differences is clearly above or below zero." * bool(found)


def slice_note(lab: Lab, found: Sheets) -> str:
    """Which reader sat which questions."""
    if not (stage := exam_plan.sittings(lab.profile).get((READERS[0], OWN))):
        return "This profile has no reader for the main corpus's dataset."
    note = f"Reader: {stage.model.title()}. Questions: {stage.questions.describe()}."
    if (own := found[READERS[0], OWN]) is not None:
        note += (
            f" The reader knows {own['known'].sum():,} of these {len(own):,} questions: it gets "
            "them right with their original options. Attributions are computed for "
            f"{min(stage.attributed, len(own))} questions."
        )
    return note
