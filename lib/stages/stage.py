"""What all stages have in common: a key, inputs, and an output."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from lib.config import Config, digest
from lib.records import Record


@dataclass
class Output:
    """Tables by name, and a few numbers. A table named `local/…` is never published."""

    tables: dict[str, pd.DataFrame]
    summary: dict[str, Any] = field(default_factory=dict)


class Stage(Config):
    """A step's settings. A field that is itself a stage is one of its inputs."""

    name: ClassVar[str]
    version: ClassVar[int]  # raise it whenever the same settings would give other numbers
    needs_local: ClassVar[tuple[str, ...]] = ()  # inputs whose weights or local tables it reads
    trains: ClassVar[bool] = False  # a trained model stays valid when its inputs are made again
    published: ClassVar[bool] = True  # False for a cache that only serves other stages

    @property
    def key(self) -> str:
        """A hash of all that decides the result."""
        return self._key

    @cached_property
    def _key(self) -> str:  # without the underscore, `dict(stage)` would list it as a setting
        return digest([self.name, self.version, super().keyed()])

    def keyed(self) -> str:
        return self.key

    def model_copy(self, **options: Any) -> Any:
        """A copy, without the original's key."""
        copy = super().model_copy(**options)
        copy.__dict__.pop("_key", None)
        return copy

    @property
    def folder_name(self) -> str:
        """The name of this stage's record."""
        return f"{self.name}-{self.key}"

    def inputs(self) -> dict[str, "Stage"]:
        """The stages that must be done first, by field."""
        return {name: value for name, value in self if isinstance(value, Stage)}

    def settings(self) -> dict[str, Any]:
        """Every setting as JSON, with those of the inputs."""
        return self.model_dump(mode="json", serialize_as_any=True)

    def describe(self) -> str:
        """A few words for a person."""
        raise NotImplementedError

    def check(self) -> None:
        """Fail before any stage starts, if something that this one needs isn't installed."""

    def accepts(self, record: Record) -> bool:
        """False for an input's record that lacks a column which this stage reads. It is redone."""
        return True

    def compute(self, job: Any) -> Output:
        """Do the work, given a `Job`. Files written to `job.local` join the record."""
        raise NotImplementedError


def with_inputs(stages: Iterable[Stage]) -> list[Stage]:
    """The stages and all that they are made from, inputs first."""
    by_key: dict[str, Stage] = {}
    for stage in stages:
        by_key |= {one.key: one for one in (*with_inputs(stage.inputs().values()), stage)}
    return list(by_key.values())
