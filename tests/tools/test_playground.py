import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import papermill
import pytest
import yaml
from scipy.special import softmax

from lib import attribution, data, records
from lib.experiments import plans
from lib.experiments.lab import Lab
from lib.models.prompted import PromptedReader
from lib.report.chapters import cases
from lib.report.widgets import browsing
from lib.tools import DEFAULT_MODEL, explaining, models
from lib.tools.playground import form

NOTEBOOK = records.bundled_book() / "notebooks" / "playground.ipynb"


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """A folder with a small profile, and its records without their weights."""
    folder = tmp_path_factory.mktemp("playground")
    profile = yaml.safe_load((records.LIB / "profiles" / "smoke.yml").read_bytes())
    profile["readers"] = [profile["readers"][0] | {"train": {"size": 8}, "epochs": 1}]
    (folder / "small.yml").write_text(yaml.safe_dump(profile))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCQBOOK_RUNS", str(folder / "runs"))
        Lab.open(str(folder / "small.yml")).run("retraining", "case_studies")
    for local in folder.glob("runs/reader-*/local"):
        shutil.rmtree(local)
    return folder


@pytest.fixture
def lab(book, runs):
    shutil.copytree(book / "runs", runs)
    return Lab.open(str(book / "small.yml"), "read")


def test_each_control_moves_the_figures(lab):
    panel = browsing.Figures(lab, 5)
    seen = [panel.output.value]
    for control, value in (panel.bins, 3), (panel.seed, 1), (panel.split, "train"):
        control.value = value
        seen.append(panel.output.value)
    assert len({re.search('src="(.*?)"', html)[1] for html in seen}) == 4
    assert "8 samples in 3 bins" in seen[-1]
    assert (panel.seed.options, panel.seed.value) == ((0,), 0)  # only it is attributed on train


def test_the_pager_goes_down_the_baselines_scores(lab):
    panel, scores = browsing.Pager(lab), []
    panel.back.click()
    for _ in data.load("sample", "test"):
        scores.append(float(re.search(r"Baseline: .*? score is (\d+\.\d+)", panel.output.value)[1]))
        assert "Retrained: " in panel.output.value
        panel.forward.click()
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    assert panel.rank.value == len(scores)


def test_without_records_the_panels_say_not_run_and_train_nothing(runs):
    lab = Lab.open("smoke")
    for panel in browsing.Figures(lab), browsing.Pager(lab):
        assert "not run" in panel.output.value and "mcqbook run retraining" in panel.output.value
    assert "no trained reader" in form.QuestionForm(lab).output.value
    assert not runs.exists()


def test_the_form_offers_training_and_then_answers(lab):
    panel, setup = form.QuestionForm(lab), lab.profile.readers[0]
    assert panel.readers.offers.selected_index == 0
    assert "It took 1 min" in panel.readers.offers.children[0].children[1].children[1].value
    panel.readers.full.click()
    fixed = setup.model_copy(update={"every_blank": True})
    assert panel.readers.menu.value == plans.reader(fixed, "baseline", 0).folder_name
    stored = next(
        c for c in cases.cases(lab, setup, "sample") if c.question.text == panel.question.value
    )
    logits, a = stored.explanations["Baseline"]

    panel.switches.children[1].value = False
    shown = re.findall(r'<progress value="(.*?)"', panel.output.value)
    assert [*map(float, shown[::2])] == pytest.approx(softmax(logits), abs=1e-3)
    assert [*map(float, shown[1::2])] == pytest.approx(softmax(logits - a[1]), abs=1e-3)
    assert "<b>2</b> (switched off)" in panel.output.value
    rest = attribution.erase(stored.question, 1)
    (expected,) = explaining.explain(models.reader(panel.readers.menu.value), [rest])
    assert f"Illogical score {expected.score:.2f}" in panel.output.value
    for switch in panel.switches.children:
        switch.value = False
    assert "Illogical score 0.00" in panel.output.value


def test_typed_text_stays_text_and_gets_distractors(names):
    panel = form.QuestionForm(Lab.open("smoke"))
    panel.readers.menu.value, panel.generators.menu.value = names["reader"], names["T5"]
    panel.passage.value, panel.options.value = "<img src=x> costs $1\n\nor $2", "<img src=y>\n$2"
    assert len(panel.switches.children) == 2 and panel.answer.options == ("unknown", "A", "B")
    assert "<img" not in panel.output.value and "&lt;img src=y&gt;" in panel.output.value
    assert "mathjax_ignore" in panel.output.value
    panel.answer.value = "unknown"
    panel.write.click()
    assert "need an answer" in panel.written.value and "Illogical score" not in panel.output.value
    panel.answer.value = "B"
    panel.write.click()
    assert panel.written.value.count("\n  - ") == 3
    panel.question.value = " "
    assert "The Question field is empty" in panel.output.value and not panel.written.value


def test_the_answer_follows_its_text():
    panel = form.QuestionForm(Lab.open("smoke"))
    panel.options.value = "red\ngreen\nblue"
    assert panel.answer.value == "unknown"
    panel.answer.value = "B"
    for options, answer in [
        ("green\nred", "A"),
        ("", "A"),
        ("a\nb\ngreen", "C"),
        ("a\nb\nc", "unknown"),
    ]:
        panel.options.value = options
        assert panel.answer.value == answer


