"""Which stages make the exam: Part I's readers against Part II's distractors."""

from collections.abc import Iterator
from typing import Any, get_args

from lib.data.distractors import RACE_DG, RACE_PLUS
from lib.experiments import distractor_plans, plans
from lib.profiles import Profile
from lib.profiles.distractors import ERASURE
from lib.profiles.readers import ReaderSetup
from lib.stages.corpus import Corpus, Source
from lib.stages.erased import Erased
from lib.stages.exam import Exam, Written
from lib.stages.judging import Judge
from lib.stages.reading import Prompted
from lib.stages.slices import Rule, Slice
from lib.stages.stage import Stage
from lib.stages.validity import Validity

OWN, OTHER = get_args(Written)
COPY, _, RULE = distractor_plans.TRIVIAL
REFERENCES = OWN, OTHER, COPY, RULE
READERS = ("baseline", "retrained")


def systems(profile: Profile) -> list[str]:
    """The trained generators that set the exam."""
    return [one for one in profile.exam.exam_systems if one in profile.distractors.systems]


def sources(profile: Profile) -> dict[str, Any]:
    """Whatever supplies distractors, by the name of its row. Empty if no reader can sit it."""
    if not (row := _row(profile)):
        return {}
    setup, name = profile.distractors, profile.distractors.corpora[0]
    found: dict[str, Any] = {one: one for one in REFERENCES[: 4 if profile.exam.exam_judged else 2]}
    found |= {one: distractor_plans.run(setup, name, one).outputs for one in systems(profile)}
    if writer := profile.exam.exam_writer:
        layout = plans.reader(row, READERS[0], row.seeds[0]).reader
        model = Prompted(model=writer, bf16=profile.exam.exam_bf16)
        found[ERASURE] = Erased(model=model, reader=layout, **_paper(profile, row))
    files = distractor_plans.submitted(setup, name)
    return found | {title: judge.outputs for title, judge in files.items()}


def sittings(profile: Profile) -> dict[tuple[str, str], Exam]:
    """By reader and source. Empty unless a reader is trained on the main corpus's dataset."""
    if not (row := _row(profile)):
        return {}
    return {
        (reader, title): Exam(
            source=source,
            model=plans.reader(row, reader, row.seeds[0]),
            attributed=profile.exam.exam_attributed,
            tf32=row.tf32,
            **_paper(profile, row),
        )
        for reader in READERS
        for title, source in sources(profile).items()
        if reader == READERS[0] or title not in (COPY, RULE)
    }


def judgements(profile: Profile) -> dict[str, Validity]:
    """By source, whether its distractors are wrong. Empty unless the profile's exam is judged."""
    setup = profile.exam
    return {
        title: Validity(
            source=sitting.source,
            corpus=sitting.corpus,
            questions=sitting.questions,
            reader=sitting.model.reader,
            judge=Prompted(model=setup.exam_judge, bf16=setup.exam_bf16),
            entailment=setup.exam_entailment,
        )
        for (reader, title), sitting in sittings(profile).items()
        if reader == READERS[0] and setup.exam_judged
    }


def metrics(profile: Profile) -> dict[str, Judge]:
    """By source, the stage that has its BLEU. The examiners' distractors are its references."""
    setup = profile.distractors
    return {
        title: distractor_plans.judge(
            setup.of(title, setup.corpora[0]), distractor_plans.corpus(setup, setup.corpora[0]), one
        )
        for title, one in sources(profile).items()
        if title not in (OWN, OTHER)
    }


def examples(profile: Profile) -> list[Erased]:
    """What the prompted model writes for the bundled sample, if the profile keeps examples."""
    stage = sources(profile).get(ERASURE)
    sample = {
        "corpus": Corpus(source=Source(name="sample")),
        "questions": Slice(dataset="sample", split="test"),
    }
    return [stage.model_copy(update=sample)] if stage and profile.distractors.examples else []


def exam(profile: Profile) -> Iterator[Stage]:
    """Each source's BLEU, the judges' view of it, and each reader's sitting with it."""
    for stages in (metrics, judgements, sittings):
        yield from stages(profile).values()


def validity(profile: Profile) -> Iterator[Stage]:
    """The same for the baseline alone, with examples. Nothing, unless the exam is judged."""
    if profile.exam.exam_judged:
        retrained = [one for (who, _), one in sittings(profile).items() if who != READERS[0]]
        yield from (stage for stage in exam(profile) if stage not in retrained)
        yield from examples(profile)


def _row(profile: Profile) -> ReaderSetup | None:
    corpora = profile.distractors.corpora[:1]
    datasets = ["race" if name in (RACE_DG, RACE_PLUS) else name for name in corpora]
    return next((row for row in plans.table_rows(profile) if row.dataset in datasets), None)


def _paper(profile: Profile, row: ReaderSetup) -> dict[str, Any]:
    setup, rule = (
        profile.distractors,
        Rule(fits=profile.exam.exam_fits, size=profile.exam.exam_questions),
    )
    return {
        "corpus": distractor_plans.corpus(setup, setup.corpora[0]),
        "questions": plans.slice_of(row, "test", rule),
    }
