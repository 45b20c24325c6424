"""Runs this folder's tests on a GPU, in one process of their own.

Write them as usual. The fixture `gpu` is a card with bf16, and `each_gpu` runs a test twice: on
that card, and on one that has only fp16. The suite's own process never sees a GPU. It sends each
test's name to a second pytest and shows the reports that come back. To debug in one process:

    MCQBOOK_TEST_GPU=1 pytest tests/gpu --pdb
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.gpu import device

HERE = Path(__file__).parent
ON_GPU = bool(os.environ.get("MCQBOOK_TEST_GPU"))
WORKER = pytest.StashKey[tuple]()


@pytest.fixture(scope="session", autouse=True)
def started():
    if device.start() not in ("real", "simulated"):
        pytest.skip(device.start())


@pytest.fixture
def gpu(monkeypatch):
    import torch

    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return device.Gpu("bf16" if native else "fp16", monkeypatch)


@pytest.fixture(params=["bf16", "fp16"])
def each_gpu(request, monkeypatch):
    return device.Gpu(request.param, monkeypatch)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """In the suite's process: have the worker run the test."""
    if ON_GPU or HERE not in item.path.parents:
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in _ask_worker(item, nextitem):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """In the worker: run each test that is named on the pipe, and write back its reports."""
    if not (pipes := os.environ.pop("MCQBOOK_TEST_PIPES", None)):
        return None
    items, config = {item.nodeid: item for item in session.items}, session.config
    names, replies = map(int, pipes.split())
    with open(names) as requests, open(replies, "w") as answers:
        for name, following in map(json.loads, requests):
            reports = runtestprotocol(items[name], log=False, nextitem=items.get(following))
            plain = [
                config.hook.pytest_report_to_serializable(config=config, report=r) for r in reports
            ]
            print(json.dumps(plain), file=answers, flush=True)
    return True


def pytest_unconfigure(config):
    if WORKER in config.stash:
        _stop_worker(config)


def _ask_worker(item, nextitem):
    config = item.config
    if WORKER not in config.stash:
        config.stash[WORKER] = _start_worker(item.session)
    _, requests, answers = config.stash[WORKER]
    print(json.dumps([item.nodeid, nextitem and nextitem.nodeid]), file=requests, flush=True)
    if not (line := answers.readline()):
        cause = f"The GPU's process ended with status {_stop_worker(config)}."
        return [pytest.TestReport(item.nodeid, item.location, {}, "failed", cause, "call")]
    reports = json.loads(line)
    for report in reports:  # JSON has no tuples, and a skip's reason must be one
        if isinstance(report["longrepr"], list):
            report["longrepr"] = tuple(report["longrepr"])
    return [config.hook.pytest_report_from_serializable(config=config, data=r) for r in reports]


def _start_worker(session):
    files = sorted({str(item.path) for item in session.items if HERE in item.path.parents})
    (names, requests), (answers, replies) = os.pipe(), os.pipe()
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    style = f"--tb={session.config.option.tbstyle}"
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", style, *files],
        cwd=session.config.rootpath,
        env=env | {"MCQBOOK_TEST_GPU": "1", "MCQBOOK_TEST_PIPES": f"{names} {replies}"},
        pass_fds=(names, replies),
        stdout=subprocess.DEVNULL,
    )
    os.close(names)
    os.close(replies)
    return process, os.fdopen(requests, "w"), os.fdopen(answers)


def _stop_worker(config):
    process, requests, answers = config.stash[WORKER]
    del config.stash[WORKER]
    requests.close()
    answers.close()
    return process.wait()
