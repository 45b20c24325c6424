"""Commands for your own questions: get a model, explain its answers, and write distractors."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lib.cli.experiments import AsJson, Changes, ProfileName, open_lab
from lib.cli.outputs import writable
from lib.errors import UserError
from lib.tools import DEFAULT_MODEL
from lib.tools.text import line

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="Questions, as CSV, .xlsx, Parquet or JSON Lines.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="Name a column, such as passage=body."),
]
CountFrom = Annotated[
    int | None, typer.Option(help="For answers given as positions: the first option's, 0 or 1.")
]


def train(
    system: Annotated[str, typer.Argument(help="reader, retrained, T5, HMD-Net, HRED, ...")],
    profile: ProfileName = "cpu",
    changes: Changes = None,
) -> None:
    """Train one model for explain or distract, and print the name to give as their model."""
    from lib.devices import is_main
    from lib.tools import models

    lab = open_lab(profile, changes)
    as_given = any(name.endswith("every_blank") for name in lab.changes)
    record = models.train(lab.profile, system, as_given)
    if is_main():
        print(models.name_of(record))


def models() -> None:
    """List the trained readers and generators on this machine, newest first."""
    from lib.tools import models

    rows = [f"{models.name_of(one):26}  {line(models.about(one), 200)}" for one in models.local()]
    print("\n".join(rows) or "None yet. Try `mcqbook train reader` or `mcqbook train T5`.")


def explain(
    file: File,
    model: Annotated[
        str, typer.Option(help="A Transformers name or folder, or a reader in `mcqbook models`.")
    ] = DEFAULT_MODEL,
    as_json: AsJson = False,
    output: Annotated[
        Path | None, typer.Option(help="Write a .html, .xlsx, .csv or .jsonl file.")
    ] = None,
    columns: Columns = None,
    count_from: CountFrom = None,
    sentences: Annotated[
        bool, typer.Option(help="Split a passage of one paragraph into its sentences.")
    ] = True,
    method: Annotated[str, typer.Option(help="erasure, gradient or module:function.")] = "erasure",
) -> None:
    """Show a reader's answers, the sentences behind each option, and the questions to check."""
    from lib import data, devices, progress
    from lib.data.sheets import write_rows, write_text
    from lib.tools import explaining, models, reports

    devices.keep_few_kernels()
    questions = data.read(file, columns=_roles(columns), count_from=count_from)
    output = output and writable(output, (".xlsx", ".csv", ".html", ".jsonl"), [file])
    reader, explained = models.reader(model), []
    with progress.bar("explain", len(questions)) as bar:
        for one in explaining.explain(reader, questions, method, sentences):
            explained.append(one)
            bar.update()
            if as_json:
                bar.clear()
                print(json.dumps(one.as_json()), flush=True)
    if output and output.suffix.lower() == ".html":
        write_text(output, reports.html(explained, file.name, model, method))
    elif output and output.suffix.lower() != ".jsonl":
        write_rows(output, *reports.table(explained))
    elif output:
        write_text(output, "".join(json.dumps(one.as_json()) + "\n" for one in explained))
    elif not as_json:
        print(*map(reports.text, reports.ranked(explained)), sep="\n\n", end="\n\n", flush=True)
    progress.say(reports.summary(explained) + f" Wrote {output}." * bool(output))


def distract(
    file: File,
    model: Annotated[
        str, typer.Option(help="An instruction-tuned model, or a generator in `mcqbook models`.")
    ] = DEFAULT_MODEL,
    as_json: AsJson = False,
    output: Annotated[
        Path | None, typer.Option(help="Write a .csv, .tsv, .xlsx, .parquet or .jsonl file.")
    ] = None,
    columns: Columns = None,
    count_from: CountFrom = None,
    check: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="An instruction-tuned model to filter a generator by."),
    ] = None,
) -> None:
    """Write three wrong options for each question."""
    from lib import data, devices, progress
    from lib.tools import distracting, models

    devices.keep_few_kernels()
    questions = data.read(file, 1, columns=_roles(columns), count_from=count_from)
    output = output and writable(output, data.FORMATS, [file])
    if not any(question.correct for question in questions):
        raise UserError("No question got a distractor, since none has an answer. Fill them in.")
    asked, written, notes = [*map(data.by_sentence, questions)], [], []
    checker = models.prompted(check) if check else None
    made = distracting.options(models.generator(model), asked, checker)
    with progress.bar("distract", len(questions)) as bar:
        for q, split, options in zip(questions, asked, made, strict=True):
            bar.update()
            bar.clear()
            wrong = [one.text for one in options]
            if as_json:
                print(json.dumps(distracting.as_json(split, options)), flush=True)
            elif wrong:
                print(distracting.text(split, options), end="\n\n", flush=True)
            written += [distracting.with_distractors(q, wrong)] * bool(wrong)
            if len(wrong) < distracting.WANTED:
                cause = f"found {len(wrong)} of 3 distractors" if q.correct else "it has no answer"
                notes.append(
                    f"Question {line(q.id)}: {cause}{', so it is left out' * (not wrong)}."
                )
    if output and written:
        data.write(output, written)
        notes.append(f"Wrote {len(written):,} of {len(questions):,} questions to {output}.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
    if not written:
        raise UserError("No question got a distractor. Try another model.")


def _roles(columns: list[str] | None) -> dict[str, str]:
    """The columns' names by role, from `--column`."""
    roles = {}
    for column in columns or []:
        role, equals, name = map(str.strip, column.partition("="))
        if not equals or role in roles:
            raise UserError(f"--column takes ROLE=NAME, once for each role, not {column!r}.")
        roles[role] = name
    return roles
