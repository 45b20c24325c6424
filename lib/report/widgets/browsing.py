"""The panels that need only records, and what every panel is made of."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from html import escape
from typing import Any

import ipywidgets as w

from lib.errors import UserError
from lib.experiments import illogical, plans
from lib.experiments.lab import Lab
from lib.report import pictures, tables
from lib.report.chapters import accuracy, cases
from lib.report.widgets import views


class Panel:
    """Controls over an output, which is drawn again whenever one of them changes."""

    box: w.VBox

    def __init__(self, lab: Lab) -> None:
        self.lab, self.output, self._drawing = lab, w.HTML(), False

    def draw(self) -> str:
        """The output's HTML. It may adjust the controls to each other."""
        raise NotImplementedError

    def watch(self, *controls: w.ValueWidget) -> None:
        """Draw now, and after each change of these."""
        for control in controls:
            control.observe(self.refresh, "value")
        self.refresh()

    def refresh(self, change: Any = None) -> None:
        """Draw once, however many controls that adjusts."""
        if not self._drawing:
            self._drawing = True
            try:
                show(self.output, self.draw)
            finally:
                self._drawing = False

    def not_run(self, *experiments: str) -> str:
        """What stands for missing records."""
        command = escape(self.lab.command(*experiments))
        return f'<p class="not-run">not run. <code>{command}</code> computes it.</p>'

    def _lacking(self, readers: Collection[str], *experiments: str) -> str:
        names = (accuracy.SYSTEMS[system] for system in ("baseline", "retrained"))
        absent = [name for name in names if name not in readers]
        return "".join(f"<p>{name} reader:</p>{self.not_run(*experiments)}" for name in absent)


def show(output: w.HTML, draw: Callable[[], str]) -> None:
    """Put a drawing in a widget, or else the reason why there is none."""
    try:
        body = draw()
    except (UserError, KeyboardInterrupt) as error:
        body = f'<p role="alert">{escape(str(error) or "Interrupted.")}</p>'
    output.value = tables.no_maths(f'<div class="mcq" style="line-height: 1.45">{body}</div>')


def offer(menu: w.Dropdown, options: Sequence[Any]) -> None:
    """Change a menu's options, keeping its choice if that is still among them."""
    if tuple(menu.options) == tuple(options):
        return
    before, menu.options = menu.value, tuple(options)
    values = [option[1] if isinstance(option, tuple) else option for option in options]
    menu.value = before if before in values else next(iter(values), None)


def row(*children: w.Widget) -> w.HBox:
    """Side by side, as far as they fit."""
    return w.HBox(children, layout={"flex_flow": "row wrap"})


class Figures(Panel):
    """Choose dataset, split, seed and bins."""

    def __init__(self, lab: Lab, bins: int = 20) -> None:
        super().__init__(lab)
        rows = [(accuracy.title(lab, setup), setup) for setup in plans.table_rows(lab.profile)]
        narrow = {"layout": {"width": "13em"}}
        self.data = w.Dropdown(description="Data", options=rows)
        self.split = w.Dropdown(
            description="Split", options=illogical.SPLITS, value="test", **narrow
        )
        self.seed = w.Dropdown(description="Seed", **narrow)
        self.bins = w.IntSlider(bins, 2, max(50, bins), description="Bins", continuous_update=False)
        self._samples = cache(partial(views.attributed, lab))
        controls = self.data, self.split, self.seed, self.bins
        self.box = w.VBox([row(*controls), self.output])
        self.watch(*controls)

    def draw(self) -> str:
        offer(self.split, [("train", "train"), (plans.held_out(self.data.value)[-1], "test")])
        offer(self.seed, plans.attributed_seeds(self.data.value, self.split.value))
        samples = self._samples(self.data.value, self.split.value, self.seed.value)
        if not samples:
            return self.not_run("retraining")
        return views.figures(samples, self.bins.value) + self._lacking(samples, "retraining")


class Pager(Panel):
    """Page through the questions whose text is on this machine."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        sets = [
            (
                f"{accuracy.title(lab, setup)} {plans.held_out(setup)[-1]}, seed {seed}",
                (setup, "test", seed),
            )
            for setup in plans.table_rows(lab.profile)
            if cases.readable_split(setup) == "test"
            for seed in setup.seeds
        ]
        sets += [
            (f"Bundled sample, {accuracy.title(lab, s)} readers", (s, "sample", s.seeds[0]))
            for s in plans.case_rows(lab.profile)
        ]
        self.questions = w.Dropdown(description="Questions", options=sets, layout={"width": "26em"})
        self.rank = w.IntSlider(1, 1, 1, description="Rank", continuous_update=False)
        self.back, self.forward = w.Button(description="Previous"), w.Button(description="Next")
        self.back.on_click(lambda _: setattr(self.rank, "value", self.rank.value - 1))
        self.forward.on_click(lambda _: setattr(self.rank, "value", self.rank.value + 1))
        self._cases = cache(partial(cases.cases, lab))
        self.box = w.VBox([self.questions, row(self.rank, self.back, self.forward), self.output])
        self.questions.observe(lambda _: setattr(self.rank, "value", 1), "value")
        self.watch(self.questions, self.rank)

    def draw(self) -> str:
        shown = self._cases(*self.questions.value)
        self.rank.max = max(1, len(shown))
        if not shown:
            return self.not_run("retraining", "case_studies")
        place = f"{self.rank.value:,} of {len(shown):,}, by the baseline's illogical score."
        case = shown[self.rank.value - 1]
        body = views.case(case) + self._lacking(case.explanations, "retraining", "case_studies")
        return f'{body}<p class="source">{place} {pictures.LEGEND}</p>'
