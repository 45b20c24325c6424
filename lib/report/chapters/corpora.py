"""The distractor datasets: what each filter drops, and what is left beside the slides' figures."""

from typing import Any

import pandas as pd

from lib.data import SPLITS
from lib.experiments import distractor_plans, reported
from lib.experiments.generator_scores import IN_SLIDES
from lib.experiments.lab import Lab
from lib.report.tables import NOT_RUN

AVERAGES = {
    "avg_article_tokens": "Tokens in an article",
    "avg_question_tokens": "Tokens in a question",
    "avg_answer_tokens": "Tokens in an answer",
    "avg_distractor_tokens": "Tokens in a distractor",
    "avg_distractors_per_question": "Distractors per question",
}


def title(lab: Lab, name: str) -> str:
    """A corpus's name, which says so if it lacks RACE-C."""
    return distractor_plans.corpus(lab.profile.distractors, name).source.title()


def steps(lab: Lab, name: str) -> dict[str, dict[str, Any]]:
    """The statistics after each step, by split and step. Empty if the corpus is not built."""
    record = lab.record(distractor_plans.corpus(lab.profile.distractors, name))
    by_step: dict[str, dict[str, Any]] = {}
    for step in record.summary["steps"] if record else []:
        by_step.setdefault(step["split"], {})[step["step"]] = step
    return by_step


def filters(lab: Lab, name: str) -> pd.DataFrame:
    """The source's rows, how many each step drops, and how many remain."""
    columns = {}
    for split, by_step in steps(lab, name).items():
        source, *counts = (step["rows"] for step in by_step.values())
        dropped = zip(list(by_step)[1:], [source, *counts], counts, strict=False)
        columns[split.capitalize()] = {
            "Rows in the source": source,
            **{f"− {step}".replace("slice", "outside the slice"): a - b for step, a, b in dropped},
            "Rows used": counts[-1],
        }
    table = pd.DataFrame(columns, index=list(max(columns.values(), key=len, default=[])))
    return table.astype("Int64").rename_axis("Step").reset_index()


def sizes(lab: Lab, name: str) -> pd.DataFrame:
    """The slides' statistics, ours after the corpus's own filters, and ours as used."""
    by_step, rows = steps(lab, name), []
    wanted = [(f"{s.capitalize()} rows", s, "rows", f"{s}_samples") for s in SPLITS]
    for text, split, ours, theirs in wanted + [(t, "train", k, k) for k, t in AVERAGES.items()]:
        paper = reported.value("maurya2020", dataset=IN_SLIDES.get(name, name), metric=theirs)
        rows.append({"": text, "Slides": int(paper) if ours == "rows" and paper > 0 else paper})
        values = {step: one[ours] for step, one in by_step.get(split, {}).items()}
        whole = [v for step, v in values.items() if step not in ("too long", "slice", "irrelevant")]
        rows[-1]["Our build"] = whole[-1] if by_step else NOT_RUN
        rows[-1]["What we use"] = list(values.values())[-1] if by_step else NOT_RUN
    return pd.DataFrame(rows, dtype=object)


def answer(lab: Lab, name: str) -> str:
    """One corpus's size in a sentence."""
    table = sizes(lab, name).head(len(SPLITS))
    if NOT_RUN in list(table["Our build"]):
        return f"**{title(lab, name)}** has not been built."
    slides, whole, used = (table[column].sum() for column in table.columns[1:])
    beside = f", where the slides report {slides:,}" if slides else ""
    if "irrelevant" in steps(lab, name)["train"]:
        beside = f" before the relevance filter{beside}" + " after it" * bool(slides)
    elif slides:
        beside += f", so ours is {whole / slides:.0%} of that size"
    return f"**{title(lab, name)}** has {whole:,} rows{beside}. This profile uses {used:,} rows."


def slice_note(lab: Lab, name: str) -> str:
    """Which questions the generators were trained and tested on."""
    longest, by_step = lab.profile.distractors.article_tokens, steps(lab, name)
    note = title(lab, name) + (f", articles of up to {longest} tokens" if longest else "")
    if not by_step:
        return f"{note}."
    train, dev, test = (list(by_step[split].values())[-1]["questions"] for split in SPLITS)
    return f"{note}: {train:,} training, {dev:,} dev and {test:,} test questions."