def test_a_block_is_split_unless_that_is_switched_off(names):
    panel = form.QuestionForm(Lab.open("smoke"))
    panel.readers.menu.value = names["reader"]
    panel.passage.value = "She took the bus. It was\x1b late."
    assert [one.description for one in panel.switches.children] == ["Sentence 1", "Sentence 2"]
    assert "<b>2</b> It was  late." in panel.output.value
    panel.split.value = False
    assert [one.description for one in panel.switches.children] == ["Paragraph 1"]
    panel.passage.value = "a\n" * 100_000
    assert "over the limit" in panel.output.value


def test_new_models_appear_and_only_a_real_one_is_chosen_unasked(trained, runs, monkeypatch):
    monkeypatch.setattr(records, "vouched", lambda: {records.science_code()})
    panel = form.QuestionForm(Lab.open("smoke"))
    panel.question.value = "Who left?"
    reader = trained[1]["reader"].folder
    for name in (reader.name, "reader-0123456789abcdef"):
        shutil.copytree(reader, runs / name)
    panel.readers.again.click()
    labels = [label for label, _ in panel.readers.menu.options[1:]]
    assert len(set(labels)) == 2 and all("[test model]" in label for label in labels)
    assert not panel.readers.menu.value and "Choose one" in panel.output.value
    monkeypatch.setattr(models, "TINY", 0)
    panel.readers.again.click()
    assert "The reader chooses" in panel.output.value and "Who left?" in panel.output.value


def test_interrupted_training_is_one_line(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    panel = form.QuestionForm(Lab.open("smoke"))
    monkeypatch.setattr(models, "train", interrupt)
    panel.readers.quick.click()
    printed = capsys.readouterr().out
    assert "Interrupted." in printed and printed.count("\n") == 1
    assert not panel.readers.quick.disabled


def test_the_book_gets_stills_and_no_widgets(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MCQBOOK_BUILDING", "1")
    out = tmp_path / "out.ipynb"
    papermill.execute_notebook(NOTEBOOK, out, {"profile": lab.profile.name}, progress_bar=False)
    page = out.read_text(encoding="utf-8")
    assert page.count("A still of the panel") == 3 and "jupyter.widget" not in page


def test_a_slider_moves_the_figure_in_jupyterlab(lab, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    notebook = nbformat.read(NOTEBOOK, 4)
    parameters = next(c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source += f"\nprofile, bins = {lab.profile.name!r}, 5"
    nbformat.write(notebook, tmp_path / NOTEBOOK.name)
    token, home = secrets.token_hex(), tmp_path / "jupyter"
    folders = "JUPYTER_RUNTIME", "JUPYTER_CONFIG", "JUPYTERLAB_SETTINGS", "JUPYTERLAB_WORKSPACES"
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1",
         "--port=0", "--expose-app-in-browser", "--LabApp.extension_manager=readonly",
         "--LabApp.news_url=None",
         "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"],
        cwd=tmp_path,
        env=os.environ | {f"{name}_DIR": str(home) for name in folders} | {"JUPYTER_TOKEN": token},
    )  # fmt: skip
    try:
        while not (address := re.search(r"http://127.0.0.1:[1-9]\d*", _announced(home))):
            assert server.poll() is None, "JupyterLab didn't start"
            time.sleep(0.1)
        with sync_playwright() as playwright:
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
            page.set_default_timeout(patience := 180_000)
            page.goto(f"{address[0]}/lab/tree/{NOTEBOOK.name}?token={token}")
            page.get_by_text("| Idle").wait_for()
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            expect(page.get_by_text("Write distractors")).to_be_attached(timeout=patience)
            page.locator(".jp-WindowedPanel-outer").evaluate("panel => panel.scrollTo(0, 0)")
            expect(page.get_by_text("samples in 5 bins")).to_be_attached(timeout=patience)
            before = (figure := page.get_by_alt_text("Accuracy against")).get_attribute("src")
            page.get_by_role("slider").first.press("ArrowRight")
            expect(page.get_by_text("samples in 6 bins")).to_be_attached(timeout=patience)
            assert figure.get_attribute("src") != before
    finally:
        server.terminate()
        server.wait()


def _announced(home):
    return "".join(path.read_text() for path in home.glob("jpserver-*.json"))


def test_the_pager_starts_again_with_a_new_set_and_names_a_missing_reader(lab, runs):
    setup = lab.profile.readers[0]
    shutil.rmtree(runs / plans.attributions(setup, "retrained", 1, "test").folder_name)
    panel = browsing.Pager(lab)
    panel.rank.value = 5
    assert "not run" not in panel.output.value
    panel.questions.index = 1
    assert panel.rank.value == 1 and "Retrained reader:" in panel.output.value


def test_multircs_held_out_split_is_called_dev():
    panel = browsing.Figures(Lab.open("cpu", "read"), 5)
    panel.data.index = 2
    assert (panel.data.label, panel.split.label) == ("MultiRC", "dev")


def test_the_form_answers_at_once_with_the_default_model_and_takes_another(monkeypatch):
    tiny = {DEFAULT_MODEL: "tiny-t5", "someone/causal": "tiny-llama"}
    monkeypatch.setattr(models, "reader", lambda name: PromptedReader(tiny[name]))
    panel = form.QuestionForm(Lab.open("cpu", "read"))
    assert panel.readers.menu.value == DEFAULT_MODEL
    first, panel.readers.other.value = panel.output.value, "someone/causal"
    assert first != panel.output.value
    assert "The reader chooses" in first and "The reader chooses" in panel.output.value
