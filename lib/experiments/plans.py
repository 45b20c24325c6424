"""Which stages make Part I's experiments."""

from collections.abc import Iterator
from typing import Any

from lib import data
from lib.models.settings import ReaderSettings
from lib.profiles import Profile
from lib.profiles.readers import ReaderSetup
from lib.stages.reading import Attribute, Measure, Score, TrainReader
from lib.stages.slices import Rule, Slice
from lib.stages.stage import Stage
from lib.training.schedule import Schedule


def settings(setup: ReaderSetup) -> ReaderSettings:
    """The part of a row that describes its reader."""
    return ReaderSettings(**{name: getattr(setup, name) for name in ReaderSettings.model_fields})


def held_out(setup: ReaderSetup) -> list[str]:
    """The splits to score. The last stands for "test": MultiRC's is not public."""
    return list(data.about(setup.dataset).held_out)


def slice_of(setup: ReaderSetup, split: Any, rule: Rule | None = None) -> Slice:
    """A slice of the row's dataset."""
    return Slice(dataset=setup.dataset, split=split, rule=rule or Rule())


def reader(setup: ReaderSetup, system: str, seed: int, alpha: float | None = None) -> TrainReader:
    """The "baseline", the "retrained" reader, a variant by its name, or a control."""
    schedule = Schedule(
        lr=setup.lr,
        batch=setup.batch,
        epochs=setup.epochs * (2 if system == "longer" else 1),
        warmup=setup.warmup,
        mixed_precision=setup.mixed_precision,
    )
    questions = slice_of(setup, "train", setup.train)
    dev = slice_of(setup, "dev", setup.score) if setup.log_dev else None
    baseline = TrainReader(
        reader=settings(setup), questions=questions, schedule=schedule, seed=seed, dev=dev
    )
    if system in ("baseline", "longer"):
        return baseline
    variant = setup.variant(system)
    retraining = {
        "attributions": attributions(variant, "baseline", seed, "train"),
        "alpha": (variant.alpha or 0) if alpha is None else alpha,
        "penalty": variant.penalty,
        "erase": system if system in ("random", "nothing") else "illogical",
    }
    return TrainReader.model_validate(dict(baseline) | retraining)


def scores(
    setup: ReaderSetup, system: str, seed: int, split: str, alpha: float | None = None
) -> Score:
    """A reader's answers on dev or test."""
    model, questions = reader(setup, system, seed, alpha), slice_of(setup, split, setup.score)
    return Score(model=model, questions=questions, tf32=setup.tf32)


def attributions(setup: ReaderSetup, system: str, seed: int, split: str) -> Attribute:
    """A reader's attributions on "train", on "test" (dev for MultiRC), or on the "sample"."""
    if split == "sample":
        questions = Slice(dataset="sample", split="test")
    elif split != "train":
        questions = slice_of(setup, held_out(setup)[-1], setup.attribute)
    elif (system == "baseline" and setup.alpha is not None) or setup.revisit is None:
        questions = slice_of(setup, "train", setup.train)
    else:
        size = min(setup.revisit, setup.train.size or setup.revisit)
        questions = slice_of(setup, "train", setup.train.model_copy(update={"size": size}))
    model = reader(setup, system, seed)
    return Attribute(model=model, questions=questions, method=setup.method, tf32=setup.tf32)


def table_rows(profile: Profile) -> list[ReaderSetup]:
    """The rows of Table 1: those with the linear head, unless the profile has no other."""
    return [setup for setup in profile.readers if setup.head == "linear"] or list(profile.readers)


def retrained_rows(profile: Profile) -> list[ReaderSetup]:
    """Those of them that have more than a baseline."""
    return [setup for setup in table_rows(profile) if setup.alpha is not None]


def judged_rows(profile: Profile) -> list[ReaderSetup]:
    """Those of them that decide the verdicts."""
    return [setup for setup in retrained_rows(profile) if not setup.demonstration]


def attributed_seeds(setup: ReaderSetup, split: str) -> tuple[int, ...]:
    """Held-out questions are attributed for every seed, and the training set for the first."""
    return setup.seeds if split == "test" else setup.seeds[:1]


