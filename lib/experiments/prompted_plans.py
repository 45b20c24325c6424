"""Which stages compare attributions with people's marks, and which study the prompted readers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lib.experiments import plans
from lib.profiles import Profile
from lib.stages.flaws import Flaws
from lib.stages.marks import Marks
from lib.stages.reading import Attribute, Prompted, Score, TrainReader
from lib.stages.slices import Rule, Slice
from lib.stages.stage import Stage

TRAINED_ON = {  # whose trained readers can answer each marked set
    "onestop": "race",
    "race-evidence": "race",
    "multirc-evidence": "multirc",
    "sample-evidence": "sample",
}


class Named(NamedTuple):
    """A reader, as the tables name it."""

    encoder: str
    system: str
    model: TrainReader | Prompted


def sliced(dataset: str, size: int | None = None) -> Slice:
    """About so many of a dataset's test samples. Every reader gets the same ones."""
    return Slice(dataset=dataset, split="test", rule=Rule(size=size))


def prompted(profile: Profile) -> list[Named]:
    """The readers that need no training."""
    models = [Prompted(model=name) for name in profile.prompted.models]
    return [Named(model.title(), "prompted", model) for model in models]


def readers(profile: Profile, dataset: str) -> list[Named]:
    """The first seed's readers of such questions, before and after retraining; then `prompted`."""
    rows = [row for row in plans.retrained_rows(profile) if row.dataset == TRAINED_ON[dataset]]
    trained = [
        Named(row.encoder.split("/")[-1], system, plans.reader(row, system, row.seeds[0]))
        for row in rows
        for system in ("baseline", "retrained")
    ]
    return trained + prompted(profile)


def attributions(profile: Profile, reader: Named, dataset: str, method: Any) -> Attribute:
    """A reader's attributions on a marked set. A cap doesn't cut what `read` needs anyway."""
    setup, size = profile.prompted, profile.prompted.marked[dataset]
    needed = method == "erasure" and setup.read.get(dataset, 0) == size
    if not needed and (cap := setup.caps.get(getattr(reader.model, "model", ""))):
        size = min(size or cap, cap)
    return Attribute(model=reader.model, questions=sliced(dataset, size), method=method)


def evidence(profile: Profile) -> Iterator[Stage]:
    """Each marked set's marks, and each reader's attributions on it by each method."""
    for dataset, size in profile.prompted.marked.items():
        yield Marks(questions=sliced(dataset, size))
        for reader in readers(profile, dataset):
            for method in profile.prompted.methods:
                yield attributions(profile, reader, dataset, method)


def reversed_scores(model: TrainReader | Prompted, questions: Slice) -> Score:
    """A prompted reader's answers when the options are listed last to first."""
    return Score(model=model.model_copy(update={"reverse": True}), questions=questions)


def flaws(profile: Profile) -> list[Flaws]:
    """The first model's doubts about sound and flawed questions, if the profile asks for them."""
    dataset, first = profile.prompted.flawed, profile.prompted.models[:1]
    if not dataset:
        return []
    questions = sliced(dataset, profile.prompted.marked.get(dataset))
    return [Flaws(model=Prompted(model=name), questions=questions) for name in first]


def strong_readers(profile: Profile) -> Iterator[Stage]:
    """Each prompted reader's attributions, and its answers under a second order of the options."""
    for reader in prompted(profile):
        yield Attribute(model=reader.model, questions=sliced("sample"))
        for dataset, size in profile.prompted.read.items():
            yield Attribute(model=reader.model, questions=sliced(dataset, size))
            yield reversed_scores(reader.model, sliced(dataset, size))
    yield from flaws(profile)
