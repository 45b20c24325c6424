"""Where work runs: the device, its precision and memory, and the other processes of a launch."""

import logging
import os
import platform
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import PositiveInt

from lib.config import Config
from lib.errors import UserError

BYTES_PER_TOKEN = 14e9 / 16384  # of activations: generous for a base-size encoder
SMALLEST_BUDGET, LARGEST_BUDGET = 512, 16384
PATIENCE = timedelta(days=7)  # the others wait while one process prepares data; NCCL's is 10 min


class Process(NamedTuple):
    """This process's device, and its place in a launch."""

    device: Any
    process_index: int = 0
    num_processes: int = 1
    wait_for_everyone: Callable[[], None] = lambda: None


class Runtime(Config):
    """How to compute. It is recorded but never keyed, since it changes only rounding."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # mps is Apple's GPU
    token_budget: PositiveInt | None = None  # padded tokens in one forward pass
    gradient_checkpointing: bool = False

    def start(self) -> Process:
        """Choose the device, and join the other processes if there are any."""
        import torch

        kind = self._kind()
        if kind == "cuda":  # cuDNN plans its attention anew for each shape of batch
            torch.backends.cuda.enable_cudnn_sdp(False)
        if processes() == 1:  # Accelerate would keep to the first device that it was ever given
            return Process(torch.device(kind))
        from accelerate import PartialState

        state = PartialState(cpu=kind == "cpu", timeout=PATIENCE)
        if state.device.type != kind:
            raise UserError(
                f"These processes were joined on {state.device.type}, and can't change to {kind}. "
                "Launch them again."
            )
        return Process(
            state.device, state.process_index, state.num_processes, state.wait_for_everyone
        )

    def _kind(self) -> str:
        import torch

        apple = processes() == 1 and torch.backends.mps.is_available()
        present = {"cuda": torch.cuda.is_available(), "mps": apple, "cpu": True}
        best = next(kind for kind in present if present[kind])
        kind = os.environ.get("MCQBOOK_DEVICE") if self.device == "auto" else self.device
        if not kind or kind == "auto":
            return best
        if kind not in present:
            raise UserError(f"MCQBOOK_DEVICE is {kind!r}. It can be cpu, cuda or mps.")
        if not present[kind]:
            raise UserError(
                f"This run needs {'a CUDA' if kind == 'cuda' else 'an Apple'} GPU and torch sees "
                f"none. Use the `cpu` profile, or set device={best} to run these settings there."
            )
        return kind

    def budget(self) -> int:
        """On a GPU, a power of two whose activations leave 40% of the memory for the weights.

        Small batches pad least, and a CPU is as fast on them as on large ones.
        """
        import torch

        if self.token_budget or (device := self.start().device).type == "cpu":
            return self.token_budget or 1024
        if device.type == "cuda":
            memory = torch.cuda.get_device_properties(device).total_memory
        else:
            memory = torch.mps.recommended_max_memory()
        budget = LARGEST_BUDGET
        while budget > SMALLEST_BUDGET and budget * BYTES_PER_TOKEN > 0.6 * memory:
            budget //= 2
        return budget

    def place(self, model: Any) -> Any:
        """The model, on the device and with the device's budget."""
        model.budget = self.budget()
        return model.to(self.start().device)

    def agree[T](self, value: T) -> T:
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


def send(values: Any, device: Any) -> Any:
    """An array or a list as a tensor on the device, without waiting for a GPU's queue to empty."""
    import torch

    tensor = torch.as_tensor(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def within_memory[T](work: Callable[[], T], *models: Any) -> T:
    """Do `work`. If the GPU runs out of memory, halve each model's `budget` and start it again."""
    while True:
        try:
            return work()
        except RuntimeError as error:
            full = type(error).__name__ == "OutOfMemoryError" or "out of memory" in str(error)
            if not full or not models:  # Apple's GPU raises a plain RuntimeError
                raise
            if (budget := max(model.budget for model in models) // 2) < SMALLEST_BUDGET:
                raise UserError(
                    "The GPU ran out of memory even on the smallest batches. Set "
                    "gradient_checkpointing=true, lower max_tokens, or close what else uses it."
                ) from error
        # Only here, with the error gone, are the failed attempt's tensors freed.
        for model in models:
            model.budget = min(model.budget, budget)
        logging.getLogger(__name__).warning(
            "The GPU ran out of memory. Going on with token_budget=%d.", budget
        )


def keep_few_kernels() -> None:
    """Shrink oneDNN's two caches of compiled kernels, unless the user has sized them.

    Each length of input has kernels of its own, and the default of 1,024 fragments the heap as they
    are replaced. The sizes are read once, so call this before any model runs.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def low_precision(device: Any, model: Any = None) -> Any:
    """The 16-bit type that this device computes natively, if it has one that suits the model."""
    import torch

    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
    if device.type != "cuda":
        return None
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return None if getattr(model, "overflows_in_float16", False) else torch.float16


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
