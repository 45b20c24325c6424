"""The notebooks under papermill, and the book that they make."""

import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import papermill
import pytest
import yaml

from lib import experiments
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.report import book, readme, tables
from lib.report.chapters import accuracy
from lib.report.claims import scoreboard

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def execute(name, folder, **parameters):
    """The outputs of a notebook run with `smoke`, as text."""
    source, parameters = ROOT / "notebooks" / f"{name}.ipynb", {"profile": "smoke"} | parameters
    done = papermill.execute_notebook(source, folder / "out.ipynb", parameters, progress_bar=False)
    return json.dumps([cell.get("outputs") for cell in done.cells], ensure_ascii=False)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The `smoke` lab with every record, and its book: each notebook has run under papermill."""
    folder = tmp_path_factory.mktemp("book")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCQBOOK_RUNS", str(folder / "runs"))
        patch.setenv("MCQBOOK_DATA", str(folder / "no-data"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        lab = Lab.open("smoke")
        lab.run()
        pages = book.build("smoke", folder)
    return lab, {
        page.stem: page.read_text(encoding="utf-8") for page in pages.glob("notebooks/*.html")
    }


def test_the_pages_hold_the_results(built):
    lab, pages = built
    assert set(pages) == {notebook.stem for notebook in NOTEBOOKS}
    for gain in accuracy.main_table(lab)["Gain"]:
        assert tables.cell(gain, "+.1f") in pages["main_table"]
    claims = scoreboard.claims(lab)
    assert scoreboard.tally(claims) in pages["overview"]
    for claim in claims:
        assert f"{claim.id}. {html.escape(claim.text)}" in pages[claim.chapter]


def test_the_pages_have_no_gaps_noise_or_dead_widgets(built):
    for name, page in built[1].items():
        for unwanted in ('class="not-run"', "output stderr", "it/s]", "jupyter.widget", "$$"):
            assert unwanted not in page, name
        assert all(re.search('alt="[^"]{20,}"', image) for image in re.findall("<img [^>]*>", page))
    assert "<math" in built[1]["walkthrough"]


def test_parameters_arrive_as_text_and_reuse_records(built, tmp_path, monkeypatch):
    monkeypatch.setenv("MCQBOOK_RUNS", str(built[0].store.local))
    changes = {"alpha": "0.25", "seeds": "[0]", "lr": "3e-3", "settings": "{dropout: false}"}
    output = execute("main_table", tmp_path, **changes)
    assert "Running: train tiny retrained (α 0.25), seed 0" in output
    assert "Running: train tiny baseline" not in output
    assert "not run" not in output


def test_reading_without_records_trains_nothing_and_gives_the_command(tmp_path, runs):
    output = execute("retraining", tmp_path, mode="read")
    assert "not run" in output
    assert "mcqbook run retraining --profile smoke" in output
    assert not runs.exists()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"bnis": 5}, "Did you mean 'bins'.*alpha"), ({"bins": "many"}, "bins can't be 'many'")],
)
def test_a_bad_parameter_fails_before_any_work(parameters, message, tmp_path, runs):
    with pytest.raises(papermill.PapermillExecutionError) as error:
        execute("correlation", tmp_path, **parameters)
    assert re.search(message, error.value.evalue)
    assert not runs.exists()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_bare_and_checks_every_parameter(path):
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)
    declared = papermill.inspect_notebook(str(path))
    assert {"profile", "mode"} <= declared.keys()
    for name, about in declared.items():
        assert about["help"], name
        assert f"{name}={name}" in "".join(cells[1]["source"])


def test_every_experiment_and_page_is_in_the_contents():
    contents = yaml.safe_load((ROOT / "_toc.yml").read_bytes())
    listed = {contents["root"], *(c["file"] for p in contents["parts"] for c in p["chapters"])}
    files = [*NOTEBOOKS, *(ROOT / "book").rglob("*.md")]
    assert listed == {path.relative_to(ROOT).with_suffix("").as_posix() for path in files}
    assert {f"notebooks/{name}" for name in experiments.EXPERIMENTS} <= listed


def test_plain_jupyter_book_reads_the_published_records(tmp_path, runs):
    book.init(copy := tmp_path / "copy")
    (copy / "_toc.yml").write_text("format: jb-book\nroot: notebooks/main_table\n")
    command = [Path(sys.executable).with_name("jupyter-book"), "build", "."]
    environment = os.environ | {"MCQBOOK_DATA": str(tmp_path / "no-data")}
    subprocess.run(command, cwd=copy, env=environment, check=True, capture_output=True)
    page = (copy / "_build/html/notebooks/main_table.html").read_text(encoding="utf-8")
    assert tables.cell(accuracy.main_table(readme.published())["Gain"][0], "+.1f") in page
    assert "From published records" in page
    assert not runs.exists()
    with pytest.raises(UserError, match="not an empty folder"):
        book.init(copy)


def test_the_readme_matches_the_published_records():
    lab = readme.published()
    shown = readme.BLOCK.search((ROOT / "README.md").read_text(encoding="utf-8"))[0]
    assert shown == readme.results(lab, scoreboard.claims(lab)), "run: python -m lib.report.readme"


def test_published_records_are_small_whole_and_all_in_use():
    lab, folder = readme.published(), ROOT / "book" / "records"
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 25e6
    assert not list(folder.glob("*/local"))
    labs = [lab, Lab.open("gpu", "read"), Lab.open("paper", "read")]
    found = [record for one in labs for record in map(one.record, one.stages()) if record]
    stored = {path.parent.name for path in folder.glob("*/record.json")}
    assert {r.folder.name for r in found} == {n for n in stored if not n.startswith("bench")}
    for record in found:
        for name in record.info["files"]:
            if not name.startswith("local/"):
                assert len(record.table(name.removesuffix(".parquet")))


def test_text_stays_text_in_a_table():
    frame = pd.DataFrame({"<b>": ["<script>", "None"], "n": [1200, 3], "x": [-0.04, None]})
    cells = re.findall("<t[dh] [^>]*>(.*?)</t[dh]>", tables.html(frame))
    assert cells == ["&lt;b&gt;", "n", "x", "&lt;script&gt;", "1,200", "0.0", "None", "3", "–"]
