"""What a chapter's cells call: checked parameters in; tables, figures and verdicts out.

Each output is HTML or Markdown, so it looks the same in JupyterLab and in the book.
"""

import ast
import inspect
import json
import os
import re
import shlex
import tempfile
import textwrap
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Markdown, display
from pydantic import Field

from lib import data, experiments, profiles
from lib.experiments.lab import UNSAVED, Lab
from lib.experiments.verdicts import NOT_SUPPORTED, NOT_TESTED, Check
from lib.report import plots, tables
from lib.report.claims import OUTCOMES, Claim, rule
from lib.stages import forecast
from lib.stages.corpus import Corpus
from lib.stages.slices import Slice
from lib.stages.stage import Stage, with_inputs
from lib.stages.store import Store

Bins = Annotated[int, Field(ge=2, le=1000)]
STYLE = Path(__file__).with_name("page.css")


def building() -> bool:
    """Whether the book is being built, which only ever reads records."""
    return bool(os.environ.get("MCQBOOK_BUILDING"))


class Chapter:
    """A chapter, given its name and every one of its parameters. Making one computes nothing.

    `profile` and `mode` choose the lab. `settings`, and any other parameter that isn't None,
    change the profile, on top of the chapter's `preset`. Those that only the chapter uses are
    listed with their types in `own`, and come back checked in `page.own`. A `live` chapter trains
    even while the book is built.
    """

    def __init__(
        self,
        name: str,
        own: dict[str, Any] | None = None,
        live: bool = False,
        preset: dict[str, Any] | None = None,
        **parameters: Any,
    ) -> None:
        profiles.check_names(_injected(), list(parameters))
        self.name, self._parameters, self._preset = name, set(parameters), preset or {}
        self.own = {
            key: profiles.coerce(key, parameters.pop(key), kind)
            for key, kind in (own or {}).items()
        }
        profile, mode = parameters.pop("profile"), parameters.pop("mode")
        more = profiles.coerce("settings", parameters.pop("settings", None) or {}, dict[str, Any])
        if not profiles.coerce("small", parameters.get("small", False), bool):
            parameters["small"] = None
        changes = {key: value for key, value in parameters.items() if value is not None} | more
        self.lab = Lab.open(profile, mode, self._preset | changes)
        self._results: pd.DataFrame | None = None
        self._stages: list[Stage] = []
        if building():
            self.lab.mode = "compute" if live else "read"
            if live:
                self._scratch = tempfile.TemporaryDirectory()
                self.lab.store = Store(Path(self._scratch.name), None, self.lab.profile.runtime)
        else:
            display(HTML(f"<style>{STYLE.read_text(encoding='utf-8')}</style>"))

    def forecast(self, stages: Iterable[Stage]) -> None:
        """Say how many of the stages are missing, and about how long they take."""
        self._results, self._stages = None, list(stages)
        say(self.lab.forecast(self._stages))

    def compute(self, stages: Iterable[Stage]) -> None:
        """Compute the stages, as the mode says."""
        self._results = None
        self.lab.compute(stages)

    @property
    def results(self) -> pd.DataFrame:
        """`lab.results` for this chapter. Cells ask for it anew, where a variable would still
        hold the last run's numbers after an interrupt."""
        if self._results is None:
            bins = {"bins": self.own["bins"]} if "bins" in self.own else {}
            self._results = self.lab.results(self.name, **bins)
        return self._results.copy()

    def table(
        self,
        frame: pd.DataFrame,
        caption: str,
        formats: str | dict[str, str] = ".1f",
        ours: bool = True,
        folded: str = "",
    ) -> None:
        """Show a table. Unless it is not `ours`, the caption says which records it shows."""
        body = tables.html(frame, formats) if len(frame) else ""
        self.html(body, caption, ours, folded)

    def figure(self, plot: Callable[..., Any], *frames: Any, caption: str, alt: str) -> None:
        """Show `plot(*frames)`. A figure without frames is a diagram."""
        empty = any(len(frame) == 0 for frame in frames)
        body = "" if empty else plots.image(plot(*frames), alt, phones=building())
        self.html(body, caption, bool(frames))

    def html(self, body: str, caption: str = "", ours: bool = True, folded: str = "") -> None:
        """Show HTML with a caption, perhaps `folded` under a title. No body means missing runs."""
        body = body or '<p class="not-run">not run</p>'
        source = self._source('class="not-run"' in body) if ours else ""
        html = (
            f'<figure class="mcq">{body}<figcaption>{escape(caption)}{source}</figcaption></figure>'
        )
        _show(f"<details><summary>{escape(folded)}</summary>{html}</details>" if folded else html)

    def verdict(self, claim: Claim) -> None:
        """The claim, its verdict, and its first number."""
        notes = [escape(claim.reason)]
        if claim.checks and (first := claim.checks[0]).estimate:
            spec = f".{first.digits}f"
            ours = tables.cell(first.estimate, spec)
            notes.append(f"{escape(first.text)}: <b>{ours}</b> ({claim.seeds}).")
            if first.paper is not None:
                notes.append(f"The paper's value is {tables.cell(first.paper, spec)}.")
        if claim.id.startswith("J") and not all(r.papers_method for r in self.lab.profile.readers):
            notes.append("<b>This judges your penalty or method, and not the paper's.</b>")
        if claim.verdict == NOT_SUPPORTED and self.lab.profile.name != "paper":
            notes.append("Smaller models can't refute a result that was obtained with large ones.")
        _show(
            f'<div class="mcq verdict {tables.tone(claim.verdict)}">'
            f"<p><b>{claim.id}. {escape(claim.text)}.</b> "
            f"{badge(claim.verdict)}</p><p>{' '.join(notes)}</p></div>"
        )

    def checks(self, claim: Claim) -> None:
        """The quantities behind a verdict, and the rule for each."""
        rows, asides = [], [check for check in claim.checks if check.estimate]
        for check in asides if asides and claim.verdict == NOT_TESTED else claim.checks:
            spec, ours = f".{check.digits}f", check.estimate
            role = "" if check.role == "claim" else f"<i>{check.role.capitalize()}:</i> "
            spread = ours.detectable if ours and ours.low != ours.high else None
            absent = "not timed" if check.timed else tables.NOT_RUN
            numbers = {"Ours": ours or absent, "Paper": check.paper, "Detectable": spread}
            why = tables.small(f"too few {check.shortage}") * bool(check.shortage)
            counts = check.role != "aside"
            outcome = tables.badge(check.verdict, OUTCOMES[check.verdict]) * counts
            criterion = tables.small(rule(check)) * counts
            rows.append(
                {"Check": tables.Markup(role + escape(check.text) + criterion)}
                | {name: tables.number(x, spec) for name, x in numbers.items() if x is not None}
                | {"Result": tables.Markup(outcome + why)}
            )
        caption = (
            f"The checks behind the verdict on {claim.id}. Each is judged by its 95% interval, "
            "and is inconclusive if it neither passes nor fails."
        )
        if any("Detectable" in row for row in rows):
            caption += (
                " “Detectable” is the smallest true effect that these runs would detect 80% of"
                " the time."
            )
        if any(check.role == "aside" for check in claim.checks):
            caption += " A row marked “Aside” is not judged, and doesn't count towards the verdict."
        if any(check.timed and not check.estimate for check in claim.checks):
            caption += " To measure the missing time, run mcqbook bench with this profile."
        columns = ["Check", "Ours", "Paper", "Detectable", "Result"]
        self.table(pd.DataFrame(rows, columns=columns), caption)

    def scoreboard(self, claims: list[Claim]) -> None:
        """Every claim, linked to its chapter, with its first number and its verdict."""
        rows = []
        for claim in claims:
            first = claim.checks[0] if claim.checks else Check("", None)
            target = f"{claim.chapter}.{'html' if building() else 'ipynb'}"
            link = f'<a href="{target}"><b>{claim.id}</b> {escape(claim.text)}</a>'
            note = claim.reason if claim.verdict == NOT_TESTED else claim.seeds
            if claim.surprising:
                note = claim.reason if first.shortage else f"{note}. {claim.reason}"
            rows.append(
                {
                    "Claim": tables.Markup(link + tables.small(first.text)),
                    "Paper": tables.number(first.paper, f".{first.digits}f"),
                    "Ours": tables.number(first.estimate, f".{first.digits}f"),
                    "Verdict": tables.Markup(badge(claim.verdict) + tables.small(note)),
                }
            )
        self.table(
            pd.DataFrame(rows),
            "One number for each claim, with its 95% interval; the verdict also rests on the "
            "others in its chapter. A dash means that there is no such number. “1 to 3 seeds” "
            "means that some of the models were trained once, and others three times.",
        )

    def command(self) -> str:
        """The papermill command for this chapter, with every parameter as it is here."""
        own = {name: json.dumps(value, default=str) for name, value in self.own.items()}
        changes = self._changes()
        given = {name: changes.pop(name) for name in list(changes) if name in self._parameters}
        given |= {"settings": json.dumps(changes, ensure_ascii=False)} if changes else {}
        words = ["papermill", f"notebooks/{self.name}.ipynb", "out.ipynb"]
        for name, text in ({"profile": self.lab.profile.name} | given | own).items():
            words += ["-p", name, text]
        return shlex.join(words)

    def reproduce(self) -> None:
        """Show the command that computes this chapter again, and what that takes."""
        needs = self._needs() if self._stages else ""
        say(f"[Install the project](../book/manual/install.md) first. {needs}")
        command = self.command()
        saved = f" Save your functions in `{UNSAVED}.py` first." * (f"{UNSAVED}:" in command)
        _code("bash", f"{command} -p mode fresh\n")
        say(f"Without `-p mode fresh`, it computes only the records that are missing.{saved}")

    def _needs(self) -> str:
        """The data and the time that all of the chapter's stages take."""
        stages, device = with_inputs(self._stages), self.lab.profile.runtime.device
        seconds = sum(forecast.estimate(stage, device).seconds for stage in stages)
        names = {part.dataset for one in stages for _, part in one if isinstance(part, Slice)}
        names.update(*(one.source.exams() for one in stages if isinstance(one, Corpus)))
        titles = ", ".join(sorted({*map(data.title, names)} - {"sample"}))
        needs = f"reads {titles} ([where to get the data](../book/manual/data.md))"
        return (
            f"The notebook {needs if titles else 'needs no dataset'}. From scratch it takes "
            f"{forecast.duration(seconds)} on one {'GPU' if device == 'cuda' else 'CPU core'}."
        )

    def _changes(self) -> dict[str, str]:
        """What the parameters change, as one would type it."""
        return {
            name: text
            for name, text in self.lab.written_changes().items()
            if name not in self._preset or self.lab.changes[name] != self._preset[name]
        }

    def _source(self, incomplete: bool) -> str:
        kinds = {"published" if record.published else "local" for record in self.lab.used.values()}
        note = f"From {' and '.join(sorted(kinds))} records of the " if kinds else "The "
        note += f"<code>{escape(self.lab.profile.name)}</code> profile"
        if changes := self._changes():
            note += ", with " + escape(", ".join(map("=".join, changes.items())))
        if not self.lab.profile.is_result:
            note += ". A run of this size only tests the code, so it is not a result"
        if incomplete:
            command = self.lab.command(*[self.name] * (self.name in experiments.EXPERIMENTS))
            note += f". To compute what is not run: <code>{escape(command)}</code>"
        warnings = "".join(f" <b>{escape(warning)}</b>" for warning in self.lab.notes())
        return f'<span class="source">{note}.{warnings}</span>'


