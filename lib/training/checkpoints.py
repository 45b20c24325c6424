"""All that a run of training needs to go on after a kill, and its file."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn


class Checkpoints(Protocol):
    """Whoever decides where and when a run is saved."""

    def restore(self, load: Callable[[Path], None]) -> None:
        """Call `load` on the last file that was saved, if any."""

    def offer(self, save: Callable[[Path], None], last: bool) -> None:
        """Called after each step. It may call `save`, and may stop the run by raising."""


@dataclass
class State:
    """A run so far. `log` has a row for each step, and `best` the weights that validated best."""

    weights: dict[str, nn.Parameter]
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    log: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write one safetensors file, with a checksum."""
        parts = {"weights": self.weights, "best": self.best, **self.optimiser.state_dict()["state"]}
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().contiguous()
            for part, named in parts.items()
            for name, tensor in named.items()
        }
        notes = json.dumps({"log": self.log, "scaler": self.scaler.state_dict()})
        save_file(tensors, path, {"notes": notes, "checksum": _checksum(tensors, notes)})

    def load(self, path: Path) -> None:
        """Take up a saved run. A damaged file is a ValueError."""
        try:
            with safe_open(path, "pt") as file:
                saved = file.metadata() or {}
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ValueError(error) from error
        if saved.get("checksum") != _checksum(tensors, saved.get("notes", "")):
            raise ValueError("the checksum is wrong")
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        for key, tensor in tensors.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        for name, tensor in parts["weights"].items():
            self.weights[name].data.copy_(tensor)
        moments = {int(part): named for part, named in parts.items() if part.isdigit()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        notes = json.loads(saved["notes"])
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        self.log, self.best = notes["log"], parts["best"]


def _checksum(tensors: dict[str, Tensor], notes: str) -> str:
    total = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return str(total)
