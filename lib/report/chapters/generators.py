"""Part II's tables, with a row for each generator and for each rule that needs no model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib.experiments import generator_scores
from lib.experiments.distractor_plans import COMPARED, TRIVIAL
from lib.experiments.generator_scores import (
    FIRST_BLEU,
    MEAN_BLEU,
    MEANING,
    SIMILARITY,
    UNSELECTED,
    WORDS,
    Measure,
    Row,
    is_trained,
    systems,
    variants,
)
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate
from lib.profiles.distractors import T5
from lib.report.tables import NOT_RUN

PERPLEXITIES = {
    "perplexity": "Perplexity",
    "shuffled_perplexity": "Wrong article",
    "unigram_perplexity": "Unigram",
}


def _name(row: Row) -> dict[str, Any]:
    return {"System": generator_scores.label(row.system) + f", {row.variant}" * bool(row.variant)}


def _score(lab: Lab, row: Row, measure: Measure) -> Any:
    values = [
        generator_scores.draws(record, measure)[0] for record in generator_scores.records(lab, row)
    ]
    return float(np.mean(values)) if values else NOT_RUN


def _beside(lab: Lab, row: Row, measure: Measure) -> Any:
    ours, theirs = _score(lab, row, measure), generator_scores.slides(lab, row, measure)
    return ours if np.isnan(theirs) else (ours, theirs)


def scores(lab: Lab, rows: Iterable[Row], metrics: Sequence[str], position: int) -> pd.DataFrame:
    """One position's scores. The word-overlap ones are pairs: ours, then the slides'."""
    cell = _beside if metrics == WORDS else _score
    return pd.DataFrame(
        _name(row) | {m: cell(lab, row, Measure((m,), (position,))) for m in metrics}
        for row in rows
    )


def not_comparable(lab: Lab, corpus: str) -> pd.DataFrame:
    """The slides' own values for the five metrics that we can't compute as they did."""
    metrics = [metric.removesuffix(" (NLTK)") for metric in MEANING]
    table = pd.DataFrame(
        _name(row)
        | {"Distractor": p}
        | {m: generator_scores.slides(lab, row, Measure((m,), (p,))) for m in metrics}
        for row in systems(lab, corpus)
        for p in (1, 2, 3)
    )
    return table.dropna()


def overview(lab: Lab, rows: Iterable[Row], measure: Measure = MEAN_BLEU) -> pd.DataFrame:
    """Each row's estimate, and the slides' value."""
    return pd.DataFrame(
        _name(row)
        | {
            "Ours": generator_scores.estimate(lab, row, measure),
            "Slides": generator_scores.slides(lab, row, measure),
        }
        for row in rows
    )


def similarity(lab: Lab) -> pd.DataFrame:
    """Each pair's Jaccard index; then their mean and the duplicates without the selection."""
    repeats = Measure(("duplicates",), (), "rank")
    names = [name for name in COMPARED if name in lab.profile.distractors.systems]
    return pd.DataFrame(
        _name(row)
        | {pair: _beside(lab, row, Measure((pair,), ())) for pair in SIMILARITY.metrics}
        | {"Mean": _beside(lab, row, SIMILARITY), "Unselected": _score(lab, row, UNSELECTED)}
        | {"Duplicates, unselected": _score(lab, row, repeats)}
        for row in map(Row, (*names, *TRIVIAL))
    )


def sanity(lab: Lab, rows: Iterable[Row]) -> pd.DataFrame:
    """Whether each generator learnt anything, and how often it copies or repeats."""
    lines = []
    for row in rows:
        line = _name(row) | dict.fromkeys([*PERPLEXITIES.values(), "Distinct", "Empty"])
        for run in generator_scores.runs(lab, row)[:1] if is_trained(lab, row) else []:
            dev, test = lab.record(run.perplexity), lab.record(run.outputs)
            line |= {text: dev.summary[k] if dev else NOT_RUN for k, text in PERPLEXITIES.items()}
            line["Distinct"] = test.summary["distinct"] if test else NOT_RUN
            line["Empty"] = generator_scores.empty_share(lab, row)
        line["Copies"] = _score(lab, row, Measure(("copies answer",)))
        lines.append(line | {"Duplicates": _score(lab, row, Measure(("duplicates",), ()))})
    return pd.DataFrame(lines)


def failed_checks(lab: Lab, rows: Iterable[Row]) -> str:
    """Which generators fail a sanity check, in words."""
    failures: dict[str, list[str]] = {}
    checked = False
    for row in (row for row in rows if is_trained(lab, row)):
        run = generator_scores.runs(lab, row)[0]
        if (dev := lab.record(run.perplexity)) and (test := lab.record(run.outputs)):
            checked = True
            for text, failed in (
                (
                    "These predict no better than the unigram model",
                    not dev.summary["beats_unigram"],
                ),
                ("These do no worse when given the wrong article", not dev.summary["uses_article"]),
                (
                    "These repeat one first distractor for half the questions",
                    test.summary["flagged"],
                ),
            ):
                if failed:
                    failures.setdefault(text, []).append(row.system)
    passed = "Every generator that was run passes the three checks." if checked else ""
    return " ".join(f"{text}: {', '.join(names)}." for text, names in failures.items()) or passed


