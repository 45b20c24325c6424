"""The attribution picture: paragraphs down, options across. It is HTML, so its text can wrap."""

from html import escape
from string import ascii_uppercase

import numpy as np

from lib import attribution
from lib.attribution import Explanation
from lib.data import Question

SUPPORT, OPPOSITION = np.array([240, 150, 70]), np.array([90, 165, 220])
LEGEND = (
    "Orange cells support an option and blue ones oppose it. "
    "In each column, a frame marks the strongest push the wrong way: towards a wrong option, "
    "or away from the right one."
)


def letter(index: int) -> str:
    """An option's name: A, B, …"""
    return ascii_uppercase[index] if index < len(ascii_uppercase) else str(index + 1)


def decimals(largest: float) -> int:
    """How many decimals a picture shows, given the magnitude of its largest attribution."""
    return 1 if largest >= 3 else 2


def attributions(
    question: Question, explanations: dict[str, Explanation], option: int | None = None
) -> str:
    """One question, with each named reader's attributions side by side on one colour scale.

    With `option`, the picture is of that option judged alone, and its columns are true and false.
    """
    if option is None:
        names = [letter(j) for j in range(len(question.options))]
        label = question.correct[0] if question.correct else None
    else:
        names, label = ["true", "false"], int(option not in question.correct)
    scale = max(1e-9, *(np.abs(e.attributions).max(initial=0) for e in explanations.values()))
    digits = decimals(scale)
    heads, grid, foot = "", [""] * len(question.paragraphs), ""
    for logits, a in explanations.values():
        worst = None if label is None else attribution.illogical_indexes(a, label)
        for j, name in enumerate(names):
            kind = "heat first" if j == 0 else "heat"
            heads += f'<th class="{kind}">{name}{" ✓" * (j == label)}</th>'
            for i in range(len(grid)):
                value = float(a[i, j]) if i < len(a) else 0.0
                framed = " illogical" * bool(worst is not None and worst[j] == i)
                shade = _shade(value / scale)
                grid[i] += (
                    f'<td class="{kind}{framed}" style="{shade}">{_number(value, digits)}</td>'
                )
            logit = _number(logits[j], digits)
            logit = f"<b><u>{logit}</u></b>" if j == logits.argmax() else logit
            foot += f'<td class="{kind}">{logit}</td>'
    readers = "".join(
        f'<th class="heat first" colspan="{len(names)}">{escape(name)}</th>'
        for name in explanations
    )
    body = "".join(
        f'<tr><td class="text"><b>{i + 1}</b> {escape(text)}</td>{cells}</tr>'
        for i, (text, cells) in enumerate(zip(question.paragraphs, grid, strict=True))
    )
    options = "".join(
        f'<li value="{j + 1}">{escape(text)}{" ✓" * (j in question.correct)}</li>'
        for j, text in enumerate(question.options)
        if option in (None, j)
    )
    return (
        f'<div class="mcq picture"><p><b>{escape(question.text)}</b></p>'
        f'<ol type="A" style="list-style: upper-alpha">{options}</ol>'
        '<div class="scroll"><table class="wordy"><thead>'
        f'<tr><th rowspan="2" class="text">Passage</th>{readers}</tr><tr>{heads}</tr></thead>'
        f'<tbody>{body}<tr><td class="text"><i>Logit (the choice is underlined)</i></td>{foot}</tr>'
        "</tbody></table></div></div>"
    )


def _number(value: float, digits: int) -> str:
    return f"{float(value):z.{digits}f}".replace("-", "−")


def colour(strength: float) -> np.ndarray:
    """Red, green and blue for an attribution from −1 to 1."""
    return 255 + (np.where(strength > 0, SUPPORT, OPPOSITION) - 255) * abs(strength)


def _shade(strength: float) -> str:
    return "background: rgb({:.0f}, {:.0f}, {:.0f})".format(*colour(strength))
