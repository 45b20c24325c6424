"""The one training loop. A step's batch and random state follow from (seed, step) alone."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from accelerate.utils import gather_object, reduce
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lib import progress
from lib.devices import is_main, low_precision
from lib.errors import UserError
from lib.stages.job import Job, OutOfTime
from lib.training.schedule import Schedule, epoch_order

CHECKPOINT = "checkpoint.safetensors"


class Objective(Protocol):
    """What a model is trained on. Examples are known by their indexes."""

    @property
    def groups(self) -> Sequence[Sequence[int]]:
        """All examples, in groups that stay together when shuffled."""

    def split(self, examples: list[int]) -> list[list[int]]:
        """A step's examples as micro-batches."""

    def loss(self, examples: list[int]) -> tuple[Tensor, dict[str, float]]:
        """The loss summed over a micro-batch, and counts to add up for the log, such as tokens."""


def train(
    model: nn.Module,
    objective: Objective,
    schedule: Schedule,
    seed: int,
    job: Job,
    validate: Callable[[], float] | None = None,
) -> pd.DataFrame:
    """Train `model` in place, from the job's checkpoint if it has one. Returns a row per step.

    With `schedule.validate_every`, the model ends with the weights that `validate` put lowest.
    """
    _prepare(model, job)
    weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
    optimiser = _optimiser(list(weights.values()), schedule)
    dtype = precision(schedule, job)
    scaler = torch.amp.GradScaler(job.device.type, enabled=dtype == torch.float16)
    count = sum(map(len, objective.groups))
    length, per_epoch = schedule.length(count), math.ceil(count / schedule.batch)
    order = lru_cache(1)(lambda epoch: epoch_order(objective.groups, seed, epoch))
    log, best = _resume(job, weights, optimiser, scaler)

    with progress.bar("train", length, len(log)) as bar:
        for step in range(len(log), length):
            epoch, position = divmod(step, per_epoch)
            batch = order(epoch)[position * schedule.batch :][: schedule.batch]
            state = np.random.SeedSequence([seed, step, job.state.process_index])
            torch.manual_seed(int(state.generate_state(1)[0]))
            row = accumulate(model.train(), objective, batch, job, dtype, scaler)
            scaler.unscale_(optimiser)
            norm = nn.utils.clip_grad_norm_(weights.values(), schedule.clip, foreach=True)
            # In float16 a gradient may overflow: the scaler then skips the step.
            if not (math.isfinite(row["loss"]) and (scaler.is_enabled() or norm.isfinite())):
                raise UserError(
                    f"The loss is {row['loss']:.3g} and its gradient {norm:.3g} at step {step + 1} "
                    f"of {length}. Lower lr (now {schedule.lr:g}), or set mixed_precision=false."
                )
            optimiser.param_groups[0]["lr"] = schedule.rate(step, length)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad(set_to_none=False)

            every, last = schedule.validate_every, step + 1 == length
            if validate and every and ((step + 1) % every == 0 or last):
                model.eval()
                with torch.no_grad():
                    row["dev"] = job.runtime.agree(validate())
                if all(row["dev"] < earlier.get("dev", math.inf) for earlier in log):
                    best = {name: p.detach().cpu().clone() for name, p in weights.items()}
            log.append({"step": step + 1, "examples": len(batch), **row})
            bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
            bar.update()

            stop = job.runtime.agree(job.out_of_time()) and not last
            if is_main() and (stop or job.checkpoint_due()):
                _save(job, weights, optimiser, scaler, log, best)
            if stop:
                raise OutOfTime

    model.load_state_dict(best, strict=False)
    model.eval().zero_grad()
    return pd.DataFrame(log)


def precision(schedule: Schedule, job: Job) -> torch.dtype:
    """The type of the forward pass on this device."""
    return (schedule.mixed_precision and low_precision(job.device)) or torch.float32


