"""How every command ends."""

import os
import subprocess
import sys

import pytest

from lib.tools import models
from tests.support import mcqbook


@pytest.mark.parametrize(
    ("message", "line"), [("", "Interrupted."), ("It is kept.", "It is kept.")]
)
def test_an_interrupt_is_one_line(message, line, monkeypatch, capsys):
    def interrupt():
        raise KeyboardInterrupt(message)

    monkeypatch.setattr(models, "local", interrupt)
    assert mcqbook("models") == 130
    assert capsys.readouterr() == ("", f"{line}\n")


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", "from lib.cli import main; main()", "models"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=buffered)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")
