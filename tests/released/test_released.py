"""What was released keeps working: its names, their arguments, and users' copies of its notebooks.

api.txt and notebooks.json were written from commit 9c5bb3b, and are only ever added to.
"""

import inspect
import runpy
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

API = Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines()


def takes(function, released):
    """Whether every call that was valid for these parameters still is."""
    now = inspect.signature(function).parameters.values()
    named = [name for name in released if not name.startswith("*")]
    fixed = [p for p in now if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    stars = {"*" * (1 + (p.kind == p.VAR_KEYWORD)) for p in now if p not in fixed}
    return (
        [p.name for p in fixed if p.name in named or p.default is p.empty] == named
        and [p.name for p in fixed if p.kind != p.KEYWORD_ONLY][: len(named)]
        == [p.name for p in fixed if p.kind != p.KEYWORD_ONLY and p.name in named]
        and {"*" * name.count("*") for name in released if "*" in name} <= stars
    )


def works(line):
    place, *parameters = line.split()
    module, path = place.split(":")
    try:
        thing = reduce(getattr, path.split("."), import_module(module))
    except (ImportError, AttributeError):
        return False
    return not parameters or takes(thing, parameters)


def test_every_released_name_is_there_and_takes_the_same_arguments():
    assert [line for line in API if not works(line)] == []


def test_the_check_notices_a_lost_name_and_a_changed_argument():
    assert works("lib.data:load name split")
    assert not works("lib.data:lode")
    assert not works("lib.data:load split name")
    assert not works("lib.data:load name")


def test_a_name_that_never_existed_fails_as_usual():
    with pytest.raises(ImportError, match="nothing"):
        from lib.notebook import nothing  # noqa: F401


def test_the_readme_is_still_rewritten_by_its_released_command(monkeypatch):
    original, ran = runpy.run_module, []
    monkeypatch.setattr(runpy, "run_module", lambda name, run_name: ran.append(name))
    monkeypatch.delitem(sys.modules, "lib.readme", raising=False)
    original("lib.readme", run_name="__main__")
    assert ran == ["lib.report.readme"]
