"""Which stages make the exam: Part I's readers against Part II's distractors."""

from collections.abc import Iterator
from typing import Any, get_args

from lib.data.distractors import RACE_DG, RACE_PLUS
from lib.experiments import distractor_plans, plans
from lib.profiles import Profile
from lib.stages.exam import Exam, Written
from lib.stages.slices import Rule
from lib.stages.stage import Stage

OWN, OTHER = get_args(Written)
READERS = ("baseline", "retrained")


def systems(profile: Profile) -> list[str]:
    """The generators that set the exam."""
    return [one for one in profile.exam.exam_systems if one in profile.distractors.systems]


def sittings(profile: Profile) -> dict[tuple[str, str], Exam]:
    """By reader and source. Empty unless a reader is trained on the main corpus's dataset."""
    setup = profile.distractors
    datasets = ["race" if name in (RACE_DG, RACE_PLUS) else name for name in setup.corpora[:1]]
    row = next((row for row in plans.table_rows(profile) if row.dataset in datasets), None)
    if row is None:
        return {}
    name, rule = (
        setup.corpora[0],
        Rule(fits=profile.exam.exam_fits, size=profile.exam.exam_questions),
    )
    outputs = {one: distractor_plans.run(setup, name, one).outputs for one in systems(profile)}
    files = {row: judge.outputs for row, judge in distractor_plans.submitted(setup, name).items()}
    sources: dict[str, Any] = {OWN: OWN, OTHER: OTHER} | outputs | files
    return {
        (reader, title): Exam(
            source=source,
            corpus=distractor_plans.corpus(setup, name),
            model=plans.reader(row, reader, row.seeds[0]),
            questions=plans.slice_of(row, "test", rule),
            attributed=profile.exam.exam_attributed,
            tf32=row.tf32,
        )
        for reader in READERS
        for title, source in sources.items()
    }


def exam(profile: Profile) -> Iterator[Stage]:
    """Each reader with each source of distractors, and the systems' BLEU to rank them by."""
    if stages := sittings(profile):
        setup = profile.distractors
        yield from (
            distractor_plans.run(setup, setup.corpora[0], one).metrics for one in systems(profile)
        )
        yield from stages.values()
