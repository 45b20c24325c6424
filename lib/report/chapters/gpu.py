"""The published part of the profiles that need a GPU, shown beside whichever profile a page has."""

import math
from collections.abc import Iterator
from html import escape

import pandas as pd

from lib.experiments import reader_scores
from lib.experiments.lab import Lab
from lib.experiments.reader_scores import Column, columns, gain, paired, paper_encoder
from lib.profiles.readers import ReaderSetup
from lib.report import claims, tables
from lib.report.chapters import scale


def labs(lab: Lab) -> list[Lab]:
    """Each of those profiles, other than the lab's own, that has a published comparison."""
    names = sorted({"gpu", "paper"} - {lab.profile.name})
    others = (Lab.open(name, "read").only_published() for name in names)
    return [other for other in others if rows(other)]


def rows(lab: Lab) -> list[ReaderSetup]:
    """The readers that have been scored both before and after retraining."""
    return [row for row in lab.profile.readers if row.alpha is not None and gain(lab, row)]


def paper(lab: Lab, row: ReaderSetup, column: Column) -> list[float]:
    """The paper's scores before and after retraining for its nearest reader, or NaN."""
    scores = (reader_scores.score(lab, row, system, column) for system in row.systems[:2])
    return [score.paper or math.nan for score in scores]


def gains(lab: Lab) -> pd.DataFrame:
    """Both scores and their paired difference, beside the paper's for its nearest reader."""

    def lines(row: ReaderSetup) -> Iterator[dict[str, object]]:
        for column in columns(row):
            if both := paired(lab, column, (row, "baseline"), (row, "retrained")):
                before, after = paper(lab, row, column)
                whose = tables.small(paper_encoder(row))
                theirs = tables.Markup(f"{before:.1f} → {after:.1f}{whose}", is_text=False)
                yield {
                    "Reader": reader_scores.labels(row)["encoder"],
                    "Benchmark": str(column),
                    "α": row.alpha,
                    "Baseline": both[0].value,
                    "Retrained": both[1].value,
                    "Gain": gain(lab, row, column),
                    "Seeds": max(both[0].seeds),
                    "Paper": None if pd.isna(before) else theirs,
                }

    return pd.DataFrame(line for row in rows(lab) for line in lines(row))


def checks(lab: Lab) -> pd.DataFrame:
    """The checks of Ju et al.'s claims that these runs can measure, with each claim's verdict."""
    table = pd.DataFrame(
        {
            "Claim": tables.Markup(
                f"{claim.id}. {escape(claim.text)}: {tables.badge(claim.verdict)}"
                + tables.small(claim.reason)
            ),
            "Check": f"{check.role.capitalize()}: " * (check.role != "claim") + check.text,
            "Ours": tables.number(check.estimate, f".{check.digits}f"),
            "Paper": tables.number(check.paper, f".{check.digits}f"),
        }
        for claim in claims.reading(lab)
        for check in claim.checks
        if check.estimate
    )
    return table.drop_duplicates(["Claim", "Ours"])  # a mean over one dataset repeats its figure


def conditions(lab: Lab) -> str:
    """How much of the profile has been run, where, and what its records note."""
    stages = lab.stages()
    done = [(stage, record) for stage in stages if (record := lab.record(stage))]
    trained = scale.machines([record for stage, record in done if stage.trains])
    notes = dict.fromkeys(record.info.get("note", "") for _, record in done)
    return " ".join(
        [
            f"From published records of the {lab.profile.name} profile, {len(done)} of whose "
            f"{len(stages)} stages have been run. Models trained: {trained}.",
            *filter(None, notes),
        ]
    )
