"""The ten systems and six ablations, as differences from HMD-Net."""

from typing import Literal

from pydantic import Field

from lib.config import Config

Variant = Literal["slides", "released"]
Mix = Literal["gate", "context", "evidence", "mean"]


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


def title(wanted: Switches) -> str:
    """The name of the system or ablation that has these switches."""
    for name in SYSTEMS | ABLATIONS:
        full = name if name in SYSTEMS else f"HMD-Net, {name}"
        if switches(name) == wanted:
            return full
        if switches(name, "released") == wanted:
            return f"{full} as released"
    return f"HMD-Net with {wanted.keyed()}"
