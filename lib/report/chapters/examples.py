"""What the generators write for the bundled sample, side by side."""

from collections.abc import Iterable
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
from lib.report.page import Chapter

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
    for row in rows:
        if row.system == ERASURE:
            stages, column = [*exam_plan.examples(lab.profile)], "texts"
        else:
            runs = generator_scores.runs(lab, row) if generator_scores.is_trained(lab, row) else []
            stages, column = [*map(distractor_plans.examples, runs[:1])], "jaccard"
        for table in (lab.table(stage, "questions") for stage in stages):
            if table is not None:
                name = name_of(row.system) + f", {row.variant}" * bool(row.variant)
                found[name] = table.set_index("id")[column].map(list).to_dict()
    return found


def show(page: Chapter, rows: Iterable[Row]) -> None:
    """A table for each question. A profile that keeps no examples shows those of `long`."""
    own = page.lab.profile.distractors.examples
    lab = page.lab if own else Lab.open("long", "read")
    texts = written(lab, [row if own else row._replace(corpus=None) for row in rows])
    for question in questions() if texts else []:
        wrong = [text for j, text in enumerate(question.options) if j not in question.correct]
        lines = [["The sample's own", *wrong]]
        lines += [[name, *map(detokenise, by_id[question.id])] for name, by_id in texts.items()]
        page.html(
            f'<p class="passage">{escape(" ".join(question.paragraphs))}</p>'
            f"<p><b>{escape(question.text)}</b> Answer: {escape(question.answer)}</p>"
            + tables.html(pd.DataFrame(lines, columns=COLUMNS)),
            f"The three distractors of each system that has been run in the {lab.profile.name} "
            "profile, with its first seed." + " Those are not the models scored above." * (not own),
            ours=False,
        )
