"""Part II's settings: the corpora, the generators and how they are trained, searched and scored."""

from typing import Any, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from lib import data
from lib.config import Config
from lib.data.distractors import CORPORA, RACE_DG, RACE_PLUS
from lib.data.lexicons import GloVe
from lib.models.hmd.switches import ABLATIONS, SYSTEMS, Variant
from lib.profiles.readers import Seeds
from lib.stages.exam import Written
from lib.stages.judging import Trivial

T5 = "T5"  # the pretrained generator's row, whichever model `pretrained` names
ERASURE = "by erasure"  # the exam's row for the distractors of a prompted model


class DistractorSetup(Config):
    """The defaults are the paper's, for HMD-Net."""

    # Data: "race-dg", "race++-dg", "race-dg-official", "sample" or a file. The first is main.
    corpora: tuple[str, ...] = (RACE_DG, RACE_PLUS)
    race_c: bool = True
    row_cap: PositiveInt | None = 550
    article_tokens: PositiveInt | None = None
    train_questions: PositiveInt | None = None
    dev_questions: PositiveInt | None = None
    test_questions: PositiveInt | None = None
    relevant_share: float = Field(default=0.8, gt=0, le=1)

    # Systems
    systems: tuple[str, ...] = (*SYSTEMS, T5)
    ablations: tuple[str, ...] = tuple(ABLATIONS)
    variant: Variant = "slides"
    width: int = Field(default=700, gt=0, multiple_of=4)
    vocabulary: PositiveInt = 50_000
    glove: GloVe | None = "840B.300d"
    dropout_rate: float = Field(default=0.3, ge=0, lt=1)
    unigram_start: bool = False
    tagger: str = "en_core_web_sm"
    frozen_encoder: str = "bert-base-uncased"  # for +BERT, BERT-CS and the relevance filter

    # Training
    seeds: Seeds = (1995,)
    reseeded: tuple[str, ...] = ("HMD-Net",)  # the systems that get the seeds after the first
    optimiser: Literal["adamw", "adagrad"] = "adagrad"
    lr: PositiveFloat = 0.1
    batch: PositiveInt = 8
    steps: PositiveInt = 250_000
    warmup: NonNegativeFloat = 0
    halving: tuple[PositiveInt, PositiveInt] | None = (150_000, 10_000)
    validate_every: PositiveInt | None = 3000
    share_articles: bool = False
    mixed_precision: bool = False

    # The pretrained generator, which is not in the paper. It is trained with AdamW.
    pretrained: str = "google-t5/t5-base"
    pretrained_lr: PositiveFloat = 3e-4
    pretrained_batch: PositiveInt = 32
    pretrained_steps: PositiveInt = 9000
    pretrained_dropout: bool = True

    # Generation and metrics
    beam: PositiveInt = 10
    max_length: PositiveInt = 100
    meteor: bool = True
    metric_glove: GloVe | None = "6B.300d"
    examples: bool = False  # also write distractors for the bundled sample, which may be shown
    submitted: dict[str, str] = Field(default_factory=dict)  # files of distractors, by row name

    # A corpus's or a system's own settings
    overrides: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @field_validator("systems", "ablations", "reseeded", "overrides")
    @classmethod
    def _known(cls, names: Any, info: Any) -> Any:
        valid = [*ABLATIONS] if info.field_name == "ablations" else [*SYSTEMS, T5]
        valid += CORPORA if info.field_name == "overrides" else []
        if unknown := [name for name in names if name not in valid]:
            raise ValueError(f"there is no {unknown[0]!r}. Choose among {', '.join(valid)}")
        return names

    @field_validator("submitted")
    @classmethod
    def _new(cls, files: dict[str, str]) -> dict[str, str]:
        if taken := files.keys() & {
            *SYSTEMS,
            *ABLATIONS,
            T5,
            *get_args(Trivial),
            *get_args(Written),
            ERASURE,
        }:
            raise ValueError(f"{min(taken)!r} is already a row. Give yours another name")
        return files

    @field_validator("corpora")
    @classmethod
    def _exist(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in (*CORPORA, *data.BENCHMARKS) and not data.available(name):
                raise ValueError(f"{name!r} is no file, nor one of {', '.join(CORPORA)}, sample")
        return names

    @model_validator(mode="after")
    def _valid_overrides(self) -> Self:
        for name in self.overrides:
            self.of(name)
        return self

    def of(self, system: str, corpus: str = "") -> Self:
        """The settings of one system on one corpus. The system's own win over the corpus's."""
        own = self.overrides.get(corpus, {}) | self.overrides.get(system, {})
        return self.model_validate(dict(self) | own | {"overrides": {}})
