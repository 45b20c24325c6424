"""A profile together with its records: what a notebook or a command works with."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel

from lib import experiments, profiles, records
from lib.errors import UserError
from lib.profiles import Profile
from lib.progress import say
from lib.records import Record
from lib.stages import notices, publishing
from lib.stages.stage import Stage, with_inputs
from lib.stages.store import Mode, Store

CHECKED = records.CHECKED
UNSAVED = "my_idea"  # the module that a command names for a function typed in a notebook


@dataclass
class Lab:
    """`run` computes what is missing; `record` and `table` only read."""

    profile: Profile
    store: Store
    mode: Mode = "compute"
    changes: dict[str, Any] = field(default_factory=dict)
    used: dict[str, Record] = field(default_factory=dict)  # the records read so far
    _found: dict[str, Record | None] = field(default_factory=dict)
    _tables: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)
    _awaiting_fresh: bool = False

    @classmethod
    def open(
        cls,
        profile: str = "cpu",
        mode: str = "compute",
        changes: dict[str, Any] | None = None,
        **more: Any,
    ) -> Self:
        """The lab for a profile's name, with any changes to its settings."""
        changes = profiles.flatten((changes or {}) | more)
        loaded = profiles.load(profile, **changes)
        checked = profiles.coerce("mode", mode, Mode)
        return cls(loaded, Store(runtime=loaded.runtime), checked, changes)

    def only_published(self) -> Self:
        """A lab that reads the same profile from the book's records alone."""
        store = replace(self.store, local=records.published_folder() / "none", since=0.0)
        return type(self)(self.profile, store, "read", self.changes)

    def run(self, *names: str, minutes: float | None = None) -> list[Stage]:
        """Bring experiments (by default all) up to date, as the mode says. Returns what remains."""
        return self.compute(experiments.plan(self.profile, names), minutes)

    def forecast(self, stages: Iterable[Stage]) -> str:
        """What `compute` would do for these stages, and about how long it would take."""
        self._forget()
        return notices.cost(self.store, list(stages), self.mode, self.profile.small)

    def compute(self, stages: Iterable[Stage], minutes: float | None = None) -> list[Stage]:
        """Compute stages as the mode says, after a forecast. Returns what remains."""
        stages, announced = list(stages), self.store.announced
        self._forget()
        if self.mode != "fresh":
            for note in self.code_notes(stages):
                say(f"Note: {note}")
            for record in filter(None, map(self.store.find, with_inputs(stages))):
                record.check(weights=False)
        if self.mode != "read":
            text = self.forecast(stages)
            if self.store.announced not in ([], announced):
                say(text)
        return self.store.run(stages, self.mode, minutes)

    def results(self, experiment: str, **options: Any) -> pd.DataFrame:
        """An experiment's numbers, a row for each, from the records that exist."""
        from lib.experiments import results  # which takes SciPy, as `status` need not

        frame = results.frame(self, experiment, **options)
        if self.notes():
            frame["flag"] = (frame["flag"].fillna("") + "; edited code").str.removeprefix("; ")
        return frame

    def curves(self, experiment: str) -> pd.DataFrame:
        """The training logs of an experiment's models."""
        from lib.experiments import results

        return results.curves(self, experiment)

    def record(self, stage: Stage) -> Record | None:
        """A stage's record, or None if it has not been run."""
        if self._awaiting_fresh and self.mode == "fresh" and not self.store.since:
            return None
        if stage.key not in self._found:
            self._found[stage.key] = self.store.find(stage)
        if record := self._found[stage.key]:
            self.used[stage.key] = record
        return record

    def table(self, stage: Stage, name: str = "samples") -> pd.DataFrame | None:
        """One of a stage's tables, or None if it has not been run."""
        if (record := self.record(stage)) is None:
            return None
        if (stage.key, name) not in self._tables:
            self._tables[stage.key, name] = record.table(name)
        return self._tables[stage.key, name].copy()

    def command(self, *names: str) -> str:
        """The command that computes these experiments."""
        words = ["mcqbook", "run", *names, "--profile", self.profile.name]
        for name, text in self.written_changes().items():
            words += ["--set", f"{name}={text}"]
        command = shlex.join(words)
        return command + f"  # with your code saved in {UNSAVED}.py" * (f"{UNSAVED}:" in command)

    def written_changes(self) -> dict[str, str]:
        """The changes as one would type them. A function is named as "module:function"."""
        plain = json.loads(json.dumps(self.changes, default=_plain))
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in plain.items()
        }

    def stages(self, *names: str) -> list[Stage]:
        """All that these experiments are made from, except caches."""
        stages = with_inputs(experiments.plan(self.profile, names))
        return [stage for stage in stages if stage.published]

    def status(self, *names: str) -> list[dict[str, Any]]:
        """A row for each stage. One that is done has an estimate if its weights are needed."""
        todo = {one.key for one in self.store.missing(experiments.plan(self.profile, names))}
        rows = []
        for stage in self.stages(*names):
            record, damage = self.record(stage), None
            try:
                if record:
                    record.check(weights=False)
            except UserError as error:
                record, damage = None, str(error)
            needed = not record or stage.key in todo
            rows.append(
                {
                    "stage": stage.name,
                    "key": stage.key,
                    "done": bool(record),
                    "source": record and ("published" if record.published else "local"),
                    "edited": bool(record and record.edits),
                    "damage": damage,
                    "seconds": record and record.info["seconds"],
                    "estimated_seconds": round(notices.seconds(self.store, [stage]), 1)
                    if needed
                    else None,
                    "about": stage.describe(),
                }
            )
        return rows

    def notes(self) -> list[str]:
        """What a caption must say about the records read so far. Usually there is nothing."""
        return notices.edited(self.used.values())

    def code_notes(self, stages: Iterable[Stage]) -> list[str]:
        """How any edit to the science code bears on these stages' records."""
        return notices.code(self.store, with_inputs(stages))

    def publish(self, *names: str, own: bool = False) -> int:
        """Copy these experiments' local records into the book, and count them.

        Those made from your own data, model or function are only published with `own`.
        """
        self.check_publishable()
        self._forget()
        pairs = [(stage, self.store.find(stage)) for stage in self.stages(*names)]
        return publishing.publish([(s, r) for s, r in pairs if r and not r.published], own)

    def check_publishable(self) -> None:
        """Fail if this lab's runs are not results."""
        if not self.profile.is_result:
            raise UserError(notices.REHEARSAL)

    def _forget(self) -> None:
        """Drop what was read, so that no earlier run's result is shown as the coming one's."""
        self._awaiting_fresh = self.mode == "fresh"
        for remembered in (self._found, self._tables, self.used):
            remembered.clear()


def _plain(value: Any) -> Any:
    """What JSON has no form for, in one that it has."""
    if callable(value) and hasattr(value, "__name__"):
        saved = value.__module__ != "__main__" and value.__qualname__.isidentifier()
        name = value.__name__ if value.__name__.isidentifier() else "my_function"
        return f"{value.__module__ if saved else UNSAVED}:{name}"
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in sorted(value.model_fields_set)}
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else str(value)
