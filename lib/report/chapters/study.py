"""The tables and sentences about why retraining changes accuracy."""

import pandas as pd

from lib.experiments import plans, study
from lib.experiments.lab import Lab
from lib.experiments.reader_scores import columns, difference, gain, labels
from lib.experiments.verdicts import SUPPORTED, Check
from lib.metrics.intervals import Estimate
from lib.profiles.readers import ReaderSetup
from lib.report.chapters.accuracy import SYSTEMS, title

QUESTIONS = {
    "nothing": "Does the penalty do harm even when nothing is erased?",
    "random": "Is it better to erase a paragraph at random?",
    "longer": "Is it better to train the baseline for twice as long?",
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
            sign = _sign(change)
            effect = {-1: "clearly hurts", 1: "clearly helps", 0: "has no clear effect"}[sign]
            lines.append(
                f"- **{title(lab, setup)}:** retraining changes the score by {change:+.1f} points"
                + (
                    ", but one run can't settle this."
                    if _one_seed(change)
                    else f", so it {effect}."
                )
                + " These readers have no dropout, so its noise is not the cause."
                * (sign < 0 and not setup.dropout)
            )
    return "\n".join(lines) or "The runs that would answer this are missing."


def flattening(lab: Lab) -> str:
    """For each row, how far the method moves the spread of the logits."""
    changes = [
        f"from {both[0].value:.2f} to {both[1].value:.2f} on {title(lab, setup)}"
        + " (one run)" * _one_seed(both[1])
        for setup in plans.study_rows(lab.profile)
        if (both := study.spreads(lab, setup, "baseline", "retrained"))
    ]
    return f"Retraining takes the spread {'; '.join(changes)}." if changes else ""


def causes(lab: Lab) -> str:
    """For each variant and control, the question that it asks, and its answer."""
    lines = [
        f"- **{_question(row, system)}** {_answer(lab, row, system)}"
        for row in plans.study_rows(lab.profile)
        for system in row.systems[2:]
    ]
    return "\n".join(lines) or "This profile has no variant or control."


def choice(lab: Lab) -> str:
    """The first row's best α on dev, any variant that beats it, and the α of the main table."""
    rows = plans.study_rows(lab.profile)
    if not rows or not (setup := rows[0]).variants:
        return ""
    if not (scores := study.on_dev(lab, setup)):
        return "No choice is made until every seed has been run."
    baseline = scores.pop("baseline")
    weights = [system for system in scores if not _other_method(setup, system)]
    best = max(weights, key=scores.__getitem__)
    text = (
        f"The mean dev score is highest with α = {setup.variant(best).alpha:g}. It is "
        f"{scores[best]:.2f}, and the baseline's is {baseline:.2f}."
    )
    for system in (one for one in scores if one not in weights):
        verb = "is higher" if scores[system] > scores[best] else "is no higher"
        text += f" “{name(setup, system)}” {verb}, with {scores[system]:.2f}."
    if used := [row for row in plans.retrained_rows(lab.profile) if row.dataset == setup.dataset]:
        text += f" The main table uses α = {used[0].alpha:g}."
    return text


def _question(setup: ReaderSetup, system: str) -> str:
    if system in QUESTIONS:
        return QUESTIONS[system]
    if _other_method(setup, system):
        return f"Does the variant `{system}` do better?"
    return f"Is α = {setup.variant(system).alpha:g} better than {setup.alpha:g}?"


def _answer(lab: Lab, setup: ReaderSetup, system: str) -> str:
    lead, over = (
        difference(lab, columns(setup)[-1], (setup, system), (setup, other))
        for other in ("retrained", "baseline")
    )
    if not (lead and over):
        return "This has not been run."
    if system == "nothing":
        reply = {-1: "Yes.", 1: "No, it helps."}.get(_sign(over))
    else:
        reply = {1: "Yes.", -1: "No, it is worse."}.get(_sign(lead))
    reply = reply or ("One run can't tell." if _one_seed(lead) else "These runs can't tell.")
    text = (
        f"{reply} On {title(lab, setup)}, it scores {lead:+.1f} points against the paper's method, "
        f"and {over:+.1f} against the baseline."
    )
    if not (change := gain(lab, setup)) or _sign(change) >= 0:
        return text
    if _sign(lead) > 0:
        return text + " So this change wins back at least part of the drop."
    if system == "random" and _sign(over) < 0:
        return text + " So the penalty hurts even without the paper's choice of paragraph."
    return text


def _other_method(setup: ReaderSetup, system: str) -> bool:
    variant = setup.variant(system)
    return (variant.penalty, variant.method) != (setup.penalty, setup.method)


def _sign(estimate: Estimate) -> int:
    """1 or −1 if the verdicts' rule finds it above or below zero, and otherwise 0."""
    above, below = (Check("", x).verdict == SUPPORTED for x in (estimate, -estimate))
    return above - below


def _one_seed(estimate: Estimate) -> bool:
    return max(estimate.seeds) < 2
