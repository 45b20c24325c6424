"""A user's function as a setting: its key follows all that decides its result, and nothing else."""

import functools
import importlib
import itertools
import json
import linecache
import pickle
import subprocess
import sys
import textwrap

import pytest

from lib import functions
from lib.config import Config, Function
from lib.errors import UserError

CELLS = itertools.count()


class Settings(Config):
    penalty: Function = "paper"


def cell(text):
    """Run text as a notebook does: it has no file, and its lines are in `linecache`."""
    name, text = f"<cell-{next(CELLS)}>", textwrap.dedent(text)
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope := {"__name__": "__main__"})
    return scope


def key(function):
    return json.dumps(Settings(penalty=function).keyed())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory that is not on the path, as under the `mcqbook` command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    yield tmp_path
    for name in ("ideas", "helpers"):
        sys.modules.pop(name, None)


def test_a_built_ins_name_stays_text_and_the_default_adds_nothing_to_a_key():
    assert Settings(penalty="paper").keyed() == {}
    assert Settings(penalty="margin").keyed() == {"penalty": "margin"}
    assert key(cell("def paper(x): return x")["paper"]) != "{}"


@pytest.mark.parametrize(
    "text",
    [
        "def f(x): return x * #",
        "n = #\ndef f(x, n=n): return x * n",
        "n = #\ndef f(x, *, n=n): return x * n",
        "N = #\ndef f(x): return x * N",
        "N = {'a': [#]}\ndef f(x): return [x * n for n in N['a']]",
        "N = {#, 'a'}\ndef f(x): return x in N",
        "def make(n):\n def f(x): return x * n\n return f\nf = make(#)",
        "def g(x): return x * #\ndef f(x): return g(x)",
        "N = #\ndef g(x): return x and f(x - N)\ndef f(x): return g(x)",
        "from functools import partial\ndef g(x, n): return x * n\nf = partial(g, n=#)",
        "import functools\n@functools.cache\ndef g(): return N\nN = #\ndef f(x): return g()",
        "f = [lambda x: x * 1, lambda x: x * 2][# - 1]",
        "f = [lambda: 1, lambda: 2][# - 1]",
        "f = [lambda x: 1, lambda x: 1.0][# - 1]",
        "f = (lambda n: lambda x: x * n)(#)",
        "class F:\n def __init__(s, n): s.n = n\n def __call__(s, x): return x * s.n\nf = F(#)",
        "class F:\n N = #\n def go(s, x): return x * s.N\nf = F().go",
        "class F:\n @staticmethod\n def n(): return #\ndef f(x): return F.n()",
        "import dataclasses as d\n@d.dataclass\nclass C:\n n: int\nc = C(#)\ndef f(x): return c.n",
        "class C:\n n: int = #\ndef f(x): return C.n",
        "import typing\nclass C(typing.TypedDict):\n n: int\ndef f(x): return C(n=#)",
        "import enum\nclass C(enum.Enum):\n n = #\ndef f(x): return C.n.value",
        "import statistics as s\nclass C:\n _g = [s.mean, s.mode][# - 1]\ndef f(x): return C._g(x)",
        "import re\nWORD = re.compile('#')\ndef f(x): return WORD.search(x)",
        "import numpy as np\nW = np.full(3, #)\ndef f(x): return x * W",
        "import torch\nW = torch.full([3], #)\ndef f(x): return x * W",
        "import torch\nN = #\n@torch.no_grad()\ndef f(x): return x * N",
        "import torch\nL = torch.nn.HuberLoss(delta=#)\ndef f(x): return L(x, x)",
        "import torch\ng = [torch.relu, torch.abs][# - 1]\ndef f(x): return g(x)",
        "g = [[].count, {}.get][# - 1]\ndef f(x): return g(x)",
    ],
)
def test_whatever_decides_the_result_decides_the_key(text):
    def keyed(number, before=""):
        return key(cell(before + text.replace("#", number) + "\n")["f"])

    assert keyed("1") == keyed("1", before="unused = 5\n\n") != keyed("2")


