"""The notebooks under papermill, and the book that they make."""

import html
import json
import linecache
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import papermill
import pytest
import yaml
from jupyter_client.manager import start_new_kernel

from lib import data, experiments, profiles
from lib.errors import UserError
from lib.experiments import results
from lib.experiments.lab import Lab
from lib.report import book, readme, sources, tables
from lib.report.chapters import accuracy, gpu, scoreboard

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
RELEASED = json.loads((ROOT / "tests/released/notebooks.json").read_bytes())
CHAPTERS = [n for n in experiments.EXPERIMENTS if experiments.plan(profiles.load("smoke"), [n])]
TIMES = "bench", "prefixes"  # records that belong to no experiment


def execute(name, folder, **parameters):
    """The outputs of a notebook run with `smoke`, as text."""
    source, parameters = ROOT / "notebooks" / f"{name}.ipynb", {"profile": "smoke"} | parameters
    done = papermill.execute_notebook(source, folder / "out.ipynb", parameters, progress_bar=False)
    return json.dumps([cell.get("outputs") for cell in done.cells], ensure_ascii=False)


def cells(name):
    """A notebook's code cells, as their tags and source."""
    notebook = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_bytes())
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    return [(cell["metadata"].get("tags", []), "".join(cell["source"])) for cell in code]


def run_cells(texts, until=None, **parameters):
    """Run cells in this process, with `parameters` after the first. Returns their variables."""
    variables = {}
    for n, source in enumerate(texts):
        if until and until in source:
            break
        file = f"<cell {hash(source)}>"  # as in a kernel, a cell's functions have source
        linecache.cache[file] = len(source), None, f"{source}\n".splitlines(True), file
        exec(compile(source, file, "exec"), variables)
        variables.update(parameters if n == 0 else {})
    return variables


def run_chapter(name, until=None, **parameters):
    return run_cells([source for _, source in cells(name)], until, **parameters)


@pytest.fixture
def shown(monkeypatch):
    """All that chapters display."""
    outputs = []
    monkeypatch.setattr("lib.report.page.display", lambda output: outputs.append(output.data))
    return outputs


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


