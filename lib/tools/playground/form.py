"""The panel that needs a model: your own question, its attributions and its distractors."""

import math
from dataclasses import replace
from functools import lru_cache
from html import escape

import ipywidgets as w
import numpy as np

from lib import data, experiments, profiles
from lib.data import Question
from lib.data.files import MAX_OPTIONS
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.profiles import Profile
from lib.report import pictures
from lib.report.widgets import views
from lib.report.widgets.browsing import Panel, offer, row, show
from lib.tools import distracting, explaining, models, reports

WIDE = {"layout": {"width": "min(98%, 60em)"}}
SAMPLE_STEPS = 30  # of a generator: about two passes over the sample


class Shelf:
    """A menu of this machine's readers or generators, and buttons that train one."""

    def __init__(self, lab: Lab, kind: str) -> None:
        self.kind, self.log = kind, w.Output()
        self.menu = w.Dropdown(description=kind.capitalize(), **WIDE)
        self.load = lru_cache(1)(getattr(models, kind))
        steps = min(SAMPLE_STEPS, lab.profile.distractors.pretrained_steps)
        quick = lab.changes | {"dataset": "sample", "batch": 8, "pretrained_steps": steps}
        self.quick, self.full = w.Button(description="Train a toy"), w.Button(description="Train")
        offers = [self._offer(lab, self.quick, profiles.load(lab.profile.name, **quick))]
        if kind == "reader" or lab.profile.distractors.corpora:
            offers.append(self._offer(lab, self.full, lab.profile))
        self.offers = w.Accordion([w.VBox([*offers, self.log])], titles=[f"Train a {kind}"], **WIDE)
        self.box = w.VBox([self.menu, self.offers])
        self._list()
        self.offers.selected_index = None if self.menu.options else 0

    def _offer(self, lab: Lab, button: w.Button, profile: Profile) -> w.HBox:
        stage = models.recipe(profile, models.KINDS[self.kind])
        steps = [lab.store.find(one) for one in experiments.with_inputs([stage]) if one.published]
        if done := steps[-1]:
            minutes = math.ceil(sum(one.info["seconds"] for one in steps if one) / 60)
            machine = done.info["hardware"]
            time = f"It took {minutes:,} min on {machine['name']} ({machine['device']})."
        elif button is self.quick:
            time = "It takes a minute or two, and learns little."
        else:
            time = "No record has timed it: allow an hour, or far more in a large profile."
        button.on_click(lambda _: self._train(profile))
        button.layout.flex = "none"
        return w.HBox(
            [button, w.HTML(escape(f"{stage.describe().removeprefix('train ')}. {time}"))]
        )

    def _train(self, profile: Profile) -> None:
        self.log.clear_output()
        self.quick.disabled = self.full.disabled = True
        try:
            with self.log:
                name = models.train(profile, models.KINDS[self.kind]).folder.name
                self._list()
                self.menu.value = name
                print(f"Ready. On the command line, it is --model {name}")
        finally:
            self.quick.disabled = self.full.disabled = False

    def _list(self) -> None:
        found = models.local(self.kind)
        offer(self.menu, [(models.about(record), record.folder.name) for record in found])
        self.menu.layout.display = None if found else "none"

    def chosen(self) -> str:
        """The name of the model in the menu."""
        if self.menu.value is None:
            raise UserError(
                f"There is no trained {self.kind} on this machine yet. Train one above."
            )
        return self.menu.value


class QuestionForm(Panel):
    """Type a question, switch its paragraphs off, and ask for distractors."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        start, field = data.load("sample", "test")[0], WIDE | {"continuous_update": False}
        self.passage = w.Textarea(
            "\n".join(start.paragraphs), description="Passage", rows=6, **field
        )
        self.question = w.Text(start.text, description="Question", **field)
        self.options = w.Textarea("\n".join(start.options), description="Options", rows=4, **field)
        self.answer = w.Dropdown(description="Answer", options=[pictures.letter(start.correct[0])])
        self.switches = row()
        self._paragraphs: tuple[str, ...] = ()
        self.readers, self.generators = Shelf(lab, "reader"), Shelf(lab, "generator")
        self.write, self.written = w.Button(description="Write distractors"), w.HTML()
        self.write.on_click(lambda _: show(self.written, self._distractors))
        self._explain = lru_cache(64)(self._explained)
        form = self.passage, self.question, self.options, self.answer
        reading = self.readers.box, self.switches, self.output
        self.box = w.VBox([*form, *reading, self.generators.box, self.write, self.written])
        self.watch(*form, self.readers.menu)

    def typed(self) -> Question:
        """The question in the form."""
        paragraphs, options = (
            tuple(filter(None, map(str.strip, field.value.splitlines())))
            for field in (self.passage, self.options)
        )
        if not (paragraphs and self.question.value.strip() and 0 < len(options) <= MAX_OPTIONS):
            raise UserError(
                f"Type a passage, a question and 1 to {MAX_OPTIONS} options, one a line."
            )
        offer(self.answer, ["unknown", *map(pictures.letter, range(len(options)))])
        correct = (self.answer.index - 1,) if self.answer.index else ()
        return Question("typed", paragraphs, self.question.value.strip(), options, correct)

    def draw(self) -> str:
        self.written.value = ""
        question, model = self.typed(), self.readers.chosen()
        if question.paragraphs != self._paragraphs:
            self._paragraphs = question.paragraphs
            self.switches.children = [*map(self._switch, range(len(question.paragraphs)))]
        on = np.array([switch.value for switch in self.switches.children])
        kept = tuple(text for text, used in zip(question.paragraphs, on, strict=True) if used)
        whole, now = (
            self._explain(model, q) for q in (question, replace(question, paragraphs=kept))
        )
        logits = {"Whole passage": whole.logits}
        if not on.all():  # the picture keeps a row, and its number, for what is switched off
            logits["As switched"] = now.logits
            a = np.zeros_like(whole.attributions)
            a[on] = now.attributions
            marked = np.where(on, question.paragraphs, "(switched off)").tolist()
            read = int(np.flatnonzero(on)[now.read - 1]) + 1 if now.read else 0
            now = replace(
                now, question=replace(question, paragraphs=marked), attributions=a, read=read
            )
        return (
            f"<p><b>{reports.verdict(now)}</b></p>{views.beliefs(question, logits)}"
            f'{reports.picture(now)}<p class="source">{pictures.LEGEND}</p>'
        )

    def _switch(self, i: int) -> w.Checkbox:
        switch = w.Checkbox(True, description=f"Paragraph {i + 1}", indent=False)
        switch.layout.width = "9em"
        switch.observe(self.refresh, "value")
        return switch

    def _explained(self, model: str, question: Question) -> explaining.Explained:
        return next(explaining.explain(self.readers.load(model), [question]))

    def _distractors(self) -> str:
        question, model = self.typed(), self.generators.chosen()
        if not question.correct:
            raise UserError("Distractors need an answer. Choose one above.")
        self.written.value = "Writing…"
        (found,) = distracting.distract(self.generators.load(model), [question])
        note = f"<p>Found {len(found)} of 3.</p>" * (len(found) < distracting.WANTED)
        return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in found)}</ul>{note}"