@pytest.mark.parametrize(
    ("header", "digest"),
    [
        ("import dataclasses\n@dataclasses.dataclass\nclass C:", "6b9f9a9bb3742ee0"),
        ("import typing\nclass C(typing.NamedTuple):", "806a8a5b0aff3284"),
    ],
)
def test_the_methods_that_python_adds_to_a_class_are_not_in_the_key(header, digest):
    """These digests are the same under Python 3.12 to 3.15, each of which adds other methods."""
    function = cell(f"{header}\n n: int\nc = C(1)\ndef f(x): return c.n\n")["f"]
    assert functions.UserFunction.of(function).digest == digest


def test_a_notebooks_variable_is_not_taken_for_an_argument_of_the_same_name():
    text = "def f(reader, questions): return [lambda: reader for q in questions]"
    assert key(cell(text)["f"]) == key(cell(f"reader = q = iter(x for x in [])\n{text}")["f"])


def test_a_list_that_only_watches_is_not_in_the_key():
    scope = cell("seen = []\ndef f(x):\n seen.append(x)\n return x")
    before = Settings(penalty=scope["f"])
    before.penalty.function()(1)
    assert (scope["seen"], Settings(penalty=scope["f"])) == ([1], before)


def test_a_value_changed_after_the_key_was_made_is_refused():
    scope = cell("N = 1\ndef f(x): return x * N")
    settings = Settings(penalty=scope["f"])
    scope["N"] = 2
    with pytest.raises(UserError, match="f, or a value that it uses, has changed"):
        settings.penalty.function()


def test_what_cannot_be_keyed_is_refused_by_name():
    with pytest.raises(UserError, match="f uses 'LOCK', which can't go into a record's key"):
        key(cell("import threading\nLOCK = threading.Lock()\ndef f(x): return LOCK")["f"])
    with pytest.raises(UserError, match="no source"):
        key(eval("lambda x: x"))
    with pytest.raises(ValueError, match="module:function"):
        key(3)


def test_a_module_in_the_working_directory_is_keyed_as_its_file_is_now(folder):
    (folder / "helpers.py").write_text("N = 1\n")
    source = "import helpers\ndef f(x):\n    return x * helpers.N + 1\n"
    (folder / "ideas.py").write_text(source)
    first = Settings(penalty="ideas:f")
    assert (str(first.penalty), first.penalty.function()(1)) == ("f", 2)
    assert first == Settings(penalty=sys.modules["ideas"].f)

    script = "from lib.functions import UserFunction as F; print(F.of('ideas:f').digest)"
    there = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert there.stdout.strip() == first.penalty.digest

    (folder / "ideas.py").write_text(source.replace("+ 1", "+ 2"))
    with pytest.raises(UserError, match=r"ideas\.py has been edited since f was imported"):
        key(sys.modules["ideas"].f)
    second = Settings(penalty="ideas:f")
    assert (second != first, second.penalty.function()(1)) == (True, 3)
    sys.modules["helpers"].N = 5
    assert Settings(penalty="ideas:f") != second


def test_a_helper_that_is_imported_inside_the_function_counts(folder):
    (folder / "helpers.py").write_text("N = 1\n")
    (folder / "ideas.py").write_text("def f(x):\n    from helpers import N\n    return x * N\n")
    before = key("ideas:f")
    importlib.import_module("helpers").N = 2
    assert key("ideas:f") != before


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("absent:f", "No module named"), ("ideas:g", "no attribute 'g'"), ("ideas:N", "not a func")],
)
def test_a_bad_reference_names_its_cause(folder, reference, cause):
    (folder / "ideas.py").write_text("N = 1\n")
    with pytest.raises(UserError, match=cause):
        key(reference)


def test_a_record_rebuilds_a_modules_function_and_says_why_not_a_notebooks(folder, monkeypatch):
    (folder / "ideas.py").write_text("def f(x):\n    return x + 1\n")
    typed = functools.partial(cell("def hinge(x, n): return x * n")["hinge"], n=2)
    originals = [Settings(penalty=given) for given in ("ideas:f", typed)]
    texts = [one.model_dump_json(serialize_as_any=True) for one in originals]
    assert "return x * n" in texts[1]
    assert str(folder) not in texts[0]
    assert pickle.loads(pickle.dumps(originals)) == originals

    monkeypatch.setattr(functions, "_given", {})  # as in another process
    module, notebook = map(Settings.model_validate_json, texts)
    assert [module.keyed(), notebook.keyed()] == [one.keyed() for one in originals]
    assert module.penalty.function()(1) == 2
    with pytest.raises(UserError, match="hinge came from a notebook"):
        notebook.penalty.function()