class Page(Chapter):
    """A chapter that computes its experiment as it is made, as released notebooks expect."""

    def __init__(
        self, name: str, own: dict[str, Any] | None = None, live: bool = False, **parameters: Any
    ) -> None:
        super().__init__(name, own, live, **parameters)
        if name in experiments.EXPERIMENTS:
            self.lab.run(name)


def say(text: str) -> None:
    """Show prose that holds a result. It may have bold, code, lists and links; anything else,
    such as a tag or a dollar sign in a file's name, stays text."""
    parts = re.split(r"(```.*?```|`[^`]*`|\*\*|\]\([\w./#-]+\))", text, flags=re.DOTALL)
    parts[::2] = (re.sub(r"[<>&$_*\\{]", _entity, part) for part in parts[::2])
    display(Markdown("".join(parts)))


def _entity(sign: re.Match[str]) -> str:
    entity = f"&#{ord(sign[0])};"
    return f"<span>{entity}</span>" if sign[0] == "$" else entity  # MathJax stops at a tag


def _code(language: str, text: str) -> None:
    display(Markdown(f"````{language}\n{text}````"))


def source(*functions: Any) -> None:
    """Show the library's own code."""
    _code("python", "\n\n".join(textwrap.dedent(inspect.getsource(f)) for f in functions))


def badge(verdict: str, short: bool = False) -> str:
    """A verdict in its colour."""
    return tables.badge(verdict, verdict.removesuffix(" at this scale") if short else verdict)


def _show(html: str) -> None:
    display(HTML(tables.no_maths(html)))


def _injected() -> Iterable[str]:
    """The names that papermill set. It only warns about one that the notebook doesn't have."""
    shell = get_ipython()
    cells = [c for c in (shell.user_ns["In"] if shell else []) if c.startswith("# Parameters\n")]
    return [
        node.id
        for node in ast.walk(ast.parse(cells[-1] if cells else ""))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
