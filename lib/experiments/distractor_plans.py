"""Which stages make Part II's experiments."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from lib.data.distractors import RACE_PLUS
from lib.models.hmd.switches import PROPOSED, HmdSettings, Pretrained, Variant, switches
from lib.profiles import Profile
from lib.profiles.distractors import T5, DistractorSetup
from lib.stages.corpus import Annotate, Corpus, Source
from lib.stages.generating import Generate, Perplexity, TrainGenerator
from lib.stages.inspecting import Inspect
from lib.stages.judging import Judge, Trivial
from lib.stages.stage import Stage
from lib.stages.submitted import Submitted
from lib.training.schedule import Schedule

TRIVIAL: tuple[Trivial, ...] = get_args(Trivial)
CLIP = 5.0
# The four systems whose similarity the slides report, and one with a single decoder
COMPARED = ("EHMD+DHSA", "SMD", "HMD-Net", "HMD-Net+LF", "HMD-Net+BERT")


class Run(NamedTuple):
    """The stages of one row of a table."""

    model: TrainGenerator
    perplexity: Perplexity
    outputs: Generate
    metrics: Judge


def corpus(setup: DistractorSetup, name: str) -> Corpus:
    """One of the setup's corpora."""
    setup = setup.of(name)
    sizes = ("row_cap", "article_tokens", "train_questions", "dev_questions", "test_questions")
    settings = {size: getattr(setup, size) for size in sizes}
    if name == RACE_PLUS:
        settings |= {
            "relevance_encoder": setup.frozen_encoder,
            "relevant_share": setup.relevant_share,
        }
    return Corpus(source=Source(name=name, race_c=setup.race_c and name == RACE_PLUS), **settings)


def run(
    setup: DistractorSetup,
    name: str,
    system: str,
    seed: int | None = None,
    variant: Variant | None = None,
) -> Run:
    """A system or an ablation on a corpus, by default with the setup's variant and first seed."""
    setup = setup.of(system, name)
    rows, seed = corpus(setup, name), setup.seeds[0] if seed is None else seed
    if system == T5:
        model = _pretrained(setup, rows, seed)
    else:
        model = _from_scratch(setup, rows, seed, system, variant or setup.variant)
    outputs = Generate(
        model=model,
        corpus=rows,
        beam=setup.beam,
        max_length=setup.max_length,
        mixed_precision=setup.mixed_precision and system == T5,  # the LSTMs gain little from it
    )
    return Run(model, Perplexity(model=model, corpus=rows), outputs, judge(setup, rows, outputs))


def trivial(setup: DistractorSetup, name: str, rule: Trivial) -> Judge:
    """The metrics of a rule that needs no model."""
    return judge(setup.of(name), corpus(setup, name), rule)


def submitted(setup: DistractorSetup, name: str) -> dict[str, Judge]:
    """The metrics of users' own files, by row. They are for the main corpus alone."""
    files = setup.submitted if (name,) == setup.corpora[:1] else {}
    rows = corpus(setup, name)
    return {row: judge(setup.of(name), rows, Submitted(file=file)) for row, file in files.items()}


def seeds(setup: DistractorSetup, name: str, system: str) -> tuple[int, ...]:
    """A system's seeds. Only the `reseeded` ones have several, and only on the main corpus."""
    return setup.seeds if system in setup.reseeded and name == setup.corpora[0] else setup.seeds[:1]


def examples(row: Run) -> Generate:
    """What a row's model writes for the bundled sample's test questions."""
    return row.outputs.model_copy(update={"corpus": Corpus(source=Source(name="sample"))})


def inspection(row: Run) -> Inspect:
    """Where a row's model looks as it reads the bundled sample's test questions."""
    return Inspect(model=row.model, corpus=examples(row).corpus)


def systems(setup: DistractorSetup, name: str) -> list[str]:
    """The main corpus has every system. The others have the authors' six, as in the slides."""
    return [one for one in setup.systems if name == setup.corpora[0] or one in PROPOSED]


def rules(setup: DistractorSetup, name: str) -> tuple[Trivial, ...]:
    """The rules that need no model. The last is the main corpus's alone."""
    return TRIVIAL if name == setup.corpora[0] else TRIVIAL[:-1]