def measures(setup: ReaderSetup) -> dict[tuple[str, str], Measure]:
    """Each whole split, and each slice of it that the row uses, by split and purpose."""
    rules = {(split, "whole"): Rule() for split in ["train", *held_out(setup)]}
    rules["train", "trained on"] = setup.train
    rules |= {(split, "scored"): setup.score for split in held_out(setup)}
    rules[held_out(setup)[-1], "attributed"] = setup.attribute
    return {
        (split, use): Measure(reader=settings(setup), questions=slice_of(setup, split, rule))
        for (split, use), rule in rules.items()
    }


def benchmarks(profile: Profile) -> Iterator[Stage]:
    """The sizes of the datasets and of their slices."""
    for setup in table_rows(profile):
        yield from measures(setup).values()


def main_table(profile: Profile) -> Iterator[Stage]:
    """Baseline, retrained reader, variants and controls for each seed, and the search for α."""
    for setup in table_rows(profile):
        yield from _scored(setup)
        for alpha in setup.alphas:
            yield scores(setup, "retrained", setup.seeds[0], "dev", alpha)


def duma(profile: Profile) -> Iterator[Stage]:
    """Both heads, with and without retraining, on the same seeds."""
    return (stage for pair in duma_pairs(profile) for setup in pair for stage in _scored(setup))


def study(profile: Profile) -> Iterator[Stage]:
    """Every system of the rows that ask why retraining does what it does."""
    return (stage for setup in study_rows(profile) for stage in _scored(setup))


def study_rows(profile: Profile) -> list[ReaderSetup]:
    """The profile's `study`. Where it has none, the retrained rows of Table 1 stand in."""
    return [setup for setup in profile.study if setup.alpha is not None] or retrained_rows(profile)


def duma_pairs(profile: Profile) -> list[tuple[ReaderSetup, ReaderSetup]]:
    """Each DUMA row, and the linear head on the same encoder, data and seeds."""
    rows, first = (*profile.readers, *profile.study), profile.readers[0]
    linear = {(s.dataset, s.encoder, s.train): s for s in rows if s.head == "linear"}
    pairs = []
    # A profile without DUMA gets it on its first row, with one seed.
    fallback = first.model_copy(update={"head": "duma", "seeds": first.seeds[:1]})
    for row in [s for s in rows if s.head == "duma"] or [fallback]:
        bare = {"seeds": row.seeds, "controls": (), "variants": ()}
        other = linear.get((row.dataset, row.encoder, row.train), row)
        pairs.append(
            (row.model_copy(update=bare), other.model_copy(update=bare | {"head": "linear"}))
        )
    return pairs


def correlation(profile: Profile) -> Iterator[Stage]:
    """The baselines' attributions."""
    return _attributed(table_rows(profile), ["baseline"])


def retraining(profile: Profile) -> Iterator[Stage]:
    """Attributions before and after retraining."""
    return _attributed(retrained_rows(profile), ["baseline", "retrained"])


def case_studies(profile: Profile) -> Iterator[Stage]:
    """The attributions of the profile's DREAM readers, on held-out questions and the sample."""
    for setup in case_rows(profile):
        for system in ("baseline", "retrained"):
            yield attributions(setup, system, setup.seeds[0], "sample")
            yield from (attributions(setup, system, seed, "test") for seed in setup.seeds)


def case_rows(profile: Profile) -> list[ReaderSetup]:
    """The rows of DREAM, which the paper takes its cases from, or else the first row."""
    rows = retrained_rows(profile) or table_rows(profile)
    return [setup for setup in rows if setup.dataset == "dream"] or rows[:1]


def _scored(setup: ReaderSetup) -> Iterator[Stage]:
    for seed in setup.seeds:
        for system in setup.systems:
            yield from (scores(setup, system, seed, split) for split in held_out(setup))


def _attributed(rows: list[ReaderSetup], systems: list[str]) -> Iterator[Stage]:
    for setup in rows:
        for split in ("train", "test"):
            for seed in attributed_seeds(setup, split):
                yield from (attributions(setup, system, seed, split) for system in systems)
