"""One row of Part I's tables: a reader, its data, and the runs made with it."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from lib.models.settings import ReaderSettings
from lib.stages.slices import Rule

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
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (0,)
    controls: tuple[Control, ...] = ()
    train: Rule = Rule()
    score: Rule = Rule()  # of dev and test
    attribute: Rule = Rule()  # of test, or of dev for MultiRC
    revisit: PositiveInt | None = None  # training samples attributed again after retraining
