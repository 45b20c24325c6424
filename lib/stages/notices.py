"""What someone is told before stages run: their cost, and any edit to the science code."""

from collections.abc import Iterable

from lib import records
from lib.records import Record
from lib.stages import forecast
from lib.stages.stage import Stage, with_inputs
from lib.stages.store import Mode, Store

LONG = 15 * 60  # seconds, beyond which a forecast names the cheaper ways
REHEARSAL = (
    "The smoke profile is never a result, and a small run is a rehearsal, so neither can be "
    "published."
)


def seconds(store: Store, stages: Iterable[Stage]) -> float:
    """About how long these stages take on the store's device."""
    return sum(forecast.estimate(stage, store.runtime.device).seconds for stage in stages)


def cost(store: Store, stages: list[Stage], mode: Mode, small: bool) -> str:
    """What running these stages would compute, and about how long it would take."""
    todo = store.todo(stages, mode)
    store.announced = [stage.key for stage in todo]
    if not todo:
        return "Nothing is missing."
    sentences = [forecast.describe(todo, store.runtime.device)]
    if mode == "read":
        return f'{sentences[0]} Mode "read" computes nothing.'
    if mode == "fresh":
        sentences.append('Mode "fresh" counts every earlier record as missing.')
    elif again := [one for one in todo if one.trains and store.find(one)]:
        sentences.append(_retraining(store, again, stages, todo))
    if seconds(store, todo) > LONG:
        rehearsal = "set small to true for a quick rehearsal, " * (not small)
        sentences.append(
            f'To pay less, {rehearsal}use mode "read" to see what exists, or run it in parts '
            "with `mcqbook run --time-limit MINUTES`."
        )
    return " ".join(sentences)


def code(store: Store, stages: list[Stage]) -> list[str]:
    """How any edit to the science code bears on these stages' records."""
    existing = [record for record in map(store.find, stages) if record]
    notes = edited(existing)
    if ignored := store.ignored(stages):
        edits = [code for record in ignored for code in record.edits]
        notes.append(
            f"{_records(len(ignored))} from {records.edited_code(edits)}, and "
            f"{'are' if len(ignored) > 1 else 'is'} not used. If that edit changed no number, "
            f"run `mcqbook vouch {edits[0]}`."
        )
    now = records.science_code()
    if records.is_edited() and any(record.info["code"] != now for record in existing):
        notes.append(
            "The science code in lib has been edited since some of these records were made. "
            'Mode "fresh" tries the edit. If it changes no number, run `mcqbook vouch`.'
        )
    return notes


def edited(shown: Iterable[Record]) -> list[str]:
    """What to say if any of these records come from edited code."""
    edits = [record.edits for record in shown if record.edits]
    codes = [code for some in edits for code in some]
    return [f"{_records(len(edits))} from {records.edited_code(codes)}."] if edits else []


def _retraining(store: Store, again: list[Stage], stages: list[Stage], todo: list[Stage]) -> str:
    """What it costs that some models' weights are not on this machine."""
    stale = {stage.key: stage for stage in again}
    for stage in with_inputs(stages):
        if not stage.trains and any(one.key in stale for one in stage.inputs().values()):
            stale[stage.key] = stage
    extra = [stale[key] for key in stale.keys() - {stage.key for stage in todo}]
    text = f"That includes training {len(again)} published model{'s' * (len(again) > 1)} again"
    text += ", since weights are never published."
    if extra:
        text += (
            f" Weights that come out differently here add up to {len(extra)} more "
            f"({forecast.duration(seconds(store, extra))})."
        )
    return text


def _records(count: int) -> str:
    return f"{count} records come" if count > 1 else "1 record comes"
