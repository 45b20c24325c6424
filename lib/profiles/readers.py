"""One row of Part I's tables: a reader, its data, and the runs made with it."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from lib.models.settings import ReaderSettings
from lib.stages.slices import Rule


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a repeated seed would count one run twice")
    return seeds


Seeds = Annotated[tuple[NonNegativeInt, ...], Field(min_length=1), AfterValidator(_distinct)]
Control = Literal["random", "nothing", "longer"]


class ReaderSetup(ReaderSettings):
    """A reader's settings, with those of its training and the slices that it sees."""

    dataset: str
    lr: PositiveFloat
    batch: PositiveInt
    epochs: PositiveInt
    warmup: NonNegativeFloat
    mixed_precision: bool = False
    alpha: NonNegativeFloat
    alphas: tuple[NonNegativeFloat, ...] = ()  # compared on dev, with the first seed
    seeds: Seeds = (0,)
    controls: tuple[Control, ...] = ()
    train: Rule = Rule()
    score: Rule = Rule()  # of dev and test
    attribute: Rule = Rule()  # of test, or of dev for MultiRC
    revisit: PositiveInt | None = None  # training samples attributed again after retraining
