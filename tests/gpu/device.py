"""The GPU that the tests in this folder use: a real CUDA one if torch sees one, else simulated."""

import re
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest

CONSTRAINTS = Path(__file__).parents[2] / "constraints.txt"


@cache
def start():
    """Returns "real", "simulated", or the reason why this process can have neither."""
    import torch

    if torch.cuda.is_available():
        return "real"
    pinned = re.search(r"^torch==(.+)$", CONSTRAINTS.read_text(encoding="utf-8"), re.MULTILINE)[1]
    if (installed := metadata.version("torch").split("+")[0]) != pinned:
        return f"There is no GPU, and the simulated one needs torch {pinned}, not {installed}."
    from tests.gpu import simulated

    simulated.install()
    return "simulated"


class Gpu:
    """What the `gpu` fixture gives. `dtype` is the 16-bit type that the card has natively."""

    def __init__(self, precision, patch):
        import torch

        if start() not in ("real", "simulated"):
            pytest.skip(start())
        self.real, self.patch, self.device = start() == "real", patch, torch.device("cuda", 0)
        self.dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}[precision]
        if precision == "fp16":  # like a T4, which only emulates bf16
            patch.setattr(
                torch.cuda,
                "is_bf16_supported",
                lambda including_emulation=True: including_emulation,
            )
            patch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
        elif not torch.cuda.is_bf16_supported(including_emulation=False):
            pytest.skip("This GPU has no bf16.")

    def report_memory(self, gigabytes):
        """Make the card say that it has this much memory, in place of 16 GiB."""
        self.patch.setattr(self._simulated().card, "total_memory", int(gigabytes * 2**30))

    @contextmanager
    def counting(self, room=None):
        """Gives the block's `simulated.Counts`. The card runs out of memory when the tensors made
        in the block take more than `room` bytes at once; `math.inf` only measures their `peak`."""
        simulated = self._simulated()
        simulated.meters.append(simulated.Counts(room))
        try:
            yield simulated.meters[-1]
        finally:
            simulated.meters.pop()

    @contextmanager
    def working(self):
        """Fail unless the block computes on the GPU and, if it is simulated, only there."""
        import torch

        if self.real:
            before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
            yield
            assert torch.cuda.memory_stats()["allocation.all.allocated"] > before, (
                "The GPU was idle."
            )
            return
        with self.counting() as counts:
            yield
        assert counts.types, "The GPU was idle."
        assert not counts.host_products, f"A model ran on the CPU: {counts.host_places}"

    def _simulated(self):
        if self.real:
            pytest.skip("Only the simulated GPU counts its work and changes its size.")
        from tests.gpu import simulated

        return simulated
