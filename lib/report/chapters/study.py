"""The tables and sentences about why retraining changes accuracy."""

import pandas as pd

from lib.experiments import plans, study
from lib.experiments.lab import Lab
from lib.experiments.reader_scores import columns, difference, gain, labels
from lib.experiments.verdicts import SUPPORTED, Check
from lib.metrics.intervals import Estimate
from lib.profiles.readers import ReaderSetup
from lib.report.chapters.accuracy import SYSTEMS, title

# What a control asks, and what it shows about a loss if it does better than the method.
CONTROLS = {
    "nothing": ("Is it better to erase nothing?", "the erasure itself"),
    "random": ("Is it better to erase a paragraph at random?", "the choice of paragraph"),
    "longer": ("Is it better to train the baseline for twice as long?", ""),
}


def name(setup: ReaderSetup, system: str) -> str:
    """A system as the chapter calls it."""
    alpha = labels(setup, system)["alpha"]
    return SYSTEMS.get(system, system.capitalize()) + f" (α {alpha:g})" * bool(alpha)


def named(lab: Lab, results: pd.DataFrame, *quantities: str) -> pd.DataFrame:
    """These quantities of each row, by default its headline score, under the chapter's names."""
    parts = []
    for setup in plans.study_rows(lab.profile):
        headline, own = columns(setup)[-1], labels(setup)
        rows = results[
            (results["dataset"] == own["dataset"])
            & (results["encoder"] == own["encoder"])
            & results["system"].isin(setup.systems)
            & results["quantity"].isin(quantities or [headline.metric])
            & results["seed"].isna()
        ]
        names = [name(setup, system) for system in rows["system"]]
        parts.append(rows.assign(data=title(lab, setup), reader=names))
    return pd.concat(parts) if parts else results.assign(data="", reader="")


def drawn(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of `named`, labelled for `plots.intervals` by their data and reader alone."""
    blank = dict.fromkeys(["split", "encoder", "quantity"], "")
    return rows.assign(dataset=rows["data"], system=rows["reader"], **blank)


def gains(lab: Lab, results: pd.DataFrame) -> pd.DataFrame:
    """Each system minus the baseline, on the last split of its dataset."""
    last = {title(lab, row): columns(row)[-1].split for row in plans.study_rows(lab.profile)}
    rows = named(lab, results)
    return drawn(rows[(rows["versus"] == "baseline") & (rows["split"] == rows["data"].map(last))])


def curves(lab: Lab) -> pd.DataFrame:
    """The training curves of the first row. A penalty that is always 0 has no line."""
    if not (rows := plans.study_rows(lab.profile)):
        return pd.DataFrame()
    logs = study.curves(lab, rows[0])
    logs = logs[logs.groupby(["model", "quantity"])["value"].transform("any")]
    return logs.assign(model=[name(rows[0], system) for system in logs["model"]])


def harm(lab: Lab) -> str:
    """For each row, whether retraining clearly changes the score."""
    lines = []
    for setup in plans.study_rows(lab.profile):
        if change := gain(lab, setup):
            effect = {-1: "clearly hurts", 1: "clearly helps", 0: "has no clear effect"}
            lines.append(
                f"- On {title(lab, setup)}, retraining **{effect[_sign(change)]}**. It changes "
                f"the score by {change:+.1f} points{_one_seed(change)}."
            )
    return "\n".join(lines) or "The runs that would answer this are missing."


def flattening(lab: Lab) -> str:
    """For each row, how far the method moves the spread of the logits."""
    sentences = []
    for setup in plans.study_rows(lab.profile):
        if both := study.spreads(lab, setup, "baseline", "retrained"):
            before, after = both
            verb = "falls" if after.value < before.value else "goes"
            sentences.append(
                f"On {title(lab, setup)}, the spread {verb} from {before.value:.2f} to "
                f"{after.value:.2f} with retraining{_one_seed(after)}."
            )
    return " ".join(sentences)


def causes(lab: Lab) -> str:
    """For each variant and control, whether it does better than the row's method."""
    rows = plans.study_rows(lab.profile)
    lines = [
        f"- {line}" for row in rows for one in row.systems[2:] if (line := _cause(lab, row, one))
    ]
    return "\n".join(lines) or "No variant or control has been run with this profile."


def choice(lab: Lab) -> str:
    """What the first row's dev scores favour: a value of α, and any variant that beats it."""
    rows = plans.study_rows(lab.profile)
    if not rows or len(scores := study.on_dev(lab, setup := rows[0])) < 2:
        return ""
    weights = [system for system in scores if not _other_method(setup, system)]
    best = max(weights, key=scores.__getitem__)
    text = (
        f"The dev set favours α = {setup.variant(best).alpha:g}, with a mean score of "
        f"{scores[best]:.1f}."
    )
    for system in (one for one in scores if one not in weights):
        verb = "beats" if scores[system] > scores[best] else "doesn't beat"
        text += f" “{name(setup, system)}” {verb} that, with {scores[system]:.1f}."
    return text


def _cause(lab: Lab, setup: ReaderSetup, system: str) -> str:
    column = columns(setup)[-1]
    lead, over = (
        difference(lab, column, (setup, system), (setup, other))
        for other in ("retrained", "baseline")
    )
    if not (lead and over):
        return ""
    if system in CONTROLS:
        question, cause = CONTROLS[system]
    elif _other_method(setup, system):
        question, cause = f"Does the variant `{system}` do better?", "the form of the method"
    else:
        alpha = setup.variant(system).alpha
        question, cause = f"Is α = {alpha:g} better than {setup.alpha:g}?", "the penalty's weight"
    reply = {1: "Yes.", -1: "No, it is worse.", 0: "These runs can't tell."}[_sign(lead)]
    text = (
        f"**{question}** {reply} On {title(lab, setup)}, that differs from retraining by "
        f"{lead:+.1f} points, and from the baseline by {over:+.1f}{_one_seed(lead)}."
    )
    hurts = (change := gain(lab, setup)) and _sign(change) < 0
    if cause and hurts and _sign(lead) > 0:
        text += f" So {cause} accounts for at least part of the loss."
    if system == "nothing" and _sign(over) < 0:
        text += " So dropout's noise in the penalty does harm by itself."
    return text


def _other_method(setup: ReaderSetup, system: str) -> bool:
    variant = setup.variant(system)
    return (variant.penalty, variant.method) != (setup.penalty, setup.method)


def _sign(estimate: Estimate) -> int:
    """1 or −1 if the verdicts' rule finds it above or below zero, and otherwise 0."""
    above, below = (Check("", x).verdict == SUPPORTED for x in (estimate, -estimate))
    return above - below


def _one_seed(estimate: Estimate) -> str:
    return ", in a single run" * (max(estimate.seeds) < 2)
