"""The tables and sentences about people's marks, and about the prompted readers."""

from collections.abc import Iterator

import pandas as pd

from lib.data.evidence import TEMPTING, UNSUPPORTED
from lib.experiments import prompted_plans
from lib.experiments.illogical import LABELS
from lib.experiments.lab import Lab
from lib.experiments.marked import CHANCE, OVERLAPS
from lib.experiments.reading_claims import CORRELATION
from lib.report.chapters.cases import Case, stored
from lib.stages.reading import Attribute


def pending(lab: Lab, experiment: str) -> str:
    """Which profile a chapter reads, and whether all of it has been run."""
    text = f"This chapter reads the `{lab.profile.name}` profile."
    if not all(row["done"] for row in lab.status(experiment) if row["stage"] != "reader"):
        text += (
            " **Some of its runs are missing, and their rows are left out.** "
            f"`{lab.command(experiment)}` computes them."
        )
    return text


def named(results: pd.DataFrame) -> pd.DataFrame:
    """The results that exist, with a column `source` for the reader and its method, or the rule."""
    results = results[~results["missing"]]
    readers = results["encoder"] + ": " + results["system"]
    rules = results["system"].str.capitalize()
    return results.assign(source=readers.where(results["encoder"] != "", rules))


def retraining(results: pd.DataFrame) -> str:
    """For each dataset, whether retraining moved erasure's top sentence towards the evidence."""
    rows = results.query("subset == 'evidence' and system == 'erasure'")
    hits = rows[rows["versus"] == ""].set_index(["dataset", "encoder"])["value"]
    lines = []
    for _, change in rows[rows["versus"] == "baseline"].iterrows():
        after = hits[change["dataset"], change["encoder"]]
        way = "neither clearly towards nor clearly away from"
        if change["low"] > 0 or change["high"] < 0:
            way = "towards" if change["value"] > 0 else "away from"
        lines.append(
            f"- On {change['dataset']}, retraining moved the attributions **{way}** people's "
            f"evidence. Erasure's hits went from {after - change['value']:.0f}% to {after:.0f}%.\n"
        )
    return "".join(lines) + bool(lines) * (
        "\nEach comparison is of one small reader with its retrained counterpart, and its interval "
        "leaves out the noise between seeds. So it describes these readers, and is no verdict on "
        "the method."
    )


def tempting(results: pd.DataFrame) -> str:
    """For each prompted reader, where erasure finds the pull towards a wrong option."""
    return "\n\n".join(text for text, _ in _tempting(results))


def finding(results: pd.DataFrame) -> str:
    """The first reader's, for page one, if it survives the control of word overlap."""
    return "".join(
        f"**An illogical attribution is often the question writer's own trap.** {text}"
        for text, survives in [*_tempting(results)][:1]
        if survives
    )


def _tempting(results: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    rows = results[(results["system"] == "erasure") & ~results["encoder"].str.contains(", ")]
    rules = results[(results["encoder"] == "") & (results["subset"] == TEMPTING)]
    explained = set()
    for (dataset, reader), own in rows.groupby(["dataset", "encoder"], sort=False):
        if TEMPTING not in set(own["subset"]):
            continue
        at = own.set_index(["subset", "versus"])
        rule = rules[rules["dataset"] == dataset].set_index("system")["value"]
        survives = all(at.at[(TEMPTING, name), "low"] > 0 for name in OVERLAPS)
        both, alone = rule[list(OVERLAPS)]
        hits, unsupported = (at.at[(subset, ""), "value"] for subset in (TEMPTING, UNSUPPORTED))
        text = (
            f"In {dataset}, the writers marked the span that each tempting wrong option came from. "
            f"The sentence that pulls {reader} most towards that option lies in that span for "
            f"**{hits:.0f}%** of the questions. A sentence picked at "
            f"random lies there for {rule[CHANCE]:.0f}%. For an option with no support in the "
            f"text, the reader's top sentence does for {unsupported:.0f}%. "
            "Simply picking the sentence that shares most words with the question and the option "
            f"finds the span for {both:.0f}%, or for {alone:.0f}% if only the option's words "
            "are counted. "
        )
        if dataset in explained:
            text = (
                f"In {dataset}, {reader} finds the span for **{hits:.0f}%** of "
                f"the tempting options, and for {unsupported:.0f}% of those with no support. "
            )
        explained.add(dataset)
        doubt = "does not beat word overlap, and may only be following the shared words"
        yield f"{text}So the reader {'beats word overlap' if survives else doubt}.", survives


def control(results: pd.DataFrame) -> str:
    """What the random key shows about the prompted readers' correlations."""
    rows = results[(results["quantity"] == "Spearman") & ~results["missing"]]
    gold, random = (rows.loc[rows["subset"] == label, "value"].dropna() for label in LABELS)
    if gold.empty or random.empty:
        return ""
    text = (
        f"The correlation is {gold.mean():.2f} with the real answer key, and {random.mean():.2f} "
        f"with a random one{', on average over the rows' * (len(gold) > 1)}."
    ).replace(" -", " −")
    return text + " So the definition alone can account for the fall." * bool(
        random.mean() < min(0, gold.mean() + CORRELATION)
    )


def negation(rows: pd.DataFrame) -> str:
    """Whether any prompted reader is clearly more illogical where a passage has such words."""
    clear = rows[rows["low"] > 0]
    if clear.empty:
        return "No interval lies above zero, so these words are not shown to mislead any reader."
    names = ", ".join(clear["encoder"] + " on " + clear["dataset"])
    return f"The score is clearly higher for {names}."


def cases(lab: Lab) -> list[Case]:
    """The sample's test questions as the prompted readers explain them, most illogical first."""
    questions, readers = prompted_plans.sliced("sample"), prompted_plans.prompted(lab.profile)
    return stored(lab, {r.encoder: Attribute(model=r.model, questions=questions) for r in readers})
