"""Small stages on the sample, and ways to interrupt them."""

import itertools
import multiprocessing
import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest

from lib import cli, profiles
from lib.experiments import distractor_plans, exam_plan, plans, prompted_plans
from lib.metrics.intervals import Estimate
from lib.models.prompted import PromptedReader
from lib.stages.job import Job

# A reader that trains in six steps, the last of each epoch on one question.
SMALL = {"train": {"size": 9}, "score": {"size": 6}, "batch": 4, "max_tokens": 128}


def saved(kind, folder):
    """The folder, with a tiny random model that can be prompted."""
    reader = PromptedReader(kind)
    for part in reader.model, reader.tokenizer:
        part.save_pretrained(folder)
    return folder


def row(**changes):
    return profiles.load("smoke", **SMALL | changes).readers[0]


def small_table():
    """The arguments of `mcqbook run` for a small main table."""
    changes = SMALL | {"seeds": [0], "alphas": [], "controls": []}
    return ["main_table", "--profile=smoke", *(f"--set={k}={v}" for k, v in changes.items())]


def scores(system="baseline", split="dev", **changes):
    return plans.scores(row(**changes), system, 0, split)


def distractors(system="HMD-Net", **changes):
    small = {"train_questions": 6, "dev_questions": 3, "test_questions": 6, "steps": 3, "batch": 7}
    setup = profiles.load("smoke").distractors
    setup = setup.model_copy(update=small | {"pretrained_steps": 2} | changes)
    return distractor_plans.run(setup, "sample", system)


def prompted():
    """Each kind of stage of the prompted readers, on two questions."""
    profile = profiles.load("smoke", read={}, marked={"sample-evidence": 2})
    stages = [*prompted_plans.evidence(profile), *prompted_plans.flaws(profile)]
    stages = [stage for stage in stages if not stage.inputs()]
    return [*stages, prompted_plans.reversed_scores(stages[-1].model, stages[-1].questions)]


def judged_exam(**changes):
    """Distractors by erasure for two questions, the judges on them, and where HMD-Net looks."""
    judged = exam_plan.judgements(profiles.load("smoke", exam_questions=2))[exam_plan.ERASURE]
    return [judged, distractor_plans.inspection(distractors(**changes))]


def assert_same(first, second):
    """Two records hold the same weights, tables and summary, to the last bit."""
    assert first.summary == second.summary
    for name in first.info["files"]:
        if name.endswith(".parquet"):
            table = name.removesuffix(".parquet")
            pd.testing.assert_frame_equal(first.table(table), second.table(table), check_exact=True)
    assert first.info["digest"] == second.info["digest"]


def centred(table):
    """Without the head's bias, whose gradient is only rounding error, which Adam amplifies."""
    if "logits" not in table:
        return table
    return table.assign(logits=[row - row.mean() for row in table["logits"]])


def in_chunks_of(size):
    """A `Job.in_chunks` that gives even the sample several chunks."""
    original = Job.in_chunks
    return lambda job, name, items, _, work: original(job, name, items, size, work)


def at_call(patch, owner, name, number, action):
    """Make `action` happen just after a function's `number`th call. Returns a list of its calls."""
    original, counter, calls = getattr(owner, name), itertools.count(1), []

    def hooked(*arguments, **options):
        result = original(*arguments, **options)
        calls.append(arguments)
        if next(counter) == number:
            action()
        return result

    patch.setattr(owner, name, hooked)
    return calls


def calls_of(patch, owner, name):
    return at_call(patch, owner, name, 0, None)


def sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


def in_processes(*functions):
    """Run each function in a process of its own, forked to save importing torch. Exit codes."""
    assert not os.environ.get("MCQBOOK_TEST_GPU"), "A process that uses CUDA can't fork."
    processes = [multiprocessing.get_context("fork").Process(target=f) for f in functions]
    for process in processes:
        process.start()
    for process in processes:
        process.join(300)
        process.terminate()
    return [process.exitcode for process in processes]


def mcqbook(*words):
    """Run the command in this process. Returns its exit status, or its error message."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
        patch.setattr(sys, "argv", ["mcqbook", *map(str, words)])
        cli.main()
    return end.value.code


def between(low, high, seeds=3):
    return Estimate(np.array([(low + high) / 2, *[low] * 50, *[high] * 50]), frozenset({seeds}))
