"""Where a stage runs: the device, its precision, and the other processes of a launch."""

import os
import platform
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import PositiveInt

from lib.config import Config
from lib.errors import UserError

T = TypeVar("T")


class Runtime(Config):
    """How to compute. It is recorded but never keyed, since it decides no result."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    token_budget: PositiveInt | None = None  # padded tokens in one forward pass
    gradient_checkpointing: bool = False

    def start(self) -> Any:
        """Accelerate's state: `device`, `process_index`, `num_processes`."""
        import torch
        from accelerate import PartialState

        if self.device == "cuda" and not torch.cuda.is_available():
            raise UserError(
                "This profile needs a CUDA GPU and torch sees none. Use the `cpu` profile, or "
                "set device=cpu if you mean to run these settings on a CPU."
            )
        return PartialState(cpu=self.device == "cpu" or not torch.cuda.is_available())

    def budget(self) -> int:
        """Small batches pad least, and a CPU is as fast on them as on large ones."""
        return self.token_budget or (16384 if self.start().device.type == "cuda" else 1024)

    def agree(self, value: T) -> T:
        """The main process's value, in every process of a launch."""
        if processes() == 1:
            return value
        from accelerate.utils import broadcast_object_list

        self.start()
        return broadcast_object_list([value])[0]


def processes() -> int:
    """How many processes `torchrun` or `accelerate launch` started."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main() -> bool:
    """Whether this is the process that takes locks, writes and reports."""
    return int(os.environ.get("RANK", 0)) == 0


def low_precision(device: Any) -> Any:
    """The 16-bit type that this device computes natively, if it has one."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def hardware(runtime: Runtime) -> dict[str, Any]:
    """The machine, for a record."""
    import torch

    device, info = runtime.start().device, Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    cpu = names[0] if names else platform.processor() or platform.machine()
    return {
        "device": device.type,
        "name": torch.cuda.get_device_name(device) if device.type == "cuda" else cpu,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "processes": processes(),
        "token_budget": runtime.budget(),
        "gradient_checkpointing": runtime.gradient_checkpointing,
    }
