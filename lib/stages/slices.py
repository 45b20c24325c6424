"""Which questions a stage sees: chosen by length and a fixed order, never by result."""

from collections.abc import Callable, Container
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from lib import data
from lib.config import Config, digest
from lib.errors import UserError

if TYPE_CHECKING:
    from lib.models.inputs import Assembler, Sample


class Rule(Config):
    """A rule that takes part of a split. The default takes all of it."""

    fits: PositiveInt | None = None  # only questions of at most this many tokens
    levels: tuple[str, ...] = ()  # only ids that start so: RACE has "middle" and "high"
    size: PositiveInt | None = None  # about this many samples of each level

    def describe(self) -> str:
        """The rule in words."""
        size = f"{self.size:,}" if self.size else "all"
        levels = " and ".join(f"{size} at {level} level" for level in self.levels)
        return (levels or size) + (f" that fit in {self.fits} tokens" if self.fits else "")


class Slice(Config):
    """A rule applied to a split. It is keyed by the data's content, not by its name or path."""

    dataset: str
    split: Literal["train", "dev", "test"]
    rule: Rule = Rule()

    @cached_property
    def _opened(self) -> dict[str, data.Dataset]:  # by name, since a copy may have another
        return {}

    def _data(self) -> data.Dataset:
        """One reading gives both the key and the questions, whatever then happens to the file."""
        if self.dataset not in self._opened:
            self._opened[self.dataset] = data.dataset(self.dataset)
        return self._opened[self.dataset]

    def keyed(self) -> Any:
        return super().keyed() | {"dataset": self._data().fingerprint(self.split)}

    def questions(self) -> list[data.Question]:
        """The whole split, before the rule."""
        return self._data().load(self.split)

    def describe(self) -> str:
        """The slice in words."""
        name = self.dataset if self.dataset in data.PUBLIC else data.title(self.dataset)
        return f"{name} {self.split} ({self.rule.describe()})"

    def samples(
        self, assembler: "Assembler", among: Container[str] | None = None
    ) -> list["Sample"]:
        """The samples, in the dataset's order. A smaller `size` gives a subset of a larger.

        With `among`, the rule sees only the questions that have those ids.
        """
        return self._take(assembler.samples, among)

    def whole(self) -> list[data.Question]:
        """The questions that every reader's samples come from, where the rule has no `fits`."""
        taken = self._take(lambda q: [q] * (len(q.options) if q.multiple else 1), None)
        return list(dict.fromkeys(taken))

    def _take(
        self, samples_of: Callable[[data.Question], list[Any]], among: Container[str] | None
    ) -> list[Any]:
        questions, chosen = [q for q in self.questions() if among is None or q.id in among], {}
        for level in self.rule.levels or ("",):
            pool = [question for question in questions if question.id.startswith(level)]
            if self.rule.size:
                pool.sort(key=lambda question: digest(question.id))
            taken = 0
            for question in pool:
                if self.rule.size and taken >= self.rule.size:
                    break
                samples = samples_of(question)
                if not self.rule.fits or max(one.tokens for one in samples) <= self.rule.fits:
                    chosen[question.id] = samples
                    taken += len(samples)
        if not chosen:
            raise UserError(f"No question is in the slice {self.describe()}. Loosen its rule.")
        return [sample for question in questions for sample in chosen.get(question.id, [])]
