"""One stage being computed: its inputs, its scratch folder, and its clock."""

import gzip
import io
import json
import math
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from lib import progress
from lib.devices import Runtime, is_main
from lib.errors import UserError
from lib.records import Record
from lib.stages.stage import Stage

CHECKPOINT_SECONDS = 90.0


class OutOfTime(Exception):
    """The time limit came. The work so far is saved."""


class Job:
    """What `Stage.compute` is given. Whatever is in `scratch` outlives a kill."""

    def __init__(
        self,
        scratch: Path,
        runtime: Runtime,
        inputs: dict[str, Record] | None = None,
        deadline: float = math.inf,
    ) -> None:
        self.scratch, self.runtime, self.deadline = scratch, runtime, deadline
        self.inputs = inputs or {}
        self.state = runtime.start()
        self.device = self.state.device
        self.draft = scratch / "record"
        self.local = self.draft / "local"  # for weights and other files that stay unpublished
        if is_main():
            shutil.rmtree(self.draft, ignore_errors=True)
            self.local.mkdir(parents=True)
        self.state.wait_for_everyone()
        try:
            self._earlier = json.loads((scratch / "spent.json").read_bytes())
        except (FileNotFoundError, ValueError):
            self._earlier = [0.0, 0.0]
        self._started = time.monotonic(), time.process_time()
        self._saved = time.monotonic()

    def record(self, stage: Stage) -> Record:
        """The record of one of this stage's inputs."""
        return self.inputs[stage.key]

    def seconds(self) -> tuple[float, float]:
        """Wall-clock and processor time, with that of earlier attempts whose work was kept."""
        return (
            self._earlier[0] + time.monotonic() - self._started[0],
            self._earlier[1] + time.process_time() - self._started[1],
        )

    def out_of_time(self) -> bool:
        """Whether the time limit has come."""
        return time.time() >= self.deadline

    def checkpoint_due(self) -> bool:
        """Whether enough work would be lost in a kill to save it now."""
        return time.monotonic() - self._saved >= CHECKPOINT_SECONDS

    @contextmanager
    def saving(self, name: str) -> Iterator[Path]:
        """A path to write, which becomes `scratch / name` only once it is whole."""
        draft = self.scratch / f"draft-{self.state.process_index}"
        yield draft
        draft.replace(self.scratch / name)
        draft.write_text(json.dumps(self.seconds()))
        draft.replace(self.scratch / "spent.json")
        self._saved = time.monotonic()

    def damaged(self, name: str) -> UserError:
        """The error for a checkpoint that can't be read."""
        return UserError(
            f"The checkpoint {self.scratch / name} is damaged. Delete it and run again: "
            "only this stage's unfinished work is lost."
        )

    def in_chunks(
        self, name: str, items: Sequence[Any], size: int, work: Callable[[Any], pd.DataFrame]
    ) -> pd.DataFrame:
        """`work` on each `size` items, joined. Chunks are saved, and shared between processes."""
        starts = range(0, len(items), size)
        files = {start: f"{name}-{start}.parquet.gz" for start in starts}
        mine = starts[self.state.process_index :: self.state.num_processes]
        todo = [start for start in mine if not (self.scratch / files[start]).exists()]
        with progress.bar(name, len(mine), len(mine) - len(todo)) as bar:
            for start in todo:
                table = work(items[start : start + size])
                with self.saving(files[start]) as path:  # gzip only for its checksum
                    path.write_bytes(gzip.compress(table.to_parquet(index=False), compresslevel=0))
                bar.update()
                if self.out_of_time():
                    break
        self.state.wait_for_everyone()
        if not all((self.scratch / file).exists() for file in files.values()):
            raise OutOfTime
        tables = []
        for file in files.values():
            try:
                content = gzip.decompress((self.scratch / file).read_bytes())
                tables.append(pd.read_parquet(io.BytesIO(content)))
            except (OSError, ValueError, EOFError, zlib.error) as error:
                raise self.damaged(file) from error
        self.state.wait_for_everyone()
        return pd.concat(tables, ignore_index=True)