def copying(table: pd.DataFrame) -> str:
    """From an `overview`: how copying the answer compares with the generators."""
    bleus = {name: x for name, x in table[["System", "Ours"]].to_numpy() if isinstance(x, Estimate)}
    copy, *_ = (bleus.pop(generator_scores.label(rule), None) for rule in TRIVIAL)
    if copy is None or not bleus:
        return ""
    better, worse = (sum(((x - copy) * sign).low > 0 for x in bleus.values()) for sign in (1, -1))
    beaten = "all" if worse == len(bleus) > 1 else f"{worse or 'none'} of the"
    return (
        f"Copying the right answer, which makes no distractor at all, has a mean BLEU of "
        f"{copy:.1f}. That clearly beats {beaten} {len(bleus)} generators."
    ) + f" It is clearly behind {better} of them." * bool(better)


def floor(lab: Lab) -> str:
    """How HMD-Net compares with the rule that takes the ends of sentences."""
    rule = Row(TRIVIAL[-1])
    ours = generator_scores.estimate(lab, rule)
    if not ours or not (lead := generator_scores.lead(lab, Row("HMD-Net"), rule)):
        return ""
    return (
        f"A rule with no model, which takes the ends of the sentences closest to the question, has "
        f"a mean BLEU of {ours:.1f}. HMD-Net's score minus the rule's is {lead:+.1f}."
    ) + " So our HMD-Net does no better than even that rule." * (lead.value <= 0)


def last_two_tokens(lab: Lab) -> str:
    """What starting from two of the question's tokens cost the authors, and what it costs us."""
    rows = Row("HMD-Net"), Row("last two question tokens in QCI")
    whole, cut = (generator_scores.slides(lab, row, FIRST_BLEU) for row in rows)
    theirs, ours = whole - cut, generator_scores.lead(lab, *rows, FIRST_BLEU)
    return (
        f"Starting the decoders from the question's last two tokens cost the authors {theirs:.1f} "
        "points of the first distractor's mean BLEU, far more than any other change."
    ) + (f" It changes our model's score by {-ours:+.1f}." if ours else "")


def noise(lab: Lab) -> str:
    """HMD-Net's seeds, and the margin that they add."""
    values = [
        generator_scores.draws(one, MEAN_BLEU)[0]
        for one in generator_scores.records(lab, Row("HMD-Net"))
    ]
    if (spread := generator_scores.spread(lab, MEAN_BLEU)) is None:
        return (
            "Fewer than two seeds of HMD-Net have been run, so these intervals allow only for the "
            "choice of passages, and no claim can be supported. Set `seeds` to two or more."
        )
    return (
        f"HMD-Net's {len(values)} seeds have mean BLEUs of {', '.join(f'{x:.2f}' for x in values)}."
        " Given the noise between seeds alone, two single runs must differ by "
        f"{1.96 * 2**0.5 * spread:.2f} before the difference means anything."
    )


def setting(lab: Lab) -> str:
    """How the generators were trained, and what stands in for what."""
    setup = lab.profile.distractors
    text = (
        f"HMD-Net has width {setup.width} and a vocabulary of {setup.vocabulary:,} words, is "
        f"trained for {setup.steps:,} updates of {setup.batch} rows, and searches with a beam of "
        f"{setup.beam}."
    )
    if not any(setup.overrides.get(system) for system in setup.systems):
        text += " The other LSTM systems have the same settings."
    text += stand_in(lab)
    if T5 in setup.systems:
        text += (
            f" T5 is `{setup.pretrained}`, fine-tuned for {setup.pretrained_steps:,} updates of "
            f"{setup.pretrained_batch} rows."
        )
    return text


def stand_in(lab: Lab) -> str:
    """A sentence to append, if the frozen encoder is not the paper's."""
    frozen = Path(lab.profile.distractors.frozen_encoder).name
    return f" `{frozen}` stands in for BERT throughout Part II." * (frozen != "bert-base-uncased")


def precisions(lab: Lab, rows: Iterable[Row]) -> str:
    """Which systems were trained in which precision, if that is not the same for all."""
    names: dict[str, dict[str, None]] = {}
    for row in (row for row in rows if is_trained(lab, row)):
        for record in filter(
            None, (lab.record(run.model) for run in generator_scores.runs(lab, row))
        ):
            names.setdefault(record.summary["precision"], {})[row.system] = None
    if len(names) < 2:
        return ""
    groups = "; ".join(f"{', '.join(some)} in {precision}" for precision, some in names.items())
    return (
        "The systems were also trained at different floating-point precisions, which the intervals "
        f"don't allow for: {groups}."
    )


def designs(lab: Lab) -> str:
    """Whether the slides' design and the released one can be told apart."""
    slides, released, *_ = variants()
    if (gap := generator_scores.lead(lab, slides, released)) is None:
        return "Both designs must be run before they can be compared."
    ahead = "the slides' design is ahead" if gap.low > 0 else "the released design is ahead"
    reading = "these runs can't tell them apart" if gap.low <= 0 <= gap.high else ahead
    return (
        f"The mean BLEU of the slides' design minus that of the released one is {gap:+.2f}, "
        f"so {reading}."
    )
