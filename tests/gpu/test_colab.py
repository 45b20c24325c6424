"""The Colab notebook, with a folder in place of Drive and without its installation."""

import zipfile
from importlib import metadata
from pathlib import Path

import nbformat
import papermill
import pytest

from lib import experiments, profiles
from lib.experiments.lab import Lab
from lib.records import Record
from lib.stages.job import Job
from tests.gpu.device import Gpu
from tests.support import SMALL, at_call

ROOT = Path(__file__).parents[2]
NOTEBOOK = nbformat.read(ROOT / "notebooks" / "colab" / "bert_on_dream.ipynb", 4)
CODE = [cell for cell in NOTEBOOK.cells if cell.cell_type == "code"]
SETTINGS = SMALL | {"device": "cuda", "mixed_precision": True, "controls": []}
SMOKE = {"profile": "smoke", "dataset": "sample", "encoder": "tiny", "settings": SETTINGS}
AS_A_T4 = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import pytest
from lib.training import loop
from tests import support
from tests.gpu.device import Gpu
Gpu("fp16", pytest.MonkeyPatch())
steps = support.calls_of(pytest.MonkeyPatch(), loop, "accumulate")
"""


def execute(until="", **parameters):
    """Run the cells in this process, up to the one that contains `until`. Returns their names."""
    names = {}
    for cell in CODE:
        if until and until in cell.source:
            break
        exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names |= parameters
    return names


@pytest.fixture(autouse=True)
def drive(tmp_path, monkeypatch):
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    return tmp_path / "drive"


def test_it_is_stored_without_outputs():
    assert not any(cell.outputs or cell.execution_count for cell in CODE)


def test_its_stages_are_the_paper_profiles(drive):
    names = execute(until="while remaining", folder=str(drive))
    stages = names["stages"]
    assert [stage.name for stage in stages if stage.trains] == ["reader", "reader"]
    assert len(stages) == 7
    paper = experiments.with_inputs(experiments.plan(profiles.load("paper"), ["main_table"]))
    assert {stage.key for stage in stages} < {stage.key for stage in paper}
    assert set(names["lab"].results("main_table")["paper"].dropna()) >= {63.4, 63.2, 64.1, 63.7}


def test_without_a_source_it_says_what_to_give(drive, monkeypatch):
    monkeypatch.setattr(metadata, "distributions", lambda name: iter(()))
    with pytest.raises(ValueError, match="Set `source`"):
        execute(folder=str(drive))


def test_it_resumes_on_a_new_machine_and_packs_its_records(drive, tmp_path, monkeypatch):
    def disconnect():
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        Gpu("fp16", patch)
        patch.setattr(Job, "out_of_time", lambda job: True)  # so a copy is made after each step
        at_call(patch, Lab, "compute", 4, disconnect)
        execute(folder=str(drive), **SMOKE)
    last = drive / "runs-1.zip"  # which holds step 3, and is cut short
    last.write_bytes(last.read_bytes()[:-100])

    notebook = nbformat.from_dict(NOTEBOOK)
    start, end = map(nbformat.v4.new_code_cell, (AS_A_T4, "len(steps)"))
    notebook.cells = [start, *notebook.cells, end]
    (tmp_path / "second").mkdir()
    nbformat.write(notebook, tmp_path / "in.ipynb")
    done = papermill.execute_notebook(
        tmp_path / "in.ipynb",
        tmp_path / "out.ipynb",
        SMOKE | {"folder": str(drive)},
        cwd=tmp_path / "second",
        progress_bar=False,
    )
    assert done.cells[-1].outputs[0].data["text/plain"] == "10"  # of two readers' six steps each

    with zipfile.ZipFile(drive / "records.zip") as archive:
        assert not [name for name in archive.namelist() if "local" in name]
        archive.extractall(tmp_path / "sent")
    sent = [Record.open(folder) for folder in (tmp_path / "sent").iterdir()]
    assert {record.info["hardware"]["device"] for record in sent} == {"cuda"}
    assert {
        record.summary.get("precision") for record in sent if record.info["stage"] == "reader"
    } == {"float16"}
    monkeypatch.setenv("MCQBOOK_RUNS", str(tmp_path / "sent"))
    lab = Lab.open(
        "smoke",
        "read",
        {"dataset": "sample", "encoder": "tiny", "seeds": [0], "alphas": []} | SETTINGS,
    )
    assert lab.run("main_table") == []
    assert lab.results("main_table")["value"].notna().all()
