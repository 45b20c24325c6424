"""One row of Part I's tables: a reader, its data, and the runs made with it."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from lib.config import Config, Function
from lib.models.settings import ReaderSettings
from lib.stages.slices import Rule


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a repeated seed would count one run twice")
    return seeds


Seed = Annotated[int, Field(ge=0, lt=2**63)]
Seeds = Annotated[tuple[Seed, ...], Field(min_length=1), AfterValidator(_distinct)]
Control = Literal["random", "nothing", "longer"]


class Variant(Config):
    """Another way to retrain from the same baseline. What it leaves out is as in its row."""

    name: str
    alpha: NonNegativeFloat | None = None
    penalty: Function | None = None
    method: Function | None = None


def _by_name(given: Any) -> Any:
    """Variants are written as a mapping from each one's name to its settings."""
    if not isinstance(given, dict):
        return given
    if taken := given.keys() & {"baseline", "retrained", *get_args(Control)}:
        raise ValueError(f"{min(taken)!r} is already a system. Give the variant another name")
    if not all(isinstance(own, dict) for own in given.values()):
        raise ValueError("give each variant its settings, as in {mine: {penalty: margin}}")
    return [{"name": str(name), **own} for name, own in given.items()]


class ReaderSetup(ReaderSettings):
    """A reader's settings, with those of its training and the slices that it sees."""

    dataset: str
    lr: PositiveFloat
    batch: PositiveInt
    epochs: PositiveInt
    warmup: NonNegativeFloat
    mixed_precision: bool = False
    tf32: bool = False  # for scores and attributions, on a GPU that has it
    alpha: NonNegativeFloat | None  # with None, only the baseline is trained
    penalty: Function = "paper"
    method: Function = "erasure"
    variants: Annotated[tuple[Variant, ...], BeforeValidator(_by_name)] = ()
    alphas: tuple[NonNegativeFloat, ...] = ()  # compared on dev, with the first seed
    seeds: Seeds = (0,)
    controls: tuple[Control, ...] = ()
    train: Rule = Rule()
    score: Rule = Rule()  # of dev and test
    attribute: Rule = Rule()  # of test, or of dev for MultiRC
    revisit: PositiveInt | None = None  # training samples attributed, where training needs none
    log_dev: bool = False  # whether training logs the accuracy on dev
    demonstration: bool = False  # shown, but it decides no verdict

    @property
    def systems(self) -> tuple[str, ...]:
        """The readers that are trained for each seed."""
        if self.alpha is None:
            return ("baseline",)
        return "baseline", "retrained", *(one.name for one in self.variants), *self.controls

    @property
    def papers_method(self) -> bool:
        """Whether "retrained" has the paper's penalty and attributions."""
        return (self.penalty, self.method) == ("paper", "erasure")

    def variant(self, system: str) -> Self:
        """The settings of one of `systems`."""
        own = [item for one in self.variants if one.name == system for item in one]
        return self.model_copy(update={k: v for k, v in own if k != "name" and v is not None})
