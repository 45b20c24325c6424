"""A profile together with its records: what a notebook or a command works with."""

import json
import shlex
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from lib import experiments, profiles, records
from lib.errors import UserError
from lib.profiles import Profile
from lib.progress import say
from lib.records import Record
from lib.stages.stage import Stage
from lib.stages.store import Mode, Store

CHECKED = "checked-code.txt"  # the science code for which the published records still hold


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

    @classmethod
    def open(
        cls, profile: str = "cpu", mode: str = "compute", changes: dict[str, Any] | None = None
    ) -> Self:
        """The lab for a profile's name, with any changes to its settings."""
        loaded = profiles.load(profile, **changes or {})
        checked = profiles.coerce("mode", mode, Mode)
        return cls(loaded, Store(runtime=loaded.runtime), checked, changes or {})

    def run(self, *names: str, minutes: float | None = None) -> list[Stage]:
        """Bring experiments (by default all) up to date, as the mode says. Returns what remains."""
        stages = experiments.plan(self.profile, names)
        remaining = self.compute(stages, minutes)
        if any(self._outdated(record) for record in map(self.store.find, stages) if record):
            say(
                "Note: the science code in lib has changed since some of these records were "
                'made. Mode "fresh" computes them again.'
            )
        return remaining

    def compute(self, stages: list[Stage], minutes: float | None = None) -> list[Stage]:
        """The same for stages of your own choosing."""
        self._found.clear()
        self._tables.clear()
        return self.store.run(stages, self.mode, minutes)

    def record(self, stage: Stage) -> Record | None:
        """A stage's record, or None if it has not been run."""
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
        for key, value in self.changes.items():
            words += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
        return shlex.join(words)

    def stages(self, *names: str) -> list[Stage]:
        """All that these experiments are made from, except caches."""
        stages = experiments.with_inputs(experiments.plan(self.profile, names))
        return [stage for stage in stages if stage.published]

    def status(self, *names: str) -> list[dict[str, Any]]:
        """A row for each stage."""
        return [
            {
                "stage": stage.name,
                "key": stage.key,
                "done": bool(record := self.record(stage)),
                "source": record and ("published" if record.published else "local"),
                "seconds": record and record.info["seconds"],
                "about": stage.describe(),
            }
            for stage in self.stages(*names)
        ]

    def publish(self, *names: str) -> int:
        """Copy these experiments' local records into the book, and count them."""
        if self.profile.name == "smoke":
            raise UserError("The smoke profile is never a result, so it can't be published.")
        folder, count = records.published_folder(), 0
        for stage in self.stages(*names):
            if (record := self.record(stage)) and not record.published:
                target = folder / stage.folder_name
                if not target.exists() or Record.open(target).info != record.info:
                    records.publish(record, folder)
                    count += 1
        return count

    def _outdated(self, record: Record) -> bool:
        checked = records.published_folder() / CHECKED
        vouched = checked.read_text().split() if record.published and checked.exists() else []
        return records.science_code() not in (record.info["code"], *vouched)
