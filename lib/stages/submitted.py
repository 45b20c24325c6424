"""Someone else's distractors, which stand wherever a generator's may."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from lib.config import Config, digest
from lib.data import submissions
from lib.errors import UserError


class Submitted(Config):
    """A file of distractors. It is keyed by its texts, and not by its path or format."""

    file: str

    @cached_property
    def _written(self) -> dict[str, tuple[str, ...]]:  # one reading serves the key and the scores
        return submissions.read(self.file)

    def keyed(self) -> Any:
        return digest(self._written)

    def title(self) -> str:
        """The name to show."""
        return Path(self.file).name

    def texts(self, ids: Collection[str]) -> dict[str, list[str]]:
        """Each test question's distractors as lower-case tokens. The ids must be exactly these."""
        faults = {
            "ids that are not test questions": self._written.keys() - set(ids),
            "test questions that it lacks": set(ids) - self._written.keys(),
        }
        if found := [f"{what}: {len(x):,}, such as {min(x)!r}" for what, x in faults.items() if x]:
            raise UserError(
                f"{self.file} doesn't match the {len(ids):,} test questions ({'; '.join(found)}). "
                "`mcqbook questions`, with the same profile, writes them. For a question that you "
                "have no distractor for, give an empty list."
            )
        return {name: [*map(submissions.as_scored, self._written[name])] for name in ids}
