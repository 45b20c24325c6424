"""The settings of the experiments with prompted readers, and with people's marks."""

from pydantic import Field, PositiveInt, field_validator

from lib.config import Config, Function
from lib.data.evidence import MARKED

Sizes = dict[str, PositiveInt | None]  # by dataset, how many test samples to take; None for all


class PromptedSetup(Config):
    """By default the experiments have nothing to run."""

    models: tuple[str, ...] = ()  # instruction-tuned, from the weakest to the strongest
    read: Sizes = Field(default_factory=dict)  # where their illogical scores are studied
    marked: Sizes = Field(default_factory=dict)  # where attributions meet people's marks
    caps: dict[str, PositiveInt] = Field(default_factory=dict)  # by model, on the sizes of `marked`
    methods: tuple[Function, ...] = ("erasure", "gradient")
    flawed: str | None = None  # the marked set in which flaws are planted, for the first model
    timed: str | None = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the causal model of `bench`

    @field_validator("marked", "flawed")
    @classmethod
    def _known(cls, given: Sizes | str | None) -> Sizes | str | None:
        for name in [given] if isinstance(given, str) else given or ():
            if name not in MARKED:
                raise ValueError(f"{name!r} has no marks. Choose among {', '.join(MARKED)}")
        return given
