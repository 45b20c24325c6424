"""The settings of the exam, in which Part I's reader meets Part II's distractors."""

from typing import Self

from pydantic import PositiveInt, field_validator, model_validator

from lib.config import Config
from lib.models.hmd.switches import SYSTEMS
from lib.profiles.distractors import T5


class ExamSetup(Config):
    """By default, every test question for which there are generated distractors."""

    exam_systems: tuple[str, ...] = ("Seq2Seq", "HSA", "HMD-Net", "HMD-Net+BERT", T5)
    exam_fits: PositiveInt | None = None  # only questions of at most this many tokens
    exam_questions: PositiveInt | None = None
    exam_attributed: PositiveInt = 500
    exam_writer: str | None = None  # a prompted model that sets the exam too, by erasure
    exam_judged: bool = False  # whether these two models first judge if each distractor is wrong:
    exam_judge: str = "google/flan-t5-large"
    exam_entailment: str = "facebook/bart-large-mnli"
    exam_bf16: bool = False  # whether the writer and the judges multiply in 16 bits

    @field_validator("exam_systems")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in (*SYSTEMS, T5)]:
            raise ValueError(f"there is no {unknown[0]!r}. Choose among {', '.join(SYSTEMS)}, {T5}")
        return names

    @model_validator(mode="after")
    def _independent(self) -> Self:
        if self.exam_judged and self.exam_writer == self.exam_judge:
            raise ValueError("a model can't judge its own distractors. Choose another exam_judge")
        return self
