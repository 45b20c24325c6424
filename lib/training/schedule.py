"""How a model is optimised, and which examples each step sees. No torch."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from lib.config import Config


class Schedule(Config):
    """The optimiser and its length: `steps` updates if that is given, else `epochs`."""

    lr: PositiveFloat
    batch: PositiveInt
    epochs: PositiveInt = 1
    steps: PositiveInt | None = None
    warmup: NonNegativeFloat = 0  # a share of the steps if below 1, else a number of steps
    optimiser: Literal["adamw", "adagrad"] = "adamw"
    halving: tuple[PositiveInt, PositiveInt] | None = None  # first step, then every; else linear
    clip: PositiveFloat = 1.0
    validate_every: PositiveInt | None = None  # keep the weights with the lowest dev loss
    mixed_precision: bool = False  # 16 bits, on a device that has them natively

    def length(self, examples: int) -> int:
        """The number of updates."""
        return self.steps or self.epochs * math.ceil(examples / self.batch)

    def rate(self, step: int, length: int) -> float:
        """The learning rate of an update, counted from 0."""
        warmup = math.ceil(self.warmup * length if self.warmup < 1 else self.warmup)
        if step < warmup:
            return self.lr * (step + 1) / warmup
        if self.halving:
            first, every = self.halving
            return self.lr * 0.5 ** max(0, (step + 1 - first) // every + 1)
        return self.lr * (length - step) / (length - warmup)


def epoch_order(groups: Sequence[Sequence[int]], seed: int, epoch: int) -> list[int]:
    """All examples, with the groups shuffled and each group's examples together."""
    order = np.random.default_rng([seed, epoch]).permutation(len(groups)).tolist()
    return [example for group in order for example in groups[group]]
