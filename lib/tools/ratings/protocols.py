"""The slides' two studies."""

from typing import NamedTuple


class Protocol(NamedTuple):
    """Each set of raters shares out all the questions, and fills in the `columns`."""

    systems: tuple[str, ...]
    questions: int
    sets: int
    raters: int  # in each set
    columns: tuple[str, ...]
    instruction: str


PROTOCOLS = {
    "comparative": Protocol(
        ("SMD", "HMD-Net", "HMD-Net+LF", "HMD-Net+BERT"),
        questions=120,
        sets=3,
        raters=10,
        columns=("choice",),
        instruction="Under 'choice', type the letter of the wrong option that is most tempting.",
    ),
    "quantitative": Protocol(
        ("EHMD+DHSA", "SMD", "HMD-Net", "HMD-Net+LF", "EHMD+DHSA+BERT", "HMD-Net+BERT"),
        questions=350,
        sets=2,
        raters=7,
        columns=("grammaticality", "distractibility"),
        instruction="Rate each distractor from 1 (worst) to 5 (best), in both empty columns: is "
        "it good English, and would it tempt someone as a wrong option?",
    ),
}
KEY = ("item", "protocol", "set", "question", "option", "system")  # the key file's columns
