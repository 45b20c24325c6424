"""Commands for a human evaluation of the distractors."""

from pathlib import Path
from typing import Annotated

import typer

from lib.cli.experiments import AsJson, Changes, ProfileName, open_lab


def sheets(
    protocol: Annotated[str, typer.Argument(help="comparative or quantitative.")],
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    questions: Annotated[int | None, typer.Option(min=1, help="By default, the slides'.")] = None,
    sets: Annotated[int | None, typer.Option(min=1, max=100, help="Sets of raters.")] = None,
    raters: Annotated[int | None, typer.Option(min=1, help="Raters in each set.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the order of the systems.")] = 0,
    profile: ProfileName = "cpu",
    changes: Changes = None,
) -> None:
    """Write blinded sheets on which people rate the systems' distractors, and their key."""
    from lib.tools import ratings

    lab = open_lab(profile, changes)
    files = ratings.export(lab, folder, protocol, questions, sets, raters, seed)
    print(f"Wrote {len(files)} sheets to {folder / 'sheets'}, one for each rater. Tell them:")
    print(f"  {ratings.PROTOCOLS[protocol].instruction}")
    print(f"Keep {folder / 'key.csv'} from them: `mcqbook tally` needs it.")


def tally(
    key: Annotated[Path, typer.Argument(help="The export's key.csv.")],
    filled: Annotated[list[Path], typer.Argument(help="Filled sheets, or folders of them.")],
    partial: Annotated[
        bool, typer.Option("--partial", help="Leave out questions that aren't fully rated.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count filled rating sheets into a table of votes or mean ratings."""
    from lib.tools import ratings

    table = ratings.tally(key, filled, partial)
    if as_json:
        print(table.to_json(orient="records", indent=1))
    else:
        print(table.to_string(index=False, float_format="{:.3f}".format))