def accumulate(
    model: nn.Module, objective: Objective, batch: list[int], job: Job, dtype: Any, scaler: Any
) -> dict[str, float]:
    """Add the gradient of the batch's mean loss, however it is split, to every process's model."""
    counts: Counter[str] = Counter()
    # Neighbours go to one process, since they may share an article.
    mine = np.array_split(batch, job.state.num_processes)[job.state.process_index].tolist()
    for examples in objective.split(mine) if mine else []:
        with torch.autocast(job.device.type, dtype, enabled=dtype != torch.float32):
            total, more = objective.loss(examples)
        loss = total / len(batch)
        scaler.scale(loss).backward()
        counts.update({"loss": loss.item(), **more})
    if job.state.num_processes > 1:
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        summed = reduce(nn.utils.parameters_to_vector(gradients), "sum")
        for gradient, part in zip(
            gradients, summed.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))
        shares, counts = gather_object([counts]), Counter()
        for share in shares:
            counts.update(share)
    return dict(counts)


def _prepare(model: nn.Module, job: Job) -> None:
    model.to(job.device)
    for p in model.parameters():
        if p.requires_grad:
            p.grad = torch.zeros_like(p)  # so that every process has every gradient
    cpu = job.device.type == "cpu"
    module: Any
    for module in model.modules():
        if cpu and isinstance(module, nn.Embedding) and module.num_embeddings > 10_000:
            module.sparse = True  # a micro-batch adds its few rows, not a whole table of zeros
        if cpu and hasattr(module, "set_attn_implementation"):
            module.set_attn_implementation("eager")  # the fused kernel's backward is slow on CPUs
        if job.runtime.gradient_checkpointing and getattr(module, "base_model", None) is module:
            _checkpoint_layers(module)


def _checkpoint_layers(encoder: Any) -> None:
    """Recompute each layer in the backward pass. Transformers offers this, but not for ALBERT."""
    if encoder.supports_gradient_checkpointing:
        encoder.gradient_checkpointing_enable({"use_reentrant": False})
        return
    for layer in encoder.modules():
        if type(layer).__name__.endswith("Layer"):
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)


def _optimiser(weights: list[nn.Parameter], schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "adagrad":
        return torch.optim.Adagrad(weights, schedule.lr, initial_accumulator_value=0.1)
    return torch.optim.AdamW(weights, schedule.lr, weight_decay=0.0, fused=True)


def _checksum(tensors: dict[str, Tensor], notes: str) -> str:
    total = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return str(total)


def _save(job: Job, weights: Any, optimiser: Any, scaler: Any, log: Any, best: Any) -> None:
    parts = {"weights": weights, "best": best, **optimiser.state_dict()["state"]}
    tensors = {
        f"{part}/{name}": tensor.detach().cpu().contiguous()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    notes = json.dumps({"log": log, "scaler": scaler.state_dict()})
    with job.saving(CHECKPOINT) as path:
        save_file(tensors, path, {"notes": notes, "checksum": _checksum(tensors, notes)})


def _resume(
    job: Job, weights: Any, optimiser: Any, scaler: Any
) -> tuple[list[dict[str, float]], dict[str, Tensor]]:
    """Load the checkpoint, if any. Returns the log so far, and the best weights so far."""
    if not (job.scratch / CHECKPOINT).exists():
        return [], {}
    try:
        with safe_open(job.scratch / CHECKPOINT, "pt") as file:
            saved = file.metadata()
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise job.damaged(CHECKPOINT) from error
    if saved.get("checksum") != _checksum(tensors, saved.get("notes", "")):
        raise job.damaged(CHECKPOINT)
    parts: dict[str, dict[str, Tensor]] = {"best": {}}
    for key, tensor in tensors.items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = tensor
    for name, tensor in parts["weights"].items():
        weights[name].data.copy_(tensor)
    state = {int(part): named for part, named in parts.items() if part.isdigit()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    notes = json.loads(saved["notes"])
    if notes["scaler"]:
        scaler.load_state_dict(notes["scaler"])
    return notes["log"], parts["best"]
