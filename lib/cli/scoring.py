"""Commands that put your own generator on the book's scoreboard."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lib.cli.experiments import AsJson, Changes, ProfileName, open_lab
from lib.cli.outputs import writable

YOURS = "yours"


def questions(
    output: Annotated[Path, typer.Option(help="A .jsonl, .csv, .tsv, .xlsx or .parquet file.")],
    profile: ProfileName = "cpu",
    changes: Changes = None,
) -> None:
    """Write the generators' test questions, with their answers and no wrong options."""
    from lib import data
    from lib.tools import scoring

    lab = open_lab(profile, changes, "compute")
    output = writable(output, data.FORMATS, lab.profile.distractors.corpora)
    data.write(output, test := scoring.questions(lab))
    print(f"{len(test):,} questions are in {output}")


def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An id and distractors per row.")],
    exam: Annotated[bool, typer.Option("--exam", help="Add the judged exam.")] = False,
    profile: ProfileName = "cpu",
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Score your own distractors on the book's metrics, beside HMD-Net's."""
    from lib.metrics.intervals import Estimate
    from lib.tools import scoring

    entry = f"submitted={json.dumps({YOURS: str(file)}, ensure_ascii=False)}"
    lab = open_lab(profile, [*["exam_judged=true"] * exam, *(changes or []), entry], "compute")
    table = scoring.score(lab, YOURS, exam).set_index("Metric")
    if as_json:
        ends = "value", "low", "high"
        plain = table.map(
            lambda x: {e: getattr(x, e) for e in ends} if isinstance(x, Estimate) else None
        )
        print(json.dumps(plain.to_dict("index"), indent=1))
    else:
        print(
            table.map(lambda x: x if isinstance(x, str) else f"{x:.2f}").to_string(
                index_names=False
            )
        )
        print("Each is a mean over the three distractors, with its 95% interval.", *lab.notes())
