"""The `mcqbook` command. Commands import what they need when they run, so `--help` is quick."""

import sys

import typer

from lib.cli import book, checks, experiments, ratings, tools
from lib.errors import UserError

app = typer.Typer(
    help="Read, rerun and reuse two papers on multiple-choice reading comprehension.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in (
    book.build,
    book.init,
    experiments.run,
    experiments.status,
    experiments.publish,
    tools.train,
    tools.models,
    tools.explain,
    tools.distract,
    ratings.sheets,
    ratings.tally,
    checks.verify,
    checks.bench,
):
    app.command()(command)


def main() -> None:
    """Run a command. What the user can put right is one line, and exit status 1."""
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
