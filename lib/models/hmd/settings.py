"""All that decides an LSTM generator's shape. No torch."""

from pydantic import Field, PositiveInt

from lib.config import Config
from lib.data.lexicons import GloVe
from lib.models.hmd.switches import Switches


class HmdSettings(Config):
    """The defaults are the paper's."""

    switches: Switches = Switches()
    width: int = Field(default=700, gt=0, multiple_of=4)
    vocabulary: PositiveInt = 50_000
    glove: GloVe | None = "840B.300d"  # with none, embeddings start random and are `width` wide
    dropout_rate: float = Field(default=0.3, ge=0, lt=1)
    unigram_start: bool = False  # b_v starts at the words' log-frequencies, for short schedules
    annotator: str | None = None  # the tagger or the frozen encoder, if the switches call for one
