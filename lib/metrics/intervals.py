"""The paired bootstrap over passages, with the noise between seeds added to it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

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
    runs: Any = math.nan  # its value with each seed, where all its parts have the same number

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
            return replace(
                self, draws=operation(self.draws, other), runs=operation(self.runs, other)
            )
        with np.errstate(all="ignore"):
            draws = operation(self.draws, other.draws)
            alike = np.size(self.runs) == np.size(other.runs)
            runs = operation(self.runs, other.runs) if alike else math.nan
        return Estimate(draws, self.seeds | other.seeds, min(self.passages, other.passages), runs)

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
    return _weights(tuple(passages))


@lru_cache(8)
def _weights(passages: tuple[str, ...]) -> np.ndarray:
    names, which = np.unique(np.array(passages, dtype=str), return_inverse=True)
    rng, n = np.random.default_rng(int(digest(names.tolist()), 16)), len(names)
    drawn = [np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(DRAWS)]
    return np.array([np.ones(n), *drawn], dtype=np.float32)[:, which]


def widening(freedom: int) -> float:
    """Student's t over the normal's 1.96: a few seeds measure their own spread poorly."""
    return float(special.stdtrit(freedom, 0.975) / 1.96)


def noise(salt: Any, *shape: int) -> np.ndarray:
    """Standard normal noise [1 + DRAWS, ...] that `salt` fixes, and none for the value itself."""
    drawn = np.random.default_rng(int(digest(salt), 16)).normal(size=(1 + DRAWS, *shape))
    drawn[0] = 0
    return drawn


def over_seeds(draws: Sequence[Any], salt: Any = None) -> Estimate:
    """The mean over seeds, from each seed's draws [1 + DRAWS] or its one number.

    Each draw adds a random sum of the seeds' deviations, as large as Student's interval asks.
    Estimates with one `salt` get the same sum, so the noise of `a - b` is that of paired seeds.
    """
    table = np.stack([np.broadcast_to(one, 1 + DRAWS) for one in draws], axis=1).astype(float)
    runs, n = table[0], len(draws)
    scale = widening(n - 1) / math.sqrt(n * (n - 1)) if n > 1 else 0
    between = noise(salt, n) @ (runs - runs.mean()) * scale
    return Estimate(table.mean(1) + between, frozenset({n}), runs=runs)


def share_seed_noise(estimates: Iterable[Estimate | None]) -> list[Estimate | None]:
    """Estimates of one quantity. Those of one seed get the noise of the one that has most."""
    estimates = list(estimates)
    runs = max((one.runs for one in estimates if one), key=np.size, default=math.nan)
    if np.size(runs) < 2:
        return estimates
    spread = np.std(runs, ddof=1) * widening(np.size(runs) - 1)
    return [
        replace(one, draws=one.draws + spread * noise([n, one.passages]))
        if one and one.seeds == {1}
        else one
        for n, one in enumerate(estimates)
    ]


def weighted_mean(values: Any, weight: np.ndarray, among: Any = True) -> np.ndarray:
    """In each draw, the mean of `values` [items] where `among` is true."""
    among = np.broadcast_to(among, weight.shape[1]).astype(float)
    with np.errstate(all="ignore"):
        return weight @ (np.asarray(values, dtype=float) * among) / (weight @ among)


def bootstrap(statistic: Callable[[Any, np.ndarray], Any], tables: Sequence[Any]) -> Estimate:
    """`statistic(table, weights)` over one table per seed, all with the same `passage` column."""
    weight = weights(tables[0]["passage"])
    passages = sorted(map(str, set(tables[0]["passage"])))
    estimate = over_seeds([statistic(table, weight) for table in tables], passages)
    return replace(estimate, passages=len(passages))


def mean(tables: Sequence[Any], column: str) -> Estimate:
    """A column's mean, from one table per seed."""
    return bootstrap(lambda table, weight: weighted_mean(table[column], weight), tables)


def mean_where(table: Any, values: Any, among: Any = True) -> Estimate | None:
    """The mean of a series where `among` is true and it has a value; None if that is nowhere."""
    if not (chosen := values.notna() & among).any():
        return None
    return bootstrap(lambda _, weight: weighted_mean(values.fillna(0), weight, chosen), [table])


def average(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean of those that exist."""
    known = [estimate for estimate in estimates if estimate]
    return sum(known[1:], known[0]) / len(known) if known else None
