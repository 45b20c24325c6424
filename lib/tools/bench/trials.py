"""Checks that we and the peers compute the same thing, then times both in turn."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch

from lib import attribution, progress
from lib.errors import UserError
from lib.models.generator import Generator
from lib.models.inputs import Sample
from lib.models.reader import Reader
from lib.stages.job import Job
from lib.stages.stage import Output
from lib.tools.bench import Bench, peers
from lib.training import loop
from lib.training.generators import GeneratorObjective
from lib.training.objectives import ReaderObjective
from lib.training.schedule import Schedule

Trials = dict[str, Callable[[], Any]]
SAME = 1e-3  # the largest difference allowed, as a share of the largest value


def run(bench: Bench, job: Job) -> Output:
    """A row for each trial in each round."""
    ours, frozen = (job.place(Reader.new(bench.reader)) for _ in range(2))
    pool = sorted(bench.questions.samples(ours.assembler), key=lambda sample: sample.tokens)
    if job.state.num_processes > 1 or ours.duma or pool[0].option is not None:
        raise UserError("The benchmark needs one process, the linear head, and not MultiRC.")
    samples = [pool[int((n + 0.5) * len(pool) / bench.count)] for n in range(bench.count)]
    rows, attributions = _scaling(frozen, samples, job)
    indexes = [
        attribution.illogical_indexes(a, s.label or 0).tolist()
        for a, s in zip(attributions, samples, strict=True)
    ]
    few = samples[2::4]  # attribution costs ten times as much as a pass
    plain = ReaderObjective(ours, samples)
    trials: Trials = {
        "trainer": peers.trainer(frozen, samples, bench.schedule, job).train,
        "train": partial(_train, ours, plain, bench.schedule, job),
        "retrain": partial(
            _train, ours, ReaderObjective(ours, samples, indexes, bench.alpha), bench.schedule, job
        ),
        "grouped": peers.trainer(frozen, samples, bench.schedule, job, grouped=True).train,
        "attribute": partial(_attribute, frozen, few),
        "captum": partial(peers.captum, frozen, few),
    }
    generating, differs = _generating(bench, job)
    gaps = {
        "train": _training_gap(ours, samples[:10:3], job),
        "attribute": gap(attributions[2::4], trials["captum"]()),
        "distractor": differs,
    }
    for name, size in gaps.items():
        if not size <= SAME:
            raise UserError(f"We and the peer differ by {size:.2g} in {name}, so no time is taken.")
    trials |= generating
    with progress.bar("bench", bench.rounds * len(trials)) as bar:
        for turn in range(bench.rounds):
            for name in reversed(trials) if turn % 2 else trials:
                torch.manual_seed(turn)  # so the Trainer's batches differ between rounds
                rows.append({"trial": name, "round": turn} | measure(trials[name], job)[1])
                bar.update()
    summary = {
        "questions": len(samples),
        "attributed": len(few),
        "mean_length": float(np.mean([sample.tokens for sample in samples])),
        "penalised": 100 * float(np.mean(np.concatenate(indexes) != attribution.NONE)),
        "precision": str(loop.precision(ours, bench.schedule, job.device)).removeprefix("torch."),
        "gaps": gaps,
    }
    return Output({"trials": pd.DataFrame(rows)}, summary)


def _train(model: Any, objective: Any, schedule: Schedule, job: Job) -> None:
    loop.train(model, objective, schedule, 0, job.runtime)


def _attribute(reader: Reader, samples: list[Sample]) -> list[np.ndarray]:
    return [one.attributions for one in attribution.leave_one_out(reader.score, samples)]


def _scaling(reader: Reader, samples: list[Sample], job: Job) -> tuple[list[Any], list[Any]]:
    """Attribute each tenth of the questions, then all. It runs before the other trials."""
    tenths = pd.DataFrame(
        measure(partial(_attribute, reader, samples[k::10]), job)[1] for k in range(10)
    )
    attributions, whole = measure(partial(_attribute, reader, samples), job)
    rows = [{"trial": "tenth", "round": 0, **tenths.mean()}, {"trial": "all", "round": 0, **whole}]
    return rows, attributions


def _generating(bench: Bench, job: Job) -> tuple[Trials, float]:
    """The same steps on the same rows, with an article shared by its rows and with one for each."""
    triplets = bench.corpus.triplets(job, "train")
    generator = job.place(Generator.new(bench.generator, triplets)).eval()
    shared, unshared = (GeneratorObjective(generator, triplets) for _ in range(2))
    unshared.rows = [(peers.unshared(triplet), text) for triplet, text in shared.rows]
    some = shared.groups[0] + shared.groups[1]
    # Without dropout means in eval mode, where cuDNN's LSTM has no backward pass.
    with torch.backends.cudnn.flags(enabled=False):
        gradients = [_gradient(generator, one.loss(some)[0]) for one in (shared, unshared)]
    return {
        name: partial(_train, generator, objective, bench.generator_schedule, job)
        for name, objective in {"shared": shared, "unshared": unshared}.items()
    }, gap(*gradients)


def _training_gap(reader: Reader, samples: list[Sample], job: Job) -> float:
    """Between our gradient and the Trainer's on one batch, in float32 and without dropout."""
    peer = peers.trainer(reader.eval(), samples, Schedule(lr=1, batch=len(samples)), job)
    batch = peer.data_collator(list(peer.train_dataset))
    theirs = peer.compute_loss(peer.model, {k: v.to(job.device) for k, v in batch.items()})
    total = ReaderObjective(reader, samples).loss([*range(len(samples))])[0]
    return gap(_gradient(reader, total / len(samples)), _gradient(peer.model, theirs))


def _gradient(model: Any, loss: torch.Tensor) -> list[np.ndarray]:
    weights = [p for p in model.parameters() if p.requires_grad]
    gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
    return [gradient.cpu().numpy() for gradient in gradients]


def gap(ours: list[np.ndarray], theirs: list[np.ndarray]) -> float:
    """The largest difference, as a share of the largest value."""
    a, b = (np.concatenate([x.ravel() for x in side]) for side in (ours, theirs))
    return float(abs(a - b).max() / abs(a).max())


def measure(work: Callable[[], Any], job: Job) -> tuple[Any, dict[str, float]]:
    """The work's result, and its seconds and peak memory: the process's, plus any on the GPU."""
    process, done, cuda = psutil.Process(), threading.Event(), job.device.type == "cuda"
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    if cuda:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        result = work()
        torch.get_device_module(job.device.type).synchronize()
    finally:
        done.set()
    seconds = time.perf_counter() - start
    peak = max(sizes) + (torch.cuda.max_memory_allocated() if cuda else 0)
    return result, {"seconds": seconds, "megabytes": peak / 1e6}
