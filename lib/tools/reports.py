"""Explanations for people, most illogical first: as text, and as one HTML file."""

from collections.abc import Sequence
from html import escape

import numpy as np

from lib import records
from lib.attribution import Explanation
from lib.report import pictures, tables
from lib.report.pictures import letter
from lib.tools.explaining import Explained
from lib.tools.text import line, printable

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em; }
section { border-top: 1px solid #8886; margin-top: 2em; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; margin-bottom: 0.2em; } h2 + p { margin-top: 0; }
"""


def ranked(found: Sequence[Explained]) -> list[Explained]:
    """The most illogical first, and those without an answer last."""
    return sorted(found, key=lambda one: (not one.question.correct, -one.score))


def summary(found: Sequence[Explained]) -> str:
    """How many questions there are, how many the reader got right, and how many were cut."""
    answered = [one for one in found if one.question.correct]
    right = sum(one.prediction == one.question.correct for one in answered)
    notes = [f"Questions: {len(found):,}."]
    notes += [f"Right: {right:,} of the {len(answered):,} with an answer."] * bool(answered)
    if cut := sum(one.cut for one in found):
        notes.append(f"Passages cut to fit the reader: {cut:,}.")
    return " ".join(notes)


def verdict(one: Explained) -> str:
    """The reader's choice, and what is known of it."""
    chosen, correct = (
        ", ".join(map(letter, options)) or "none"
        for options in (one.prediction, one.question.correct)
    )
    note = f"The reader chooses {chosen}"
    if one.question.correct:
        note += ", rightly" if chosen == correct else f", but the answer is {correct}"
        note += f". Illogical score {one.score:.2f}"
    if one.cut:
        note += f". The passage was cut in {one.unit} {one.read} of {len(one.attributions)}"
    return f"{note}."


def text(one: Explained) -> str:
    """The options, then each one's most illogical paragraph, or without an answer its strongest."""
    question, a = one.question, one.attributions
    lines = [f"[{line(question.id)}] {line(question.text)}", f"  {verdict(one)}"]
    for j, option in enumerate(question.options):
        lines.append(f"  {letter(j)} {one.logits[j]:z6.2f}  {line(option)}")
    strongest = [(int(i), j) for j, i in enumerate(np.abs(a).argmax(axis=0))]
    for i, j in one.illogical if question.correct else strongest:
        push = f"{'supports' if a[i, j] > 0 else 'opposes'} {letter(j)} ({a[i, j]:+z.2f})"
        lines.append(f"  {one.unit.title()} {i + 1} {push}: {line(question.paragraphs[i], 64)}")
    return "\n".join(lines)


def picture(one: Explained) -> str:
    """The attribution picture. Options that are judged alone get one each, true against false."""
    if not (one.question.multiple and one.question.correct):
        whole = Explanation(one.logits, one.attributions)
        return pictures.attributions(one.question, {"Attribution": whole})
    halves = (one.logits[..., None] * [0.5, -0.5], one.attributions[..., None] * [0.5, -0.5])
    return "".join(
        pictures.attributions(
            one.question, {"Attribution": Explanation(halves[0][j], halves[1][:, j])}, j
        )
        for j in range(len(one.logits))
    )


def html(found: Sequence[Explained], title: str, model: str, method: str = "erasure") -> str:
    """A page that needs no other file, and has no script."""
    sections = "".join(
        f"<section><h2>Question {escape(one.question.id)}</h2><p>{verdict(one)}</p>"
        f"{picture(one)}</section>"
        for one in ranked(found)
    )
    cell = "the logit that an option loses when that part of the passage is erased"
    if method != "erasure":
        cell = f"what that part of the passage adds to an option, by the method {escape(method)}"
    return printable(
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}"
        f"{(records.LIB / 'report/page.css').read_text(encoding='utf-8')}</style></head><body>"
        f"<h1>{escape(title)}</h1><p>{summary(found)} Reader: <code>{escape(model)}</code>.</p>"
        f"<p>A cell is {cell}. It is illogical if it supports a wrong option or opposes a right "
        "one, and the most illogical questions come first. "
        f"{pictures.LEGEND}</p>{tables.no_maths(sections)}</body></html>\n"
    )
