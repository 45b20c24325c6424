"""Which stages make Part I's experiments."""

from collections.abc import Iterator
from typing import Any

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
    return ["dev"] if setup.dataset == "multirc" else ["dev", "test"]


def slice_of(setup: ReaderSetup, split: Any, rule: Rule | None = None) -> Slice:
    """A slice of the row's dataset."""
    return Slice(dataset=setup.dataset, split=split, rule=rule or Rule())


def reader(setup: ReaderSetup, system: str, seed: int, alpha: float | None = None) -> TrainReader:
    """The "baseline", the "retrained" reader, or a control: "random", "nothing" or "longer"."""
    schedule = Schedule(
        lr=setup.lr,
        batch=setup.batch,
        epochs=setup.epochs * (2 if system == "longer" else 1),
        warmup=setup.warmup,
        mixed_precision=setup.mixed_precision,
    )
    questions = slice_of(setup, "train", setup.train)
    baseline = TrainReader(
        reader=settings(setup), questions=questions, schedule=schedule, seed=seed
    )
    if system in ("baseline", "longer"):
        return baseline
    penalty = {
        "attributions": Attribute(model=baseline, questions=questions),
        "alpha": setup.alpha if alpha is None else alpha,
        "erase": "illogical" if system == "retrained" else system,
    }
    return TrainReader.model_validate(dict(baseline) | penalty)


def scores(
    setup: ReaderSetup, system: str, seed: int, split: str, alpha: float | None = None
) -> Score:
    """A reader's answers on dev or test."""
    return Score(
        model=reader(setup, system, seed, alpha), questions=slice_of(setup, split, setup.score)
    )


def attributions(setup: ReaderSetup, system: str, seed: int, split: str) -> Attribute:
    """A reader's attributions on "train", on "test" (dev for MultiRC), or on the "sample"."""
    if split == "sample":
        questions = Slice(dataset="sample", split="test")
    elif split != "train":
        questions = slice_of(setup, held_out(setup)[-1], setup.attribute)
    elif system == "baseline" or setup.revisit is None:
        questions = slice_of(setup, "train", setup.train)
    else:
        size = min(setup.revisit, setup.train.size or setup.revisit)
        questions = slice_of(setup, "train", setup.train.model_copy(update={"size": size}))
    return Attribute(model=reader(setup, system, seed), questions=questions)


def table_rows(profile: Profile) -> list[ReaderSetup]:
    """The rows of Table 1: those with the linear head, unless the profile has no other."""
    return [setup for setup in profile.readers if setup.head == "linear"] or list(profile.readers)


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
    """Baseline, retrained reader and controls for each seed, and the search for α."""
    for setup in table_rows(profile):
        yield from _scored(setup, setup.seeds)
        for alpha in setup.alphas:
            yield scores(setup, "retrained", setup.seeds[0], "dev", alpha)


def duma(profile: Profile) -> Iterator[Stage]:
    """Both heads, with and without retraining, on the same seeds."""
    for with_duma, linear in duma_pairs(profile):
        for setup in (with_duma, linear):
            yield from _scored(setup.model_copy(update={"controls": ()}), with_duma.seeds)


def duma_pairs(profile: Profile) -> list[tuple[ReaderSetup, ReaderSetup]]:
    """Each DUMA row, and the row that has the linear head on the same encoder and data."""
    rows = [s for s in profile.readers if s.head == "duma"]
    first = profile.readers[0]  # a profile without DUMA gets it on its first row, with one seed
    rows = rows or [first.model_copy(update={"head": "duma", "seeds": first.seeds[:1]})]
    linear = {(s.dataset, s.encoder): s for s in profile.readers if s.head == "linear"}
    return [
        (s, linear.get((s.dataset, s.encoder), s.model_copy(update={"head": "linear"})))
        for s in rows
    ]


def correlation(profile: Profile) -> Iterator[Stage]:
    """The baselines' attributions."""
    return _attributed(profile, ["baseline"])


def retraining(profile: Profile) -> Iterator[Stage]:
    """Attributions before and after retraining."""
    return _attributed(profile, ["baseline", "retrained"])


def case_studies(profile: Profile) -> Iterator[Stage]:
    """The attributions of the profile's DREAM readers, on held-out questions and the sample."""
    for setup in case_rows(profile):
        for system in ("baseline", "retrained"):
            yield attributions(setup, system, setup.seeds[0], "sample")
            yield from (attributions(setup, system, seed, "test") for seed in setup.seeds)


def case_rows(profile: Profile) -> list[ReaderSetup]:
    """The DREAM rows, or else the first row."""
    return [setup for setup in table_rows(profile) if setup.dataset == "dream"] or table_rows(
        profile
    )[:1]


def _scored(setup: ReaderSetup, seeds: tuple[int, ...]) -> Iterator[Stage]:
    for seed in seeds:
        for system in ("baseline", "retrained", *setup.controls):
            yield from (scores(setup, system, seed, split) for split in held_out(setup))


def _attributed(profile: Profile, systems: list[str]) -> Iterator[Stage]:
    for setup in table_rows(profile):
        for split in ("train", "test"):
            for seed in attributed_seeds(setup, split):
                yield from (attributions(setup, system, seed, split) for system in systems)
