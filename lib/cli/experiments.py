"""Commands that compute, list and publish records."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lib.errors import UserError

if TYPE_CHECKING:
    from lib.experiments.lab import Lab

Experiments = Annotated[list[str] | None, typer.Argument(help="Chapter names; by default, all.")]
ProfileName = Annotated[str, typer.Option(help="smoke, cpu, long, gpu, paper, or a YAML file.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as small=true."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Own = Annotated[
    bool,
    typer.Option("--own-data", help="Also publish what your own data, model or function made."),
]


def open_lab(profile: str, changes: list[str] | None, mode: str = "read") -> "Lab":
    """The lab that `--profile`, `--set` and `--mode` describe."""
    from lib.experiments.lab import Lab

    for change in changes or []:
        if "=" not in change:
            raise UserError(f"--set takes KEY=VALUE, such as alpha=1, not {change!r}.")
    pairs = (change.split("=", 1) for change in changes or [])
    return Lab.open(profile, mode, {key.strip(): value.strip() for key, value in pairs})


def run(
    experiments: Experiments = None,
    profile: ProfileName = "cpu",
    mode: Annotated[str, typer.Option(help="compute, fresh or read.")] = "compute",
    changes: Changes = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="MINUTES", min=0, help="Stop then, with a checkpoint.")
    ] = None,
) -> None:
    """Compute the records that experiments need. Several workers may run at once."""
    from lib.devices import is_main

    lab = open_lab(profile, changes, mode)
    remaining = lab.run(*experiments or [], minutes=time_limit)
    if not is_main():
        return
    if not remaining:
        empty = [name for name in experiments or [] if not lab.stages(name)]
        absent = f"The {lab.profile.name} profile has no runs for {', '.join(empty)}. Try long."
        print(absent if empty else "Nothing is missing.")
        return
    stopped = "Stopped at the time limit; the same command goes on from here. What remains:"
    print("Not run:" if lab.mode == "read" else stopped)
    print(*(f"  {stage.describe()}" for stage in remaining), sep="\n")
    if lab.mode == "read":
        print(lab.forecast(remaining))
        print(f"To compute them: {lab.command(*experiments or [])}")


def status(
    experiments: Experiments = None,
    profile: ProfileName = "cpu",
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """List each stage of a profile, and whether it is done."""
    from lib.experiments import plan

    lab = open_lab(profile, changes, "compute")
    rows = lab.status(*experiments or [])
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    for row in rows:
        state = "damaged" if row["damage"] else "edited" if row["edited"] else row["source"]
        print(f"{state or 'missing':9}  {row['key']}  {row['about']}")
    print(f"{sum(row['done'] for row in rows)} of {len(rows)} stages are done.")
    stages = plan(lab.profile, experiments or [])
    if lab.store.missing(stages):
        print(lab.forecast(stages))
    for note in (*filter(None, (row["damage"] for row in rows)), *lab.code_notes(stages)):
        print(note)


def results(
    experiment: Annotated[str, typer.Argument(help="A chapter's name.")],
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .parquet or .tex file.")
    ] = None,
    profile: ProfileName = "cpu",
    changes: Changes = None,
) -> None:
    """Write an experiment's numbers to a file, or print them as CSV. It computes nothing."""
    from lib.cli.outputs import writable
    from lib.experiments import plan
    from lib.progress import say
    from lib.report import export
    from lib.stages import publishing

    lab = open_lab(profile, changes)
    stages = plan(lab.profile, [experiment])
    if output:
        inputs = [path for stage in stages for path in publishing.paths(stage)]
        output = writable(output, export.SUFFIXES, inputs)
    frame = lab.results(experiment)
    if output:
        changed = ", ".join(f"{name}={text}" for name, text in lab.written_changes().items())
        source = f"The experiment {experiment}, under the {Path(profile).name} profile"
        source += f" with {changed}" * bool(changed)
        source += ", which is not a result" * (not lab.profile.is_result)
        export.write(frame, output, " ".join([f"{source}.", *lab.notes()]))
        print(f"{len(frame):,} rows are in {output}")
    else:
        print(frame.to_csv(index=False), end="")
    if missing := lab.store.missing(stages):
        say(
            f"Not run: {len(missing)} of the stages behind these numbers. The column `missing` "
            f"marks the rows that wait for them. To compute them: {lab.command(experiment)}"
        )
    for note in lab.notes():
        say(note)


def publish(
    experiments: Experiments = None,
    profile: ProfileName = "cpu",
    changes: Changes = None,
    own: Own = False,
) -> None:
    """Copy a profile's local records into the book, without weights or benchmark text."""
    lab = open_lab(profile, changes)
    print(f"Records published: {lab.publish(*experiments or [], own=own)}")
    if lab.store.ignored(stages := lab.stages(*experiments or [])):
        print(*lab.code_notes(stages), sep="\n")
