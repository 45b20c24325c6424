"""Commands that check the book's records and its speed."""

import json
from typing import Annotated

import typer

from lib.cli.experiments import AsJson, Changes, Own, ProfileName, open_lab

DIFFERENT = 3  # 1 is an error, and 2 a misused command


def verify(
    key: Annotated[str | None, typer.Argument(help="A record's key or folder name.")] = None,
    chain: Annotated[
        bool, typer.Option("--chain", help="Also redo the attributions behind a retrained reader.")
    ] = False,
    tolerance: Annotated[float, typer.Option(min=0, help="The deviation allowed.")] = 0.01,
) -> None:
    """Recompute a published record from scratch and compare. With no key, list them by cost."""
    from lib.stages import verify as checking
    from lib.stages.store import Store

    if key is None:
        costs = checking.candidates(Store(), chain)
        for record, seconds in costs:
            print(f"{record.info['key']}  {seconds / 60:6.1f} min  {record.info['about']}")
        print(f"{len(costs)} published records, with the minutes that they and their models took.")
        return
    report = checking.verify(key, Store(), chain, tolerance)
    print(f"{key}: {report.verdict}" + f" (tolerance {tolerance:g})" * bool(report.deviations))
    for name, deviation in report.deviations.items():
        values = report.summaries.get(name.removeprefix("summary."))
        note = ": {:.6g} became {:.6g}".format(*values) if values else ""
        print(f"  {name} deviates by {deviation:.2g}{note}")
    if report.deviations and report.hints:
        print("Training amplifies rounding, and these differ:", *report.hints, sep="\n  ")
    if report.verdict == "different":
        raise typer.Exit(DIFFERENT)


def vouch(
    code: Annotated[
        str | None, typer.Argument(metavar="[HASH]", help="By default, that of lib as it is now.")
    ] = None,
) -> None:
    """Declare that an edit to the science code changes no number, so that its records count."""
    from lib import records

    code = code or records.science_code()
    if records.vouch(code):
        print(f"Added {code} to {records.published_folder() / records.CHECKED}")
    else:
        print(f"{code} already counts as the paper's method.")


def bench(
    profile: ProfileName = "cpu",
    changes: Changes = None,
    questions: Annotated[int, typer.Option(min=10, help="How many to time.")] = 40,
    rounds: Annotated[int, typer.Option(min=1, help="How often each side runs.")] = 3,
    publish: Annotated[bool, typer.Option("--publish", help="Copy it into the book.")] = False,
    as_json: AsJson = False,
    own: Own = False,
) -> None:
    """Time training and attribution beside their peers. Run it on an idle machine."""
    import lib.tools.bench.peers  # noqa: F401  (so that a missing extra shows before any work)
    from lib.stages import publishing
    from lib.tools.bench import HEADLINES, Bench, prefixes, results

    lab = open_lab(profile, changes)
    if publish:
        lab.check_publishable()
    given = lab.profile, questions, rounds
    stages = [Bench.of(*given), *prefixes.Prefixes.of(*given)]
    record, *causal = made = [lab.store.redo(stage) for stage in stages]
    if publish:
        publishing.publish([*zip(stages, made, strict=True)], own)
    table = results(record).set_index("name")
    if as_json:
        ratios = {name: table.at[name, "ratio"] for name in HEADLINES}
        for name, one in zip(("prompted", "prompted_passages"), causal, strict=False):
            ratios[name] = prefixes.ratios(one).median()
        print(json.dumps({name: round(ratio, 3) for name, ratio in ratios.items()}))
        return
    columns = ["work", "against", "ratio", "lowest", "highest", "at_least", "at_most"]
    print(table[columns].round(2).to_string(na_rep="", index_names=False))
    machine = record.info["hardware"]
    print(f"{machine['name']}, threads: {machine['threads']}, {record.summary['precision']}")
    for one in causal:
        print(prefixes.answer(one))
