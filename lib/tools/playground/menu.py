"""A menu of prompted models and this machine's trained ones, with buttons that train one."""

import math
from collections.abc import Callable
from functools import lru_cache
from html import escape
from itertools import chain
from typing import Any

import ipywidgets as w

from lib import experiments, profiles
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.profiles import Profile
from lib.report.widgets.browsing import offer, row
from lib.tools import DEFAULT_MODEL, models

WIDE = {"layout": {"width": "min(98%, 60em)"}}
SAMPLE_STEPS = 30  # of a generator: about two passes over the sample


class ModelMenu:
    """`changed` is called whenever another model may have been chosen."""

    def __init__(self, lab: Lab, kind: str, changed: Callable[..., None]) -> None:
        self.kind, self.log = kind, w.Output()
        self.menu = w.Dropdown(description=kind.capitalize(), layout={"width": "min(98%, 50em)"})
        self.again = w.Button(description="Refresh", tooltip="Look for newly trained models")
        self.again.on_click(changed)
        self.other = w.Text(placeholder="or a hub name or folder", continuous_update=False)
        self.other.observe(self._add, "value")
        named = lab.profile.prompted.models or [DEFAULT_MODEL]
        self._named = [name for name in named[:1] if "/" in name]
        self._load = lru_cache(1)(lambda name, weights: getattr(models, kind)(name))
        steps = min(SAMPLE_STEPS, lab.profile.distractors.pretrained_steps)
        quick = lab.changes | {"dataset": "sample", "batch": 8, "pretrained_steps": steps}
        self.quick, self.full = w.Button(description="Train a toy"), w.Button(description="Train")
        offers = [self._offer(lab, self.quick, profiles.load(lab.profile.name, **quick))]
        if kind == "reader" or lab.profile.distractors.corpora:
            offers.append(self._offer(lab, self.full, lab.profile))
        self.offers = w.Accordion([w.VBox([*offers, self.log])], titles=[f"Train a {kind}"], **WIDE)
        self.box = w.VBox([row(self.menu, self.other, self.again), self.offers])
        self.update()
        if self.menu.value in self._named:
            models.announce(self.menu.value)  # now, since the panel only shows once it has loaded
        self.offers.selected_index = None if self.menu.value else 0
        self.menu.observe(changed, "value")

    def update(self) -> None:
        """List the models. If none is chosen, choose the first that has no mark against it."""
        self._records = {models.name_of(record): record for record in models.local(self.kind)}
        options = [(f"{models.about(one)} ({name})", name) for name, one in self._records.items()]
        offer(
            self.menu, [("none chosen", ""), *zip(self._named, self._named, strict=True), *options]
        )
        real = (n for n, one in self._records.items() if not (one.edits or models.is_tiny(one)))
        self.menu.value = self.menu.value or next(chain(self._named, real), "")

    def model(self) -> Any:
        """The chosen model, which is loaded again only if its weights have changed."""
        if record := self._records.get(self.menu.value):
            return self._load(self.menu.value, record.info["digest"])
        if self.menu.value:
            return self._load(self.menu.value, None)
        if self._records:
            raise UserError(
                f"The only {self.kind}s here are test models or come from edited code. Choose one "
                "of them above, or train another."
            )
        raise UserError(f"There is no trained {self.kind} on this machine yet. Train one above.")

    def _add(self, change: Any) -> None:
        if name := self.other.value.strip():
            self._named += [name] * (name not in (*self._named, *self._records))
            self.update()
            self.menu.value = name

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
        with self.log:
            try:
                name = models.name_of(models.train(profile, models.KINDS[self.kind]))
                self.update()
                self.menu.value = name
                print(f"Ready. On the command line, it is --model {name}")
            except KeyboardInterrupt:
                print("Interrupted. The same button goes on from the last checkpoint.")
            finally:
                self.quick.disabled = self.full.disabled = False
