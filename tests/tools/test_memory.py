"""The commands that go through a whole file don't grow with the number of its lengths."""

import os
import subprocess
import sys

import pytest
import torch

from lib import data
from tests.support import saved

SCRIPT = """
import contextlib, sys, psutil, torch
from lib.cli import app
from lib.models.kernels import _product

with contextlib.suppress(SystemExit):  # a random model may write no distractor
    app(sys.argv[1:])
weight, sizes = torch.ones(32, 32), []
for lengths in (range(1, 100), range(100, 700)):
    for length in lengths:
        _product(torch.ones(length, 32), weight)
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[1] - sizes[0]) / 1e6)
"""


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("command", ["explain", "distract"])
def test_kernels_for_new_lengths_replace_the_old(command, tmp_path):
    file, model = tmp_path / "quiz.jsonl", saved("tiny-t5", tmp_path / "model")
    data.write(file, data.load("sample", "test")[:1])
    unsized = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    arguments = [sys.executable, "-c", SCRIPT, command, file, "--model", model]
    run = subprocess.run(arguments, env=unsized, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout.split()[-1]) < 20
