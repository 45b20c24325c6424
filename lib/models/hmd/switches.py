"""A generator's settings, and the ten systems and six ablations among them. No torch."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from lib.config import Config
from lib.data.lexicons import GloVe
from lib.errors import UserError
from lib.models.settings import model_identity

Variant = Literal["slides", "released"]
Mix = Literal["gate", "context", "evidence", "mean"]
ANNOTATORS = {"tags": "en_core_web_sm", "frozen": "bert-base-uncased"}
T5_BASE = "google-t5/t5-base"


class Switches(Config):
    """What sets a system apart. The defaults are HMD-Net as its slides describe it."""

    variant: Variant = "slides"
    """The slides and the released code differ in matching score, attention and the DSL's sign."""
    inputs: Literal["words", "tags", "frozen"] = "words"
    """Word embeddings, those with linguistic features, or a frozen pretrained encoder's states."""
    hierarchical: bool = True
    """Read the article by sentences. Otherwise read it flat, and ignore question and answer."""
    matching: bool = True
    """Weigh sentences by their matching score η."""
    mix: Mix = "gate"
    """How a text's own representation and its evidence from the article are combined."""
    cross_evidence: bool = True
    """Represent the answer by qa_F and aq_F as well as a_F."""
    co_attention: bool = False
    """HCA's article-question co-attention, and its article-distractor similarity loss."""
    decoders: Literal[1, 3] = 3
    dissimilarity: bool = True
    """The dis-similarity loss (DSL)."""
    primer: int = Field(default=1, ge=1, le=2)
    """How many of the question's last tokens the decoders read before they write."""


class NamesModels(Config):
    """Settings whose `models` each hold a hub name or a folder. A folder is keyed by content."""

    models: ClassVar[tuple[str, ...]]

    def keyed(self) -> Any:
        names = {field: name for field in self.models if (name := getattr(self, field))}
        return super().keyed() | {
            field: content
            for field, name in names.items()
            if (content := model_identity(name)) != name
        }


class HmdSettings(NamesModels):
    """All that decides an LSTM generator's shape. The defaults are the paper's."""

    models: ClassVar = ("annotator",)
    switches: Switches = Switches()
    width: int = Field(default=700, gt=0, multiple_of=4)
    vocabulary: PositiveInt = 50_000
    glove: GloVe | None = "840B.300d"  # with none, embeddings start random and are `width` wide
    dropout_rate: float = Field(default=0.3, ge=0, lt=1)
    unigram_start: bool = False  # b_v starts at the words' log-frequencies, for short schedules
    annotator: str | None = None  # the tagger or the frozen encoder, if the switches call for one


class Pretrained(NamesModels):
    """A sequence-to-sequence model to fine-tune."""

    models: ClassVar = ("name",)
    name: str
    dropout: bool = True


def _change(switches: Switches, **changes: object) -> Switches:
    return Switches.model_validate(switches.model_dump() | changes)


_EHMD = Switches(decoders=1, dissimilarity=False)
_HSA = _change(_EHMD, variant="released", mix="context", cross_evidence=False)
_HRED = _change(_HSA, matching=False)

EARLIER = {
    "Seq2Seq": _change(_HRED, hierarchical=False),
    "HRED": _HRED,
    "HSA": _HSA,
    "HCA": _change(_HRED, co_attention=True),
}
PROPOSED = {
    "EHMD+DHSA": _EHMD,
    "SMD": Switches(mix="context", cross_evidence=False),
    "HMD-Net": Switches(),
    "HMD-Net+LF": Switches(inputs="tags"),
    "EHMD+DHSA+BERT": _change(_EHMD, inputs="frozen"),
    "HMD-Net+BERT": Switches(inputs="frozen"),
}
SYSTEMS = EARLIER | PROPOSED
ABLATIONS = {
    "w/o EEL": PROPOSED["SMD"],  # with no evidence, the three views of the answer are one
    "w/o CR": Switches(mix="evidence"),
    "w/o CER": Switches(mix="mean"),
    "w/o h_aq & h_qa": Switches(cross_evidence=False),
    "w/o DSL": Switches(dissimilarity=False),
    "last two question tokens in QCI": Switches(primer=2),
}


def switches(name: str, variant: Variant = "slides") -> Switches:
    """A system or ablation by name. Earlier systems follow their own sources in either variant."""
    if name in EARLIER:
        return EARLIER[name]
    return _change((PROPOSED | ABLATIONS)[name], variant=variant)


def named(name: str, **settings: Any) -> HmdSettings | Pretrained:
    """The settings of a system or ablation by name, or else of the pretrained model so called."""
    if name not in SYSTEMS | ABLATIONS:
        upper = {known.upper(): known for known in SYSTEMS}
        if (close := get_close_matches(name.upper(), upper, 1, 0.8)) and not Path(name).is_dir():
            raise UserError(f"There is no system {name!r}. Did you mean {upper[close[0]]!r}?")
        return Pretrained(name=T5_BASE if name == "T5" else name, **settings)
    chosen = switches(name, settings.pop("variant", "slides"))
    return HmdSettings(switches=chosen, **{"annotator": ANNOTATORS.get(chosen.inputs)} | settings)


def title(wanted: Switches) -> str:
    """The name of the system or ablation that has these switches."""
    for name in SYSTEMS | ABLATIONS:
        full = name if name in SYSTEMS else f"HMD-Net, {name}"
        if switches(name) == wanted:
            return full
        if switches(name, "released") == wanted:
            return f"{full} as released"
    return f"HMD-Net with {wanted.keyed()}"
