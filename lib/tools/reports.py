"""Explanations for someone who writes questions: as text, as a table, and as one HTML file."""

from collections.abc import Sequence
from html import escape
from typing import Any

from lib import flaws, records
from lib.attribution import Explanation
from lib.report import pictures, tables
from lib.report.pictures import letter
from lib.tools.explaining import Explained
from lib.tools.text import line, printable

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em; }
section { border-top: 1px solid #8886; margin-top: 2em; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; margin-bottom: 0.2em; } h2 + p { margin-top: 0; }
.check { font-weight: bold; border-left: 4px solid #d55e00; padding-left: 0.5em; }
"""


def ranked(found: Sequence[Explained]) -> list[Explained]:
    """The flagged ones first, then the most illogical, and those without an answer last."""
    return sorted(found, key=lambda one: (not one.flags, not one.question.correct, -one.score))


def summary(found: Sequence[Explained]) -> str:
    """How many questions there are, how many the reader got right, and how many were cut."""
    answered = [one for one in found if one.question.correct]
    right = sum(one.prediction == one.question.correct for one in answered)
    notes = [f"Questions: {len(found):,}."]
    notes += [f"Right: {right:,} of the {len(answered):,} with an answer."] * bool(answered)
    if any(one.doubt for one in found):
        notes.append(f"Flagged for you to check: {sum(bool(one.flags) for one in found):,}.")
    if cut := sum(one.cut for one in found):
        notes.append(f"Passages cut to fit the reader: {cut:,}.")
    return " ".join(notes)


def warning(one: Explained) -> str:
    """What a question's flags ask its writer to check. Usually there is nothing."""
    if not (one.flags and one.doubt and one.doubt.rival is not None):
        return ""
    key, rival = letter(one.question.correct[0]), letter(one.doubt.rival)
    details = {flaws.WRONG_KEY: f"{rival}, not {key}", flaws.TWO_RIGHT: f"{key} and {rival}"}
    return f"Check: {'; '.join(f'{flag} ({details[flag]})' for flag in one.flags)}."


def verdict(one: Explained) -> str:
    """The reader's choice, and what is known of it."""
    chosen, correct = _letters(one.prediction), _letters(one.question.correct)
    note = f"The reader chooses {chosen or 'none'}"
    note += f" with {one.confidence.max():.0%} confidence" * (not one.question.multiple)
    if one.question.correct:
        note += ", rightly" if chosen == correct else f", but the answer is {correct}"
        note += f". Illogical score {one.score:.2f}"
    if one.cut:
        note += f". The passage was cut in {one.unit} {one.read} of {len(one.attributions)}"
    return f"{note}."


def reasons(one: Explained, option: int) -> list[tuple[str, str]]:
    """What moves the reader most on an option, and that part's text. A right option may also have
    a part that counts against it."""
    correct, source = one.question.correct, one.sources[option]
    verb = "tempts towards it" if correct and option not in correct else "supports it"
    parts = [] if source is None else [(source, verb)]
    parts += [(i, "counts against it") for i, j in one.illogical if j == option and j in correct]
    return [
        (
            f"{one.unit.title()} {i + 1} {how} ({one.attributions[i, option]:+z.2f})",
            one.question.paragraphs[i],
        )
        for i, how in parts
    ]


def text(one: Explained) -> str:
    """The options, each with the reader's confidence and the part of the passage behind it."""
    question = one.question
    lines = [f"[{line(question.id)}] {line(question.text)}"]
    lines += [f"  {note}" for note in (warning(one), verdict(one)) if note]
    for j, option in enumerate(question.options):
        mark = "*" if j in question.correct else " "
        lines.append(f"  {mark}{letter(j)} {one.confidence[j]:4.0%}  {line(option)}")
        lines += [f"{'':11}{how}: {line(part, 70)}" for how, part in reasons(one, j)]
    return "\n".join(lines)


def table(found: Sequence[Explained]) -> tuple[list[str], list[list[Any]]]:
    """A header, and a row for each question in `ranked` order."""
    header = ["id", "check", "question", "key", "reader's answer", "confidence (%)", "cut"]
    for name in map(letter, range(max(len(one.logits) for one in found))):
        header += [name, f"{name}: confidence (%)", f"{name}: drawn from"]
    rows = []
    for one in ranked(found):
        question, percent = one.question, [round(100 * float(p)) for p in one.confidence]
        row: list[Any] = [question.id, warning(one).removeprefix("Check: "), question.text]
        row += [_letters(question.correct), _letters(one.prediction)]
        row += ["" if question.multiple else max(percent), "yes" * one.cut]
        for option, p, i in zip(question.options, percent, one.sources, strict=True):
            row += [option, p, "" if i is None else question.paragraphs[i]]
        row += [""] * (len(header) - len(row))
        rows.append([printable(cell) if isinstance(cell, str) else cell for cell in row])
    return header, rows


def _letters(options: Sequence[int]) -> str:
    return ", ".join(map(letter, options))


def _section(one: Explained) -> str:
    items = "".join(
        f"<li><b>{letter(j)}</b>: {how}. <q>{escape(part)}</q></li>"
        for j in range(len(one.logits))
        for how, part in reasons(one, j)[:1]
    )
    check = f'<p class="check">{warning(one)}</p>' * bool(one.flags)
    return (
        f"<section><h2>Question {escape(one.question.id)}</h2>{check}<p>{verdict(one)}</p>"
        f"{picture(one)}<ul>{items}</ul></section>"
    )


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
    sections = "".join(map(_section, ranked(found)))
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
        "one. Flagged questions come first, and then the most illogical. "
        f"{pictures.LEGEND}</p>{tables.no_maths(sections)}</body></html>\n"
    )
