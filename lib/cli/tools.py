"""Commands for your own questions: get a model, explain its answers, and write distractors."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lib.cli.experiments import AsJson, Changes, ProfileName, open_lab
from lib.cli.outputs import writable
from lib.errors import UserError

File = Annotated[Path, typer.Argument(metavar="FILE", help="Questions, as CSV or JSON Lines.")]


def train(
    system: Annotated[str, typer.Argument(help="reader, retrained, T5, HMD-Net, HRED, ...")],
    profile: ProfileName = "cpu",
    changes: Changes = None,
) -> None:
    """Train one model for explain or distract, and print the name to give as their model."""
    from lib.devices import is_main
    from lib.tools import models

    record = models.train(open_lab(profile, changes).profile, system)
    if is_main():
        print(record.folder.name)


def models() -> None:
    """List the trained readers and generators on this machine, newest first."""
    from lib.tools import models

    rows = [f"{record.folder.name:26}  {models.about(record)}" for record in models.local()]
    print("\n".join(rows) or "None yet. Try `mcqbook train reader` or `mcqbook train T5`.")


def explain(
    file: File,
    model: Annotated[
        str, typer.Option(help="A reader in `mcqbook models`, or a Transformers folder or name.")
    ],
    as_json: AsJson = False,
    output: Annotated[Path | None, typer.Option(help="Write a .html or .jsonl file.")] = None,
) -> None:
    """Show a reader's answers, and the paragraphs that push it the wrong way."""
    from lib import data, progress
    from lib.data.sheets import write_text
    from lib.tools import explaining, models, reports

    questions, output = data.read(file), output and writable(output, (".html", ".jsonl"), [file])
    reader, found = models.reader(model), []
    with progress.bar("explain", len(questions)) as bar:
        for one in explaining.explain(reader, questions):
            found.append(one)
            bar.update()
            if as_json:
                bar.clear()
                print(json.dumps(one.as_json()), flush=True)
    if output and output.suffix.lower() == ".html":
        write_text(output, reports.html(found, file.name, model))
    elif output:
        write_text(output, "".join(json.dumps(one.as_json()) + "\n" for one in found))
    elif not as_json:
        print(*map(reports.text, reports.ranked(found)), sep="\n\n", end="\n\n", flush=True)
    progress.say(reports.summary(found) + f" Wrote {output}." * bool(output))


def distract(
    file: File,
    model: Annotated[str, typer.Option(help="A generator in `mcqbook models`.")],
    as_json: AsJson = False,
    output: Annotated[Path | None, typer.Option(help="Write a .csv, .tsv or .jsonl file.")] = None,
) -> None:
    """Write three wrong options for each question."""
    from lib import data
    from lib.tools import distracting, models
    from lib.tools.reports import line

    questions = data.read(file, 1)
    output = output and writable(output, (".csv", ".tsv", ".jsonl"), [file])
    written, notes = [], []
    for q, wrong in zip(
        questions, distracting.distract(models.generator(model), questions), strict=True
    ):
        if as_json:
            print(json.dumps({"id": q.id, "distractors": wrong}), flush=True)
        elif wrong:
            rows = [f"[{q.id}] {q.text}", *(f"* {text}" for text in distracting.answers(q))]
            rows += [f"- {text}" for text in wrong]
            print("\n  ".join(line(row, 200) for row in rows), end="\n\n", flush=True)
        written += [distracting.with_distractors(q, wrong)] * bool(wrong)
        if len(wrong) < distracting.WANTED:
            cause = f"found {len(wrong)} of 3 distractors" if q.correct else "it has no answer"
            notes.append(f"Question {line(q.id)}: {cause}{', so it is left out' * (not wrong)}.")
    if output and written:
        data.write(output, written)
        notes.append(f"Wrote {len(written):,} of {len(questions):,} questions to {output}.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
    if not written:
        raise UserError("No question got a distractor. Fill in the answers, or try another model.")
