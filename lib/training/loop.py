"""The one training loop. A step's batch and random state follow from (seed, step) alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from accelerate.utils import gather_object, reduce
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lib import progress
from lib.devices import Process, Runtime, low_precision, processes, within_memory
from lib.errors import UserError
from lib.models.kernels import float32_training
from lib.training.checkpoints import Checkpoints, State
from lib.training.schedule import Schedule, epoch_order

Counts = Mapping[str, float | Tensor]
EXPLODED = 100  # a loss that ends this many times as high as it began has diverged


class Objective(Protocol):
    """What a model is trained on. Examples are known by their indexes."""

    @property
    def groups(self) -> Sequence[Sequence[int]]:
        """All examples, in groups that stay together when shuffled."""

    def split(self, examples: list[int]) -> list[list[int]]:
        """A step's examples as micro-batches, within the model's `budget`."""

    def loss(self, examples: list[int]) -> tuple[Tensor, Counts]:
        """The loss summed over a micro-batch, and counts to add up for the log, such as tokens."""


def train(
    model: nn.Module,
    objective: Objective,
    schedule: Schedule,
    seed: int = 0,
    runtime: Runtime = Runtime(),  # noqa: B008 (it is frozen)
    validate: Callable[[], dict[str, float]] | None = None,
    checkpoints: Checkpoints | None = None,
) -> pd.DataFrame:
    """Train `model` in place, on the device that it is on. Returns a row per step.

    `validate` gives more columns, every `schedule.validate_every` steps or else every epoch.
    If one of them is "dev", the model ends with the weights that put it lowest.
    """
    process, weights = (
        runtime.start(),
        {n: p for n, p in model.named_parameters() if p.requires_grad},
    )
    device = next(model.parameters()).device
    dtype = precision(model, schedule, device)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    state = State(weights, _optimiser(list(weights.values()), schedule), scaler)
    count = sum(map(len, objective.groups))
    length, per_epoch = schedule.length(count), math.ceil(count / schedule.batch)
    order = lru_cache(1)(lambda epoch: epoch_order(objective.groups, seed, epoch))
    if checkpoints:
        checkpoints.restore(state.load)

    def gradient(step: int, batch: list[int]) -> list[Counts]:
        seeds = np.random.SeedSequence([seed, step, process.process_index])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        state.optimiser.zero_grad(set_to_none=False)
        return accumulate(model.train(), objective, batch, process, dtype, scaler)

    def diverged(sign: str, step: int) -> UserError:
        remedy = ", or set mixed_precision=false" * (dtype != torch.float32)
        return UserError(
            f"Training diverged: {sign} at step {step} of {length}. "
            f"Lower lr (now {schedule.lr:g}){remedy}."
        )

    bar = progress.bar("train", length, len(state.log), delay=2 if checkpoints else 0)
    kernels = float32_training(model, device) if dtype == torch.float32 else nullcontext()
    with _prepared(model, device, runtime.gradient_checkpointing), kernels, bar as shown:
        for step in range(len(state.log), length):
            epoch, position = divmod(step, per_epoch)
            batch = order(epoch)[position * schedule.batch :][: schedule.batch]
            counts = within_memory(partial(gradient, step, batch), model)
            _share_gradients(weights)
            scaler.unscale_(state.optimiser)
            norm = nn.utils.clip_grad_norm_(
                weights.values(), schedule.clip, foreach=device.type != "mps"
            )
            row = _totals([*counts, {"norm": norm}])
            size = row.pop("norm")
            # In float16 a gradient may overflow: the scaler then skips the step.
            if not (math.isfinite(row["loss"]) and (scaler.is_enabled() or math.isfinite(size))):
                raise diverged(
                    f"the loss is {row['loss']:.3g} and its gradient {size:.3g}", step + 1
                )
            state.optimiser.param_groups[0]["lr"] = schedule.rate(step, length)
            scaler.step(state.optimiser)
            scaler.update()

            last = step + 1 == length
            if validate and ((step + 1) % (schedule.validate_every or per_epoch) == 0 or last):
                row |= runtime.agree(within_memory(partial(_validated, model, validate), model))
                if not all(map(math.isfinite, row.values())):
                    raise diverged("the dev score is not finite", step + 1)
                if "dev" in row and all(row["dev"] < r.get("dev", math.inf) for r in state.log):
                    state.best = {name: p.detach().cpu().clone() for name, p in weights.items()}
            state.log.append({"step": step + 1, "examples": len(batch), **row})
            shown.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
            shown.update()
            if checkpoints:
                checkpoints.offer(state.save, last)

        # Each step's loss has tested the update before it. This tests the last one.
        model.load_state_dict(state.best, strict=False)
        loss = _final_loss(model, objective)
        if not abs(loss) < EXPLODED * max(abs(state.log[0]["loss"]), 1):
            raise diverged(f"the loss has become {loss:.3g}", length)
    return pd.DataFrame(state.log)


def precision(model: nn.Module, schedule: Schedule, device: torch.device) -> torch.dtype:
    """The type of the forward pass on this device."""
    return (schedule.mixed_precision and low_precision(device, model)) or torch.float32


def accumulate(
    model: nn.Module,
    objective: Objective,
    batch: list[int],
    process: Process,
    dtype: Any,
    scaler: Any,
) -> list[Counts]:
    """Add this process's share of the gradient of the batch's mean loss, however it is split."""
    counts: list[Counts] = []
    device = next(model.parameters()).device
    for examples in share(objective, batch, process):
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            total, more = objective.loss(examples)
        loss = total / len(batch)
        scaler.scale(loss).backward()
        counts.append({"loss": loss.detach(), **more})
    return counts


def share(objective: Objective, batch: list[int], process: Process) -> list[list[int]]:
    """This process's micro-batches. A step lasts as long as its slowest process.

    On a CPU they are many and come longest first, so they are dealt out back and forth. A GPU has
    few, and may shrink its own budget, so it gets a run of neighbours, which may share an article.
    """
    count, place = process.num_processes, process.process_index
    if process.device.type == "cpu" and len(parts := objective.split(batch)) >= count:
        turns = (place, 2 * count - 1 - place)
        return [part for k, part in enumerate(parts) if k % (2 * count) in turns]
    mine = np.array_split(batch, count)[place].tolist()
    return objective.split(mine) if mine else []


def _share_gradients(weights: dict[str, nn.Parameter]) -> None:
    if processes() > 1:
        gradients = [p.grad for p in weights.values() if p.grad is not None]
        summed = reduce(nn.utils.parameters_to_vector(gradients), "sum")
        for gradient, part in zip(
            gradients, summed.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))


def _totals(counts: list[Counts]) -> dict[str, float]:
    """The counts' sums over micro-batches and processes. The host waits for the device once."""
    items = [item for part in counts for item in part.items()]
    fetched = iter(torch.stack([x.float() for _, x in items if isinstance(x, Tensor)]).tolist())
    mine: Counter[str] = Counter()
    for name, x in items:
        if isinstance(x, Tensor):
            x = next(fetched) if x.is_floating_point() else round(next(fetched))
        mine.update({name: x})
    totals: Counter[str] = Counter()
    for share in gather_object([mine]) if processes() > 1 else [mine]:
        totals.update(share)
    return dict(totals)