def test_a_page_leads_to_its_notebook_and_to_all_the_source(built):
    lab, pages = built
    site = lab.store.local.parent / "html"
    for name, page in pages.items():
        assert f'href="{name}.ipynb" download' in page and "THEBE_JS_URL" not in page
        assert json.loads((site / f"notebooks/{name}.ipynb").read_bytes())["cells"]
        assert "Install the project" in page or name == "playground"
    files = zipfile.ZipFile(site / sources.ARCHIVE).namelist()
    assert {"mcqbook/Makefile", "mcqbook/lib/losses.py", "mcqbook/.ci/wheel.py"} <= set(files)
    assert not [name for name in files if "__pycache__" in name or "/runs/" in name]


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@github.com:a/b.git", "https://github.com/a/b"),
        ("https://me:secret@git.example.org/a/b/", "https://git.example.org/a/b"),
        ("/home/me/b.git", ""),
        ("ssh://git@example.org:2222/a/b.git", ""),
    ],
)
def test_an_address_comes_from_the_remote_or_the_workflow(remote, address, tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
    for words in (["init"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    assert sources.repository(tmp_path) == address
    links = sources.links("book/glossary", address)
    assert (links.get("Repository", ""), "Run on Colab" in links) == (address, "github" in address)
    monkeypatch.setenv("GITHUB_REPOSITORY", "c/d")
    assert sources.repository(tmp_path) == "https://github.com/c/d"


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
    assert ": train tiny retrained (α 0.25), seed 0" in output
    assert ": train tiny baseline" not in output
    assert re.search(r"\d+ stages? .*missing", output)
    assert "stage 1 of " in output
    assert "not run" not in output


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_notebook_shows_its_experiment_and_makes_the_commands_keys(name, shown, runs):
    visible = "\n".join(source for tags, source in cells(name) if tags in ([], ["parameters"]))
    order = [
        "small = False",
        "stages",
        "page.forecast(stages)",
        "page.compute(stages)",
        "page.results",
    ]
    assert sorted(order, key=visible.index) == order
    flags = {"exam_judged": True} if name == "validity" else {}  # as the manual tells users
    for profile in profiles.NAMES:
        variables = run_chapter(name, "page.compute", profile=profile)
        planned = experiments.plan(profiles.load(profile, **flags), [name])
        assert {stage.key for stage in variables["stages"]} == {stage.key for stage in planned}
    assert not runs.exists(), "nothing is computed before the cell that says so"


@pytest.mark.parametrize("name", RELEASED)
def test_a_users_copy_of_a_released_notebook_still_runs(name, built, shown, monkeypatch):
    monkeypatch.setenv("MCQBOOK_RUNS", str(built[0].store.local))
    quick = {"distractor_walkthrough": {"steps": 2}, "speed": {"mode": "read"}}.get(name, {})
    run_cells(RELEASED[name], profile="smoke", **quick)
    assert shown
    assert 'class="not-run"' not in "".join(shown)


def test_an_interrupt_is_one_line_and_leaves_no_old_results(built, monkeypatch):
    monkeypatch.setenv("MCQBOOK_RUNS", str(built[0].store.local))
    code = [source for _, source in cells("main_table")]
    compute = code.index("page.compute(stages)")
    manager, kernel = start_new_kernel()

    def run(*lines, interrupt=False):
        messages = []

        def keep(message):
            messages.append(message["content"])
            if interrupt and "stage 1 of" in message["content"].get("text", ""):
                manager.interrupt_kernel()

        kernel.execute_interactive("\n".join(lines), output_hook=keep, timeout=300)
        return messages

    try:
        first = run(code[0], "profile = 'smoke'", *code[1 : compute + 3])
        assert "<img" in str(first)
        for change in ("epochs = 999", "mode = 'fresh'"):
            run(code[0], "profile = 'smoke'", change, *code[1:compute])
            (error,) = [m for m in run(code[compute], interrupt=True) if "traceback" in m]
            (line,) = error["traceback"]
            assert "kept" in line and "\n" not in line
            later = run("print(page.results['value'].count())", *code[compute + 2 : compute + 5])
            assert "0\n" in [message.get("text") for message in later]
            assert "not tested" in str(later) and "traceback" not in str(later)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_command_to_reproduce_a_chapter_makes_the_same_experiment(shown):
    changed = {"alpha": 0.3, "bins": 7, "seeds": [4], "small": True, "settings": {"batch": 5}}
    first = run_chapter("retraining", "page.compute", profile="smoke", **changed)
    words = shlex.split(first["page"].command())[3:]
    parameters = dict(zip(words[1::3], words[2::3], strict=True))
    second = run_chapter("retraining", "page.compute", **parameters)
    assert (second["stages"], second["bins"]) == (first["stages"], 7)
    assert first["stages"] != run_chapter("retraining", "page.compute", profile="smoke")["stages"]


@pytest.mark.parametrize(
    "path", [path for path in NOTEBOOKS if path.stem != "playground"], ids=lambda path: path.stem
)
def test_the_command_that_a_page_prints_runs(path, built, shown, monkeypatch):
    """With the book's records at hand: `fresh` would train every model again for each page."""
    monkeypatch.setenv("MCQBOOK_RUNS", str(built[0].store.local))
    text = html.unescape(re.sub("<[^>]*>", "", built[1][path.stem]))
    (command,) = re.findall("^papermill (.*) -p mode fresh$", text, re.MULTILINE)
    notebook, _, *words = shlex.split(command)
    assert ROOT / notebook == path and set(words[::3]) == {"-p"}
    parameters = dict(zip(words[1::3], words[2::3], strict=True))
    assert parameters.keys() <= papermill.inspect_notebook(str(path)).keys()
    variables = run_chapter(path.stem, "page.reproduce", **parameters)
    assert variables["page"].command() == f"papermill {command}"
    assert shown and 'class="not-run"' not in "".join(shown)


def test_your_own_idea_takes_under_forty_lines_and_gets_its_own_rows(built):
    lines = [line for tags, source in cells("own_idea") if not tags for line in source.split("\n")]
    assert len([line for line in lines if line]) + len(cells("own_idea")[0][1].split("\n")) < 40
    for row in ("hinge, α 0.1", "hinge, α 1", "integrated gradients", "Minus retrained"):
        assert row in built[1]["own_idea"]


def test_a_files_name_stays_text_in_figures_and_prose(tmp_path, shown):
    path = tmp_path / "<i>prices $5_$10.jsonl"
    data.write(path, data.load("sample", "train")[:18])
    for name in ("benchmarks", "main_table", "retraining"):
        run_chapter(name, profile="smoke", dataset=str(path), small=True)
    outside_code = [output for output in shown if not output.startswith("````")]
    assert "<i>prices" not in "".join(outside_code)
    assert "&#60;i&#62;prices <span>&#36;</span>5&#95;" in "".join(outside_code)


def test_results_are_numbers_with_their_flags_apart(built):
    lab = built[0]
    for name in results.RESULTS:
        frame = lab.results(name)
        assert (frame.dtypes[["value", "low", "high", "paper"]] == "float64").all()
        assert name == "overview" or not frame["missing"].any()
    frame = lab.results("main_table").query("split == 'test' and system == 'retrained'")
    gain = accuracy.main_table(lab)["Gain"].iloc[-1]
    row = frame.query("versus == 'baseline'").iloc[0]
    assert list(row[["value", "low", "high", "seeds"]]) == [gain.value, gain.low, gain.high, 2]
    mean = frame.query("versus == '' and seed.isna()")["value"].item()
    assert frame.query("seed.notna()")["value"].mean() == pytest.approx(mean)
    assert {"cross_entropy", "penalty"} <= set(lab.curves("main_table")["quantity"])
    absent = Lab.open("smoke", "read", seeds=[7]).results("main_table")
    assert absent["missing"].all() and absent["value"].isna().all()


def test_a_changed_penalty_is_never_shown_as_the_papers_method(built, shown, monkeypatch):
    monkeypatch.setenv("MCQBOOK_RUNS", str(built[0].store.local))
    page = run_chapter("main_table", profile="smoke", penalty="margin", mode="read")["page"]
    flags = page.results.query("system == 'retrained'")["flag"]
    assert flags.str.contains("not the paper's method").all()
    assert "not the paper's" in "".join(shown)


def test_a_study_and_a_baseline_only_row_have_results(tmp_path):
    row = {"dataset": "sample", "encoder": "tiny", "lr": 0.01, "batch": 4, "epochs": 1, "warmup": 0}
    row |= {name: {"size": 6} for name in ("train", "score", "attribute")}
    study = row | {"alpha": 1, "variants": {"margin": {"penalty": "margin"}}, "log_dev": True}
    profile = {"about": "", "readers": [row | {"alpha": None, "revisit": 4}], "study": [study]}
    (tmp_path / "mine.yml").write_text(yaml.safe_dump(profile))
    lab = Lab.open(str(tmp_path / "mine.yml"))
    lab.run("main_table", "study")
    assert set(lab.results("main_table")["system"]) == {"baseline"}
    assert "not run" not in tables.html(accuracy.beside_paper(accuracy.main_table(lab)))
    spreads = lab.results("study").query("quantity == 'spread of the logits'")
    assert list(spreads["system"]) == ["baseline", "retrained", "margin"]
    assert spreads["value"].nunique() == 3
    assert "dev_accuracy" in set(lab.curves("study")["quantity"])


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
        assert f"{name}={name}" in "".join(line for cell in cells for line in cell["source"])


def test_every_experiment_and_page_is_in_the_contents():
    contents = yaml.safe_load((ROOT / "_toc.yml").read_bytes())
    listed = {contents["root"], *(c["file"] for p in contents["parts"] for c in p["chapters"])}
    files = [*NOTEBOOKS, *(ROOT / "book").rglob("*.md")]
    assert listed == {path.relative_to(ROOT).with_suffix("").as_posix() for path in files}
    assert {f"notebooks/{name}" for name in CHAPTERS} <= listed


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


def test_results_from_a_gpu_are_shown_with_their_notes_and_without_missing_rows(shown):
    run_chapter("main_table", profile="smoke", mode="read")
    scores, checks = (
        next(output for output in shown if words in output)
        for words in ("before and after retraining", "judged on the runs above")
    )
    lab = Lab.open("gpu", "read")
    for value in lab.results("duma").query("~missing and seed.isna()")["value"]:
        assert tables.cell(value) in scores
    assert "rounded to float16" in scores and "H100" in scores
    assert "J3. " in checks and "J8. " not in checks and "not run" not in scores + checks
    assert '<table class="wordy">' in checks  # on a phone, each claim takes a line of its own
    assert gpu.labs(lab) == []


def test_a_gpus_book_is_built_without_a_gpu():
    shown = {one.stem: book.profile_of(one, profiles.load("gpu")) for one in NOTEBOOKS}
    assert [shown[name] for name in ("own_idea", "distractor_walkthrough")] == ["cpu", "cpu"]
    assert (shown["main_table"], shown["evidence"]) == ("gpu", "long")
    assert book.profile_of(ROOT / "notebooks/own_idea.ipynb", profiles.load("smoke")) == "smoke"


def test_the_readme_matches_the_published_records():
    lab = readme.published()
    shown = readme.BLOCK.search((ROOT / "README.md").read_text(encoding="utf-8"))[0]
    assert shown == readme.results(lab, scoreboard.claims(lab)), "run: python -m lib.report.readme"


def test_published_records_are_small_whole_and_all_in_use():
    lab, folder = readme.published(), ROOT / "book" / "records"
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 40e6
    assert not list(folder.glob("*/local"))
    labs = [lab, *(Lab.open(name, "read") for name in ("long", "gpu", "paper"))]
    found = [record for one in labs for record in map(one.record, one.stages()) if record]
    stored = {path.parent.name for path in folder.glob("*/record.json")}
    assert {r.folder.name for r in found} == {n for n in stored if not n.startswith(TIMES)}
    for record in found:
        for name in record.info["files"]:
            if not name.startswith("local/"):
                assert len(record.table(name.removesuffix(".parquet")))


def test_text_stays_text_in_a_table():
    frame = pd.DataFrame({"<b>": ["<script>", "None"], "n": [1200, 3], "x": [-0.04, None]})
    cells = re.findall("<t[dh] [^>]*>(.*?)</t[dh]>", tables.html(frame))
    assert cells == ["&lt;b&gt;", "n", "x", "&lt;script&gt;", "1,200", "0.0", "None", "3", "–"]
