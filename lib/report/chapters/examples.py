"""What the generators write for the bundled sample, side by side."""

from collections.abc import Iterable, Iterator
from html import escape

import pandas as pd

from lib import data
from lib.data import Question
from lib.data.triplet import detokenise
from lib.experiments import distractor_plans, exam_plan, generator_scores
from lib.experiments.generator_scores import Row
from lib.experiments.lab import Lab
from lib.profiles.distractors import ERASURE
from lib.report import tables
from lib.report.chapters.exam import name_of
from lib.stages.stage import Stage

SHOWN = 3
COLUMNS = "System", "First", "Second", "Third"


def questions() -> list[Question]:
    """The first question about each of the sample's first test passages."""
    first: dict[str, Question] = {}
    for question in data.load("sample", "test"):
        first.setdefault(question.passage_id, question)
    return [*first.values()][:SHOWN]


def written(lab: Lab, rows: Iterable[Row]) -> dict[str, dict[str, list[str]]]:
    """By row and question, the distractors of those systems that have written any."""
    found = {}
    stages: list[Stage]
    for row in rows:
        if row.system == ERASURE:
            stages, column = [*exam_plan.examples(lab.profile)], "texts"
        else:
            runs = generator_scores.runs(lab, row) if generator_scores.is_trained(lab, row) else []
            stages, column = [*map(distractor_plans.examples, runs[:1])], "jaccard"
        for table in (lab.table(stage, "questions") for stage in stages):
            if table is not None:
                found[_name(row)] = table.set_index("id")[column].map(list).to_dict()
    return found


def _name(row: Row) -> str:
    return name_of(row.system) + f", {row.variant}" * bool(row.variant)


def side_by_side(lab: Lab, rows: Iterable[Row]) -> Iterator[tuple[str, str]]:
    """Each question's table as HTML, and its caption. A profile that keeps no examples shows
    those of `long`."""
    if not (own := lab.profile.distractors.examples):
        lab, rows = Lab.open("long", "read"), [row._replace(corpus=None) for row in rows]
    texts = written(lab, rows := list(rows))
    caption = (
        f"Each system's three distractors, from its first seed in the {lab.profile.name} profile."
    )
    if not own:
        caption += (
            " These models learnt from all of RACE DG, and are not the ones that this page scores."
        )
    writers = [
        row for row in rows if row.system == ERASURE or generator_scores.is_trained(lab, row)
    ]
    if missing := [name for name in map(_name, writers) if name not in texts]:
        caption += f" Not yet run in that profile: {'; '.join(missing)}."
    for question in questions() if texts else []:
        wrong = [text for j, text in enumerate(question.options) if j not in question.correct]
        lines = [["The sample's own", *wrong]]
        lines += [[name, *map(detokenise, by_id[question.id])] for name, by_id in texts.items()]
        asked = (
            f"<p>{escape(' '.join(question.paragraphs))}</p>"
            f"<p><b>{escape(question.text)}</b> Answer: {escape(question.answer)}</p>"
        )
        yield asked + tables.html(pd.DataFrame(lines, columns=COLUMNS)), caption
        caption = ""  # the first table's serves for all