def _final_loss(model: nn.Module, objective: Objective) -> float:
    model.eval().zero_grad()
    return objective.loss([objective.groups[0][0]])[0].item()


def _validated(model: nn.Module, validate: Callable[[], dict[str, float]]) -> dict[str, float]:
    model.eval()
    try:
        with torch.no_grad():
            return validate()
    except OverflowError:  # a perplexity is an exponential
        return {"dev": math.inf}


@contextmanager
def _prepared(model: nn.Module, device: torch.device, recompute: bool) -> Iterator[None]:
    """Set the model up for training, and afterwards make it compute as a loaded one does."""
    for p in model.parameters():
        if p.requires_grad:
            p.grad = torch.zeros_like(p)  # so that every process has every gradient
    cpu = device.type == "cpu"
    module: Any
    with ExitStack() as undo:
        for module in model.modules():
            if cpu and isinstance(module, nn.Embedding) and module.num_embeddings > 10_000:
                undo.callback(setattr, module, "sparse", module.sparse)
                module.sparse = True  # a micro-batch adds its few rows, not a table of zeros
            if cpu and hasattr(module, "set_attn_implementation"):
                undo.callback(module.set_attn_implementation, module.config._attn_implementation)
                module.set_attn_implementation("eager")  # the fused kernel's backward is slow
            if recompute and getattr(module, "base_model", None) is module:
                _recompute_layers(module, undo)
        yield


def _recompute_layers(encoder: Any, undo: ExitStack) -> None:
    """Recompute each layer in the backward pass. Transformers offers this, but not for ALBERT."""
    if encoder.supports_gradient_checkpointing:
        encoder.gradient_checkpointing_enable({"use_reentrant": False})
        undo.callback(encoder.gradient_checkpointing_disable)
        return
    for layer in encoder.modules():
        if type(layer).__name__.endswith("Layer"):
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
            undo.callback(delattr, layer, "forward")


def _optimiser(weights: list[nn.Parameter], schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "adagrad":
        return torch.optim.Adagrad(weights, schedule.lr, initial_accumulator_value=0.1)
    return torch.optim.AdamW(weights, schedule.lr, weight_decay=0.0, fused=True)
