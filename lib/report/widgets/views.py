"""What the panels show, as HTML. Nothing here makes a widget or loads a model."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lib.data import Question
from lib.experiments import illogical, plans
from lib.experiments.lab import Lab
from lib.profiles.readers import ReaderSetup
from lib.report import pictures, plots, tables
from lib.report.chapters import accuracy, cases

Still = tuple[dict[str, Any], str]
"""Where a panel's controls stand, and what it then shows."""


def attributed(lab: Lab, setup: ReaderSetup, split: str, seed: int) -> dict[str, pd.DataFrame]:
    """The samples of those readers that have been run. Both have the same questions."""
    shown = {
        accuracy.SYSTEMS[system]: table.set_index(["id", "option"])
        for system in ("baseline", "retrained")
        if (table := illogical.samples(lab, setup, system, seed, split)) is not None
    }
    return {name: table.loc[[*shown.values()][-1].index] for name, table in shown.items()}


def figures(samples: dict[str, pd.DataFrame], bins: int) -> str:
    """Each reader's accuracy by bin of the illogical score, and its scores in rising order."""
    figure, ((left, right),) = plots.grid(1, 2, 2.6)
    notes = []
    for (name, table), colour in zip(samples.items(), (plots.BLUE, plots.ORANGE), strict=False):
        curve = illogical.curve(table, bins).query("label == 'gold label'")
        left.plot(curve["score"], curve["accuracy"], "o-", ms=3, color=colour, label=name)
        right.plot(np.linspace(0, 100, len(table)), np.sort(table["score"]), color=colour)
        notes.append(
            f"{name}: {table['right'].mean():.1%} right, mean score {table['score'].mean():.2f}."
        )
    left.set(xlabel="Mean illogical score of the bin", ylabel="Accuracy (%)", ylim=(-3, 103))
    right.set(xlabel="Samples, in order of score (%)", ylabel="Illogical score")
    plots.legend(figure)
    image = plots.image(figure, "Accuracy against the illogical score, and the scores in order.")
    return f"{image}<p>{len(table):,} samples in {len(curve)} bins. {' '.join(notes)}</p>"


def case(shown: cases.Case) -> str:
    """One question as both readers explain it."""
    return f"{pictures.attributions(*shown)}<p>{escape(cases.summary(shown))}</p>"


def beliefs(question: Question, logits: dict[str, np.ndarray]) -> str:
    """Each option's probability under each set of logits, as bars."""
    options = [f"{pictures.letter(j)}. {text}" for j, text in enumerate(question.options)]
    bar = '<progress value="{0:.3f}" style="accent-color: {1}"></progress> {0:.0%}'
    columns = {
        name: [tables.Markup(bar.format(p, plots.BLUE)) for p in special.softmax(values)]
        for name, values in logits.items()
    }
    return tables.html(pd.DataFrame({"Option": options} | columns, dtype=object))


def figures_still(lab: Lab, bins: int) -> Still | None:
    """The first dataset's test questions."""
    setup = plans.table_rows(lab.profile)[0]
    samples = attributed(lab, setup, "test", setup.seeds[0])
    controls = {"Data": accuracy.title(lab, setup), "Split": "test", "Seed": setup.seeds[0]}
    return (controls | {"Bins": bins}, figures(samples, bins)) if samples else None


def pager_still(lab: Lab) -> Still | None:
    """The sample's most illogical question."""
    shown = cases.cases(lab, plans.case_rows(lab.profile)[0], "sample")
    controls = {"Questions": "the bundled sample", "Rank": f"1 of {len(shown)}"}
    return (controls, case(shown[0])) if shown else None


def form_still(lab: Lab) -> Still | None:
    """A question without its most telling paragraph i, whose logits are then l − a[i]."""
    shown = cases.cases(lab, plans.case_rows(lab.profile)[0], "sample")
    if not shown or shown[-1].option is not None:
        return None
    question, explanations, _ = shown[-1]
    name, explanation = next(iter(explanations.items()))
    logits, a = explanation
    i = int(np.ptp(a, axis=1).argmax())
    both = {"Whole passage": logits, f"Without paragraph {i + 1}": logits - a[i]}
    body = pictures.attributions(question, {"Attribution": explanation}) + beliefs(question, both)
    return {"Reader": name.lower(), "Switched off": f"paragraph {i + 1}"}, body
