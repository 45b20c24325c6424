"""Finds the records of stages, and computes the ones that are missing."""

import errno
import json
import math
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from lib import records
from lib.config import digest
from lib.devices import Runtime, hardware, is_main
from lib.errors import Interrupted, UserError
from lib.progress import say
from lib.records import Record
from lib.stages import forecast, publishing
from lib.stages.job import Job, OutOfTime
from lib.stages.stage import Stage

Mode = Literal["compute", "fresh", "read"]


@dataclass
class Store:
    """Local records, which win, over published ones.

    Records of edited science code are used only while the code is edited, and never take the place
    of one that the paper's method made. So undoing an edit brings back all that was there before.
    """

    local: Path = field(default_factory=records.local_folder)
    published: Path | None = field(default_factory=records.published_folder)
    runtime: Runtime = field(default_factory=Runtime)
    since: float = 0.0  # records made before this time are ignored
    _redone: dict[str, float] = field(default_factory=dict)  # the same, for single keys
    announced: list[str] = field(default_factory=list)  # the keys of the last forecast shown

    def find(self, stage: Stage) -> Record | None:
        """The stage's record, unless it was made from other weights than its inputs now have."""
        for record in self._candidates(stage):
            if record.edits and not records.is_edited():
                continue
            inputs = [] if stage.trains else stage.inputs().values()
            if all(self._current(one, record.info["inputs"].get(one.key)) for one in inputs):
                return record
        return None

    def ignored(self, stages: Iterable[Stage]) -> list[Record]:
        """The records of these stages that are not used, because edited science code made them."""
        if records.is_edited():
            return []
        return [record for stage in stages for record in self._candidates(stage) if record.edits]

    def missing(self, stages: Iterable[Stage]) -> list[Stage]:
        """What must be computed to have `stages`, inputs first."""
        todo: dict[str, Stage] = {}

        def visit(stage: Stage) -> None:
            if stage.key not in todo:
                for needed in self._waits_for(stage):
                    visit(needed)
                todo[stage.key] = stage

        for stage in stages:
            if self.find(stage) is None:
                visit(stage)
        return list(todo.values())

    def todo(self, stages: list[Stage], mode: Mode) -> list[Stage]:
        """What `run` would compute. Under `fresh` that is all but its own finished work."""
        if mode != "fresh" or self.since:
            return self.missing(stages)
        return replace(self, since=_begun(self._marker(stages)) or time.time()).missing(stages)

    def run(
        self, stages: Iterable[Stage], mode: Mode = "compute", minutes: float | None = None
    ) -> list[Stage]:
        """Compute what `mode` asks for, sharing it with other workers. Returns what remains."""
        stages = list(stages)
        if mode == "read":
            return self.missing(stages)
        deadline = math.inf if minutes is None else time.time() + 60 * minutes
        with _explained(self.local):
            (self.local / ".work").mkdir(parents=True, exist_ok=True)
            if mode == "fresh":
                self._begin_fresh(stages)
            todo = self.missing(stages)
            planned = {stage.key for stage in todo}
            try:
                if todo:
                    records.check_science(imported_too=True)
                    if [stage.key for stage in todo] != self.announced:
                        say(forecast.describe(todo, self.runtime.device))
                    self.runtime.start()
                for stage in todo:
                    stage.check()
                while self._next(stages, deadline, planned):
                    pass
            except OutOfTime:
                return self.missing(stages)
            except KeyboardInterrupt:
                left = {stage.key for stage in self.missing(stages)}
                raise Interrupted(
                    f"Interrupted with {len(planned - left)} of {len(planned | left)} stages done. "
                    "They are kept, and so is the last checkpoint of the one in hand. To go on "
                    "from there, run the same cell or command again."
                ) from None
            finally:
                self.announced = []
            if mode == "fresh":
                self._marker(stages).unlink(missing_ok=True)
        return []

    def redo(self, stage: Stage) -> Record:
        """Compute one stage although it has a record, and only those inputs that are missing."""
        self._redone[stage.key] = time.time()
        self.run([stage])
        return next(self._candidates(stage))

    def _candidates(self, stage: Stage) -> Iterator[Record]:
        """The stage's local records, newest first, then its published one, if recent enough."""
        since = self._redone.get(stage.key, self.since)
        for root in filter(None, (self.local, self.published)):
            opened = []
            for folder in (root / stage.folder_name, root / records.EDITED / stage.folder_name):
                try:
                    if folder.is_dir():
                        opened.append(Record.open(folder, published=root != self.local))
                except UserError:
                    if not since:  # `fresh` also replaces a record that can't be read
                        raise
            for record in sorted(opened, key=lambda one: -one.info["created"]):
                if record.info["created"] >= since:
                    yield self._traced(stage, record)

    def _traced(self, stage: Stage, record: Record) -> Record:
        """An older record doesn't name its inputs' code, so look at the inputs themselves."""
        if "input_code" in record.info or record.folder.parent == records.published_folder():
            return record
        edits: set[str] = set()
        for needed in stage.inputs().values():
            used = record.info["inputs"].get(needed.key)
            same = [one.edits for one in self._candidates(needed) if one.info["digest"] == used]
            edits.update(*sorted(same, key=len)[:1])
        return (
            replace(record, info=record.info | {"input_code": sorted(edits)}) if edits else record
        )

    def _current(self, needed: Stage, used: str | None) -> bool:
        """Whether an input still has the digest that was used, or has left no record to differ."""
        if record := self.find(needed):
            return record.info["digest"] == used
        return not any(self._candidates(needed))

    def _place(self, stage: Stage) -> Path:
        """Where a new record goes. It replaces no record of the paper's method with one of edited
        code, nor the other way round."""
        usual, aside = (
            self.local / stage.folder_name,
            self.local / records.EDITED / stage.folder_name,
        )
        with suppress(UserError):
            edited = bool(self._traced(stage, Record.open(usual)).edits)
            if records.is_edited() and not edited:
                return aside
            if edited and not records.is_edited():
                records.move(usual, aside)
        return usual

    def _waits_for(self, stage: Stage) -> list[Stage]:
        """The inputs that are missing, or whose records lack weights or columns that it needs."""
        return [
            needed
            for name, needed in stage.inputs().items()
            if (record := self.find(needed)) is None
            or (name in stage.needs_local and not record.has_local)
            or not stage.accepts(record)
        ]

    def _marker(self, stages: list[Stage]) -> Path:
        """The file that holds the time at which an unfinished fresh run began."""
        name = digest([records.science_code(), [stage.key for stage in stages]])
        return self.local / ".work" / f"fresh-{name}"

    def _begin_fresh(self, stages: list[Stage]) -> None:
        """Ignore all that is older than this store's first fresh run, which may be an interrupted
        run of the same stages and code, or another worker's."""
        marker = self._marker(stages)
        if is_main():
            with FileLock(self.local / ".work" / "fresh.lock"):
                if not self.since and (begun := _begun(marker)):
                    self.since = begun
                    say(f"Going on with the fresh run of {time.ctime(self.since)}.")
                else:
                    self.since = self.since or time.time()
                    marker.write_text(str(self.since))
        self.since = self.runtime.agree(self.since)

    def _next(self, stages: list[Stage], deadline: float, planned: set[str]) -> bool:
        """Compute one stage, or wait for another worker's. False when none is missing.

        `planned` grows if new weights put other records out of date.
        """
        with self._claim(stages if is_main() else []) as (claimed, more):
            stage, more, late = self.runtime.agree((claimed, more, time.time() >= deadline))
            if more and late:
                raise OutOfTime
            if stage:
                left = {one.key for one in self.missing(stages)}
                planned |= left
                number = len(planned - left) + 1
                say(f"Running stage {number} of {len(planned)}: {stage.describe()}")
                self._compute(stage, deadline)
            elif more:
                time.sleep(1)
        return more

    @contextmanager
    def _claim(self, stages: list[Stage]) -> Iterator[tuple[Stage | None, bool]]:
        """The first stage that can start and that no one holds, locked; and whether any remain."""
        todo = self.missing(stages)
        for stage in todo:
            if self._waits_for(stage):
                continue
            try:
                lock = FileLock(self.local / ".work" / f"{stage.key}.lock").acquire(timeout=0)
            except Timeout:
                continue
            with lock:
                if stage.key in {still.key for still in self.missing(stages)}:
                    yield stage, True
                    return
        yield None, bool(todo)

    def _compute(self, stage: Stage, deadline: float) -> None:
        records.check_science(imported_too=False)
        records.provenance()  # the commit as of now, in case it moves meanwhile
        inputs = {one.key: record for one in stage.inputs().values() if (record := self.find(one))}
        used = {key: record.info["digest"] for key, record in inputs.items()}
        # Unfinished work is only taken up by the code, inputs and fresh run that began it.
        attempt = digest([used, records.science_code(), self.since])
        job = Job(self.local / ".work" / stage.key / attempt, self.runtime, inputs, deadline)
        output = stage.compute(job)
        job.state.wait_for_everyone()
        if is_main():
            seconds, processor = job.seconds()
            codes = [[r.info["code"], *r.info.get("input_code", [])] for r in inputs.values()]
            if publishing.own(stage):
                (job.draft / records.PATHS).write_text(json.dumps(stage.settings()))
            info = {
                "stage": stage.name,
                "version": stage.version,
                "key": stage.key,
                **publishing.description(stage),
                "inputs": used,
                "input_code": sorted(set().union(*codes)),
                "summary": output.summary,
                "created": time.time(),
                "seconds": round(seconds, 2),
                "processor_seconds": round(processor, 2),
                "tokens": int(output.summary.get("tokens", 0)),
                "hardware": hardware(self.runtime),
            }
            records.write(job.draft, self._place(stage), output.tables, info)
            shutil.rmtree(job.scratch.parent)


def _begun(marker: Path) -> float:
    return float(marker.read_text() or 0) if marker.exists() else 0.0


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Turn a lack of disk, permission or GPU memory into its remedy."""
    try:
        yield
    except Exception as error:
        kept = "Finished records are unharmed, and the same command goes on from here."
        if type(error).__name__ == "OutOfMemoryError":
            raise UserError(
                "The GPU ran out of memory. Lower token_budget (for example, to 4096), or set "
                f"gradient_checkpointing=true. {kept}"
            ) from error
        # safetensors and pyarrow report a full disk in errors of their own
        if getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT) or "No space" in str(error):
            raise UserError(
                f"The disk that holds {folder} is full. Free some space, or point MCQBOOK_RUNS "
                f"at another disk. {kept}"
            ) from error
        if getattr(error, "errno", 0) in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise UserError(f"{error}. Point MCQBOOK_RUNS at a folder you can write.") from error
        raise
