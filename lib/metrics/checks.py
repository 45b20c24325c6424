"""Refuses input of the wrong shape, which would otherwise get a plausible score."""

from collections.abc import Collection, Sequence

from lib.errors import UserError

References = Sequence[Sequence[str]]


class InputError(UserError, ValueError):
    """Input that a metric can't score."""


def are_texts(texts: object) -> bool:
    """Whether this is a list or array of one or more strings, and not itself a string."""
    if isinstance(texts, str) or not isinstance(texts, Collection):
        return False
    return len(texts) > 0 and all(isinstance(text, str) for text in texts)


def paired(hypotheses: Sequence[str], references: References) -> list[tuple[str, list[str]]]:
    """Each hypothesis with its references."""
    if not are_texts(hypotheses):
        raise InputError("The hypotheses must be a list of one or more texts, each a string.")
    if not all(map(are_texts, references)):
        raise InputError(
            "Each hypothesis needs a list of one or more references, each a string, as in "
            '[["a cat"], ["a dog", "the dog"]].'
        )
    if len(hypotheses) != len(references):
        raise InputError(
            f"There are {len(hypotheses)} hypotheses and references for {len(references)}. Give a "
            "list of references for each hypothesis."
        )
    return [(text, list(golds)) for text, golds in zip(hypotheses, references, strict=True)]
