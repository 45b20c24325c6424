"""The paired bootstrap: passages are resampled, and so are seeds where there are several."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lib.config import digest

DRAWS = 1000
FEWEST = 5  # passages; with fewer, a bootstrap says nothing


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic (`draws[0]`), followed by its value in each bootstrap draw.

    Estimates on the same passages and number of seeds share their draws, so `a - b` is paired.
    """

    draws: np.ndarray
    seeds: frozenset[int] = frozenset({1})  # how many seeds each of its parts has
    passages: float = math.inf  # the fewest that any part resamples

    @property
    def value(self) -> float:
        """The statistic on the data as they are."""
        return float(self.draws[0])

    @property
    def low(self) -> float:
        """The lower end of the 95% percentile interval."""
        return float(np.nanpercentile(self.draws[1:], 2.5))

    @property
    def high(self) -> float:
        """The upper end of the 95% percentile interval."""
        return float(np.nanpercentile(self.draws[1:], 97.5))

    @property
    def detectable(self) -> float:
        """The smallest true effect whose interval would leave out 0 four times in five."""
        return float((1.96 + 0.84) * np.nanstd(self.draws[1:]))

    def __bool__(self) -> bool:
        """False where the statistic is undefined, as the mean of an empty bin is."""
        return math.isfinite(self.value)

    def __format__(self, spec: str) -> str:
        """`1.2 [0.3, 2.0]`. A spec such as "+.2f" gives the digits, and the value's sign."""
        digits = spec.lstrip("+") or ".1f"
        text = f"{self.value:{'+' * spec.startswith('+')}z{digits}}"
        if self and self.low != self.high:
            text += f" [{self.low:z{digits}}, {self.high:z{digits}}]"
        return text.replace("-", "−")

    def __repr__(self) -> str:
        return format(self, ".2f")

    def _with(self, operation: Any, other: "Estimate | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return replace(self, draws=operation(self.draws, other))
        with np.errstate(all="ignore"):
            draws = operation(self.draws, other.draws)
        return Estimate(draws, self.seeds | other.seeds, min(self.passages, other.passages))

    def __add__(self, other: "Estimate | float") -> "Estimate":
        return self._with(np.add, other)

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self._with(np.subtract, other)

    def __mul__(self, other: "Estimate | float") -> "Estimate":
        return self._with(np.multiply, other)

    def __truediv__(self, other: "Estimate | float") -> "Estimate":
        return self._with(np.divide, other)

    def __neg__(self) -> "Estimate":
        return self * -1


def weights(passages: Iterable[str]) -> np.ndarray:
    """How often each item is drawn [1 + DRAWS, items]. A passage's items are drawn together."""
    names, which = np.unique(np.array(list(passages), dtype=str), return_inverse=True)
    rng, n = np.random.default_rng(int(digest(names.tolist()), 16)), len(names)
    drawn = [np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(DRAWS)]
    return np.array([np.ones(n), *drawn], dtype=np.float32)[:, which]


def over_seeds(draws: Sequence[Any]) -> Estimate:
    """The mean over seeds, from each seed's draws [1 + DRAWS] or its one number."""
    table = np.stack([np.broadcast_to(one, 1 + DRAWS) for one in draws], axis=1).astype(float)
    chosen = np.random.default_rng(0).integers(len(draws), size=table.shape)
    chosen[0] = np.arange(len(draws))
    return Estimate(np.take_along_axis(table, chosen, 1).mean(1), frozenset({len(draws)}))


def weighted_mean(values: Any, weight: np.ndarray, among: Any = True) -> np.ndarray:
    """In each draw, the mean of `values` [items] where `among` is true."""
    among = np.broadcast_to(among, weight.shape[1]).astype(float)
    with np.errstate(all="ignore"):
        return weight @ (np.asarray(values, dtype=float) * among) / (weight @ among)


def bootstrap(statistic: Callable[[Any, np.ndarray], Any], tables: Sequence[Any]) -> Estimate:
    """`statistic(table, weights)` over one table per seed, all with the same `passage` column."""
    weight = weights(tables[0]["passage"])
    found = over_seeds([statistic(table, weight) for table in tables])
    return replace(found, passages=tables[0]["passage"].nunique())


def average(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean of those that exist."""
    found = [estimate for estimate in estimates if estimate]
    return sum(found[1:], found[0]) / len(found) if found else None
