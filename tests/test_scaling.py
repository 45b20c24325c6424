"""Several processes on one stage, and several workers on one folder.

Run as a script, this file is what `torchrun` launches.
"""

import multiprocessing
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lib.attribution import NONE
from lib.devices import Process
from lib.experiments import with_inputs
from lib.stages import reading, verify
from lib.stages.job import Job
from lib.stages.store import Store
from lib.training.loop import share
from tests import support

RETRAINED = support.scores("retrained")
GENERATED = support.distractors(dropout_rate=0, optimiser="adagrad", validate_every=2).outputs
BARE = ["IPython", "ipykernel", "ipywidgets", "jupyter_book", "papermill", "nltk", "captum"]


def arrange(patch):
    """Chunks of two, and no penalised option in every question of an even length."""
    describe = reading._describe

    def sparing(sample, *found):
        row = describe(sample, *found)
        if sample.tokens % 2 == 0:
            row["indexes"][:] = NONE
        return row

    patch.setattr(reading, "_describe", sparing)
    patch.setattr(Job, "in_chunks", support.in_chunks_of(2))


def launched():
    """Stop at a time limit that only one process sees, resume, and note who saved which chunk."""
    sys.modules.update(dict.fromkeys(BARE))  # as on a host that has none of them
    patch, store = pytest.MonkeyPatch(), Store(published=None)
    arrange(patch)
    saved = support.calls_of(patch, Job, "saving")
    with patch.context() as limit:
        limit.setattr(Job, "out_of_time", lambda job: job.state.process_index == 0)
        assert store.run([RETRAINED], "fresh") == with_inputs([RETRAINED])
    store.run([RETRAINED, GENERATED], "fresh")
    (store.local / f"saved-{os.environ['RANK']}").write_text(" ".join(name for _, name in saved))


def test_two_processes_on_a_bare_host_give_the_result_of_one(runs, tmp_path, monkeypatch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address, __file__],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""},
        check=True,
        timeout=600,
    )
    arrange(monkeypatch)
    one, two = Store(tmp_path / "one", None), Store(runs, None)
    one.run([RETRAINED, GENERATED])
    for stage in with_inputs([RETRAINED, GENERATED]):
        assert two.find(stage).info["hardware"]["processes"] == 2
        deviations = verify.compare(one.find(stage), two.find(stage))
        if deviations.pop("samples.logits", 0):
            a, b = (support.centred(store.find(stage).table("samples")) for store in (one, two))
            np.testing.assert_allclose([*a["logits"]], [*b["logits"]], atol=1e-4)
        if stage == GENERATED.model:  # a step's one article may be read by both
            del deviations["summary.tokens"], deviations["steps.tokens"]
        assert max(deviations.values(), default=0) < 1e-4, (stage.describe(), deviations)

    assert list(one.find(RETRAINED.model).table("steps")["examples"]) == [4, 4, 1] * 2
    indexes = one.find(RETRAINED.model.attributions).table("samples")["indexes"]
    assert {(row == NONE).all() for row in indexes} == {True, False}
    chunks = ["attribute-2", "attribute-6", "score-2", "generate-2"]
    assert (runs / "saved-1").read_text().split() == [f"{name}.parquet.gz" for name in chunks]
    assert not any(name in (runs / "saved-0").read_text() for name in chunks)


@pytest.mark.parametrize(
    ("device", "size", "shares"),
    [
        ("cpu", 1, [[[0], [3], [4]], [[1], [2], [5]]]),
        ("cpu", 6, [[[0, 1, 2]], [[3, 4, 5]]]),  # too few micro-batches to go round
        ("cuda", 2, [[[0, 1], [2]], [[3, 4], [5]]]),
    ],
)
def test_each_example_of_a_step_goes_to_one_process(device, size, shares):
    objective = SimpleNamespace(split=lambda xs: [xs[k:][:size] for k in range(0, len(xs), size)])
    both = [Process(torch.device(device), place, 2) for place in range(2)]
    assert [share(objective, [*range(6)], process) for process in both] == shares


@pytest.mark.parametrize("mode", ["compute", "fresh"])
def test_workers_share_the_stages_and_do_none_twice(tmp_path, monkeypatch, mode):
    compute, together = Store._compute, multiprocessing.get_context("fork").Barrier(2, timeout=120)

    def noted(store, stage, deadline):
        with (tmp_path / "log").open("a") as log:
            log.write(f"{os.getpid()} {stage.key}\n")
        if stage.name == "scores":
            together.wait()  # so each worker must take one of a reader's two
        compute(store, stage, deadline)

    monkeypatch.setattr(Store, "_compute", noted)

    def worker():
        sys.exit(support.mcqbook("run", *support.small_table(), f"--mode={mode}"))

    assert support.in_processes(worker, worker) == [0, 0]
    workers, keys = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert len(set(workers)) == 2
    assert len(keys) == len(set(keys)) == 7


if __name__ == "__main__":
    launched()
