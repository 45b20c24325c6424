"""Recomputes a record from scratch, and says how close the result is."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lib import records
from lib.devices import Runtime
from lib.errors import Interrupted, UserError
from lib.records import Record
from lib.stages.corpus import Annotate, Corpus
from lib.stages.erased import Erased
from lib.stages.exam import Exam
from lib.stages.flaws import Flaws
from lib.stages.generating import Generate, Perplexity, TrainGenerator
from lib.stages.inspecting import Inspect
from lib.stages.judging import Judge
from lib.stages.marks import Marks
from lib.stages.reading import Attribute, Measure, Score, TrainReader
from lib.stages.stage import Stage
from lib.stages.store import Store
from lib.stages.validity import Validity

TOLERANCE = 0.01
KINDS: dict[str, type[Stage]] = {
    kind.name: kind
    for kind in (
        *(Measure, TrainReader, Score, Attribute, Marks, Flaws),
        *(Corpus, Annotate, TrainGenerator, Perplexity, Generate, Judge),
        *(Inspect, Erased, Exam, Validity),
    )
}


@dataclass(frozen=True)
class Report:
    """`deviations` has each column and summary number that isn't exactly the same."""

    deviations: dict[str, float]
    tolerance: float
    summaries: dict[str, tuple[Any, Any]]  # recorded and recomputed, where they differ
    hints: list[str]  # what differs between the two runs' machines and code

    @property
    def verdict(self) -> str:
        """Identical, within tolerance, or different."""
        if not self.deviations:
            return "identical"
        close = all(value <= self.tolerance for value in self.deviations.values())
        return "within tolerance" if close else "different"


def candidates(store: Store, chain: bool = False) -> list[tuple[Record, float]]:
    """Each published record with the seconds that verifying it took to make, cheapest first."""
    source, costs = Store(store.published or store.local, None), []
    for folder in source.local.glob("[a-z]*-*/"):
        record = Record.open(folder)
        with suppress(UserError):  # a kind that can't be verified, or data that isn't here
            redone = _parts(_stage(record), source, chain)[0]
            made = [one.info["seconds"] for one in map(source.find, redone) if one]
            costs.append((record, sum(made)))
    return sorted(costs, key=lambda pair: (pair[1], pair[0].folder.name))


def verify(name: str, store: Store, chain: bool = False, tolerance: float = TOLERANCE) -> Report:
    """Recompute the record with this key or folder name, and the model that it was made with.

    A retrained reader is given the recorded attributions, unless `chain` is set.
    """
    record = _locate(name, store)
    stage, source = _stage(record), Store(record.folder.parent, store.published)
    if stage.key != record.info["key"]:
        raise UserError(
            f"{record.folder.name} was made from other data, or by another version of its stage. "
            f"Verify it at its own commit, {record.info['commit']}."
        )
    import torch

    machine, threads = record.info["hardware"], torch.get_num_threads()
    runtime = Runtime(
        device="cpu" if machine["device"] == "cpu" else "auto",
        token_budget=machine["token_budget"],
        gradient_checkpointing=machine["gradient_checkpointing"],
    )
    redone, reused = _parts(stage, source, chain)
    for one in redone:
        one.check()
    with tempfile.TemporaryDirectory(prefix="mcqbook-verify-") as folder:
        scratch = Store(Path(folder), None, runtime)
        for given in reused:
            records.publish(given, scratch.local)
        torch.set_num_threads(machine["threads"])  # which decides the order of sums
        try:
            scratch.run(redone)
        except KeyboardInterrupt:
            raise Interrupted("Interrupted. No record has changed, and nothing is kept.") from None
        finally:
            torch.set_num_threads(threads)
        again = [Record.open(scratch.local / one.folder_name) for one in redone]
        pairs = zip(map(source.find, redone), again, strict=True)
        hints = sorted({hint for old, new in pairs if old for hint in _hints(old, new)})
        return Report(compare(record, again[-1]), tolerance, _changed(record, again[-1]), hints)


def compare(old: Record, new: Record) -> dict[str, float]:
    """Each published column's and summary number's deviation, if it has any."""
    gaps = {f"summary.{k}": _deviation([a], [b]) for k, (a, b) in _changed(old, new).items()}
    tables = [Path(file).stem for file in old.info["files"] if not file.startswith("local/")]
    for name in tables:
        before, after = old.table(name), new.table(name)
        for column in before:
            gaps[f"{name}.{column}"] = _deviation(before[column], after.get(column, []))
    if not tables:
        gaps["files"] = float(old.info["digest"] != new.info["digest"])
    return {name: value for name, value in gaps.items() if value}


def _deviation(before: Any, after: Any) -> float:
    """For real numbers the largest |a − b| / (1 + |a|), and else the share of rows that differ."""
    rows = [[np.atleast_1d(value) for value in column] for column in (before, after)]
    if [row.shape for row in rows[0]] != [row.shape for row in rows[1]]:
        return np.inf
    a, b = map(np.concatenate, rows)
    if a.dtype.kind == b.dtype.kind == "f":
        gaps = np.where((a == b) | np.isnan(a) & np.isnan(b), 0, abs(a - b) / (1 + abs(a)))
        return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))
    return float(np.mean([(x != y).any() for x, y in zip(*rows, strict=True)]))


def _changed(old: Record, new: Record) -> dict[str, tuple[Any, Any]]:
    """The summary's numbers that differ."""
    return {
        name: (float(value), np.float64(new.summary.get(name)))
        for name, value in old.summary.items()
        if isinstance(value, int | float) and value != new.summary.get(name)
    }


def _hints(old: Record, new: Record) -> Iterator[str]:
    was, now = (
        {"precision": one.summary.get("precision"), "science code": one.info["code"]}
        | one.info["hardware"]
        | one.info["packages"]
        for one in (old, new)
    )
    return (
        f"{name} was {was[name]}, and is {now.get(name)}"
        for name in was
        if was[name] != now.get(name)
    )


def _locate(name: str, store: Store) -> Record:
    wanted = Path(name).name
    for root in (store.published, store.local, store.local / records.EDITED):
        for folder in root.glob("[a-z]*-*/") if root else []:
            if wanted in (folder.name, folder.name.rsplit("-", 1)[1]):
                return Record.open(folder, published=root == store.published)
    raise UserError(f"There is no record {name!r}. `mcqbook verify` lists the published ones.")


def _stage(record: Record) -> Stage:
    if record.info["stage"] not in KINDS:
        raise UserError(f"{record.folder.name} can't be verified. Choose among {', '.join(KINDS)}.")
    paths = record.folder / records.PATHS
    try:
        config = json.loads(paths.read_bytes()) if paths.exists() else record.info["config"]
        return KINDS[record.info["stage"]].model_validate(config)
    except ValueError as error:
        raise UserError(
            f"{record.folder.name} has settings that this version can't read. Verify it at its "
            f"own commit, {record.info['commit']}."
        ) from error


def _parts(stage: Stage, source: Store, chain: bool) -> tuple[list[Stage], list[Record]]:
    """The stages to compute again, inputs first, and the records to take as they are."""
    redone: dict[str, Stage] = {}
    reused = []

    def visit(one: Stage) -> None:
        for name, needed in one.inputs().items():
            kept = one.trains and not chain and name not in one.needs_local
            if kept and (record := source.find(needed)) and one.accepts(record):
                reused.append(record)
            else:
                visit(needed)
        redone.setdefault(one.key, one)

    visit(stage)
    return list(redone.values()), [one for one in reused if one.info["key"] not in redone]