def other_variant(setup: DistractorSetup) -> Variant:
    """The variant that the setup doesn't use."""
    return "released" if setup.variant == "slides" else "slides"


def distractor_data(profile: Profile) -> Iterator[Stage]:
    """The corpora, with their counts after each filter."""
    return (corpus(profile.distractors, name) for name in profile.distractors.corpora)


def distractor_results(profile: Profile) -> Iterator[Stage]:
    """Every system and the trivial rows on each corpus, and HMD-Net's other variant."""
    setup = profile.distractors
    for name in setup.corpora:
        yield from (trivial(setup, name, rule) for rule in rules(setup, name))
        yield from submitted(setup, name).values()
        for system in systems(setup, name):
            yield from stages(setup, name, system)
        if name == setup.corpora[0] and "HMD-Net" in setup.systems:
            yield from stages(setup, name, "HMD-Net", other_variant(setup))


def ablations(profile: Profile) -> Iterator[Stage]:
    """HMD-Net, its ablations and the systems whose variety is compared, on the main corpus."""
    setup = profile.distractors
    for name in setup.corpora[:1]:
        yield from (trivial(setup, name, rule) for rule in rules(setup, name))
        for variant in (None, other_variant(setup)):
            yield from stages(setup, name, "HMD-Net", variant)
        for system in (*setup.ablations, *(one for one in COMPARED if one in setup.systems)):
            yield from stages(setup, name, system)


def stages(
    setup: DistractorSetup, name: str, system: str, variant: Variant | None = None
) -> Iterator[Stage]:
    """For each of a system's seeds: its perplexity, its distractors, and their metrics."""
    for seed in setup.seeds[:1] if variant else seeds(setup, name, system):
        row = run(setup, name, system, seed, variant)
        yield from (row.perplexity, row.outputs, row.metrics)
        if setup.of(system, name).examples:
            yield examples(row)
            if (system, seed, variant) == ("HMD-Net", setup.seeds[0], None):
                yield inspection(row)


def judge(setup: DistractorSetup, rows: Corpus, outputs: Any) -> Judge:
    """The metrics of a generator's distractors, a file's or a rule's."""
    return Judge(
        outputs=outputs,
        corpus=rows,
        meteor=setup.meteor,
        glove=setup.metric_glove,
        encoder=setup.frozen_encoder,
    )


def _from_scratch(
    setup: DistractorSetup, rows: Corpus, seed: int, system: str, variant: Variant
) -> TrainGenerator:
    chosen, annotations = switches(system, variant), None
    if chosen.inputs == "tags":
        annotations = Annotate(corpus=rows, kind="tags", annotator=setup.tagger)
    elif chosen.inputs == "frozen":
        annotations = Annotate(
            corpus=rows,
            kind="frozen",
            annotator=setup.frozen_encoder,
            mixed_precision=setup.mixed_precision,
        )
    generator = HmdSettings(
        switches=chosen,
        width=setup.width,
        vocabulary=setup.vocabulary,
        glove=setup.glove,
        dropout_rate=setup.dropout_rate,
        unigram_start=setup.unigram_start,
        annotator=annotations.annotator if annotations else None,
    )
    schedule = {name: value for name, value in setup if name in Schedule.model_fields}
    return TrainGenerator(
        generator=generator,
        corpus=rows,
        annotations=annotations,
        schedule=Schedule(**schedule, clip=CLIP),
        share_articles=setup.share_articles,
        seed=seed,
    )


def _pretrained(setup: DistractorSetup, rows: Corpus, seed: int) -> TrainGenerator:
    schedule = Schedule(
        lr=setup.pretrained_lr,
        batch=setup.pretrained_batch,
        steps=setup.pretrained_steps,
        warmup=0.05,
        mixed_precision=setup.mixed_precision,
    )
    generator = Pretrained(name=setup.pretrained, dropout=setup.pretrained_dropout)
    return TrainGenerator(
        generator=generator, corpus=rows, schedule=schedule, share_articles=True, seed=seed
    )
