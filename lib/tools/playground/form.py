"""The panel that needs a model: your own question, its attributions and its distractors."""

from dataclasses import replace
from functools import lru_cache
from html import escape
from typing import Any

import ipywidgets as w
import numpy as np

from lib import data
from lib.data import Question
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.report import pictures
from lib.report.widgets import views
from lib.report.widgets.browsing import Panel, row, show
from lib.tools import distracting, explaining, reports
from lib.tools.playground.menu import WIDE, ModelMenu
from lib.tools.text import printable


class QuestionForm(Panel):
    """Type a question, switch parts of its passage off, and ask for distractors."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        start, field = data.load("sample", "test")[0], WIDE | {"continuous_update": False}
        self.passage = w.Textarea(
            "\n".join(start.paragraphs), description="Passage", rows=6, **field
        )
        self.split = w.Checkbox(
            True, description="Split a one-block passage into sentences", **WIDE
        )
        self.question = w.Text(start.text, description="Question", **field)
        self.options = w.Textarea("\n".join(start.options), description="Options", rows=4, **field)
        self.answer, self.switches, self.notes = w.Dropdown(description="Answer"), row(), w.Output()
        self._paragraphs: tuple[str, ...] = ()
        self._list_answers(start.options, start.options[start.correct[0]])
        self.readers = ModelMenu(lab, "reader", self.refresh)
        self.generators = ModelMenu(lab, "generator", self.refresh)
        self.write, self.written = w.Button(description="Write distractors"), w.HTML()
        self.write.on_click(lambda _: show(self.written, self._distractors))
        self._explain = lru_cache(2)(
            lambda reader, q, split: next(explaining.explain(reader, [q], sentences=split))
        )
        form = self.passage, self.split, self.question, self.options, self.answer
        reading = self.readers.box, self.notes, self.switches, self.output
        self.box = w.VBox([*form, *reading, self.generators.box, self.write, self.written])
        self.watch(*form)

    def typed(self) -> Question:
        """The question in the form. Its answer follows its text when the options change."""
        for field in self.passage, self.question, self.options:
            if not field.value.strip():
                raise UserError(f"The {field.description} field is empty. Fill it in.")
        paragraphs, options = (
            tuple(filter(None, map(str.strip, field.value.splitlines())))
            for field in (self.passage, self.options)
        )
        question = Question("typed", paragraphs, self.question.value.strip(), options)
        data.check(question, 1, "Your question")
        if options != self._options:
            self._list_answers(options, ("", *self._options)[self.answer.index])
        return replace(question, correct=(self.answer.index - 1,) if self.answer.index else ())

    def refresh(self, change: Any = None) -> None:
        """Draw, and show the library's warnings, which JupyterLab would hide in its log."""
        self.notes.clear_output()
        with self.notes:
            super().refresh()

    def draw(self) -> str:
        self.written.value = ""
        self.readers.update()
        self.generators.update()
        question, reader = self.typed(), self.readers.model()
        now = whole = self._explain(reader, question, self.split.value)
        question, unit = whole.question, whole.unit
        if question.paragraphs != self._paragraphs:
            self._paragraphs = question.paragraphs
            self.switches.children = [self._switch(unit, i) for i in range(len(self._paragraphs))]
        on = np.array([switch.value for switch in self.switches.children])
        logits = {"Whole passage": whole.logits}
        if not on.all():  # the picture keeps a row, and its number, for what is switched off
            kept = tuple(text for text, used in zip(question.paragraphs, on, strict=True) if used)
            now = self._explain(reader, replace(question, paragraphs=kept), False)
            logits["As switched"] = now.logits
            a = np.zeros_like(whole.attributions)
            a[on] = now.attributions
            marked = np.where(on, question.paragraphs, "(switched off)").tolist()
            read = int(np.flatnonzero(on)[now.read - 1]) + 1 if now.read else 0
            now = replace(
                now, question=replace(question, paragraphs=marked), attributions=a, read=read
            )
        return printable(
            f"<p><b>{reports.warning(now)} {reports.verdict(replace(now, unit=unit))}</b></p>"
            f"{views.beliefs(question, logits)}{reports.picture(now)}"
            f'<p class="source">{pictures.LEGEND}</p>'
        )

    def _list_answers(self, options: tuple[str, ...], answer: str) -> None:
        self._options = options
        self.answer.options = ("unknown", *map(pictures.letter, range(len(options))))
        self.answer.index = options.index(answer) + 1 if answer in options else 0

    def _switch(self, unit: str, i: int) -> w.Checkbox:
        switch = w.Checkbox(True, description=f"{unit.capitalize()} {i + 1}", indent=False)
        switch.layout.width = "9em"
        switch.observe(self.refresh, "value")
        return switch

    def _distractors(self) -> str:
        self.generators.update()
        question, generator = self.typed(), self.generators.model()
        if not question.correct:
            raise UserError("Distractors need an answer. Choose one above.")
        self.written.value = "Writing…"
        (wrong,) = distracting.options(generator, [question := data.by_sentence(question)])
        note = f"<p>Found {len(wrong)} of 3.</p>" * (len(wrong) < distracting.WANTED)
        return f"<pre>{escape(distracting.text(question, wrong))}</pre>{note}"
