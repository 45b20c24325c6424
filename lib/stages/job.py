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
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib import progress
from lib.devices import Runtime, is_main, within_memory
from lib.errors import UserError
from lib.records import Record

CHECKPOINT = "checkpoint.safetensors"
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
        self.device, self.budget = self.state.device, runtime.budget()
        self._placed: list[Any] = []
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

    def record(self, stage: Any) -> Record:
        """The record of one of this stage's inputs."""
        return self.inputs[stage.key]

    def place(self, model: Any) -> Any:
        """The model on the device, with a budget that `in_chunks` halves if memory runs out."""
        model.budget = self.budget
        self._placed.append(model)
        return model.to(self.device) if hasattr(model, "to") else model

    def seconds(self) -> tuple[float, float]:
        """Wall-clock and processor time, with that of earlier attempts whose work was kept."""
        return (
            self._earlier[0] + time.monotonic() - self._started[0],
            self._earlier[1] + time.process_time() - self._started[1],
        )

    def out_of_time(self) -> bool:
        """Whether the time limit has come."""
        return time.time() >= self.deadline

    def restore(self, load: Callable[[Path], None]) -> None:
        """Load the training checkpoint, if there is one."""
        try:
            if (self.scratch / CHECKPOINT).exists():
                load(self.scratch / CHECKPOINT)
        except ValueError as error:
            raise self.damaged(CHECKPOINT) from error

    def offer(self, save: Callable[[Path], None], last: bool) -> None:
        """After a training step: save if a kill would lose much, and stop at the time limit."""
        stop = self.runtime.agree(self.out_of_time()) and not last
        if is_main() and (stop or time.monotonic() - self._saved >= CHECKPOINT_SECONDS):
            with self.saving(CHECKPOINT) as path:
                save(path)
        if stop:
            raise OutOfTime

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
        """The tables of `chunks`, joined."""
        return pd.concat(self.chunks(name, items, size, work), ignore_index=True)

    def chunks(
        self, name: str, items: Sequence[Any], size: int, work: Callable[[Any], pd.DataFrame]
    ) -> Iterator[pd.DataFrame]:
        """`work` on each `size` items. Chunks are saved, and shared between the processes, each
        of which must read them all."""
        starts = range(0, len(items), size)
        files = {start: f"{name}-{start}.parquet.gz" for start in starts}
        mine = starts[self.state.process_index :: self.state.num_processes]
        todo = [start for start in mine if not (self.scratch / files[start]).exists()]
        with progress.bar(name, len(mine), len(mine) - len(todo)) as bar:
            for start in todo:
                chunk = partial(work, items[start : start + size])
                table = _finite(within_memory(chunk, self, *self._placed))
                with self.saving(files[start]) as path:  # gzip only for its checksum
                    path.write_bytes(gzip.compress(table.to_parquet(index=False), compresslevel=0))
                bar.update()
                if self.out_of_time():
                    break
        self.state.wait_for_everyone()
        if not all((self.scratch / file).exists() for file in files.values()):
            raise OutOfTime
        for file in files.values():
            try:
                content = gzip.decompress((self.scratch / file).read_bytes())
                table = pd.read_parquet(io.BytesIO(content))
            except (OSError, ValueError, EOFError, zlib.error) as error:
                raise self.damaged(file) from error
            yield table
        self.state.wait_for_everyone()


def _finite(table: pd.DataFrame) -> pd.DataFrame:
    for name, column in table.items():
        arrays = [column.to_numpy(), *(cell for cell in column if isinstance(cell, np.ndarray))]
        if any(array.dtype.kind == "f" and not np.isfinite(array).all() for array in arrays):
            raise UserError(
                f"The model gave NaN or infinity in {name!r}, so nothing was stored. Train it "
                "again with a lower lr, or with mixed_precision=false."
            )
    return table
