"""The `mcqbook` command. Commands import what they need when they run, so `--help` is quick."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from lib.cli import book, checks, experiments, ratings, scoring, tools
from lib.errors import UserError
from lib.tools.text import printable

INTERRUPTED = 130  # the shell's status for Ctrl+C


@contextmanager
def _ending() -> Iterator[None]:
    """What the user can put right is one line and exit status 1. An interrupt is one line too."""
    try:
        yield
        sys.stdout.flush()  # here, where Typer keeps a closed pipe quiet
    except UserError as error:
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)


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
    experiments.results,
    experiments.publish,
    tools.train,
    tools.models,
    tools.explain,
    tools.distract,
    scoring.questions,
    scoring.score,
    ratings.sheets,
    ratings.tally,
    checks.verify,
    checks.vouch,
    checks.bench,
):
    app.command()(_ending()(command))


def main() -> None:
    """Run a command. A character that the terminal's encoding lacks is printed as its escape."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
