import shutil
from dataclasses import replace

import pytest
import torch

from lib import data, profiles, records
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.stages.store import Store
from lib.tools import models
from tests.support import SMALL, mcqbook, scores


def test_a_model_is_found_by_folder_name_or_key(names, trained, capsys):
    record = trained[1]["reader"]
    for name in (record.folder, record.folder / "local", names["reader"], record.info["key"]):
        assert models.reader(name).settings.encoder == "tiny"
    assert mcqbook("models") == 0
    listed = capsys.readouterr().out
    assert all(name in listed for name in names.values()) and "tiny baseline" in listed


def test_a_wrong_model_gets_one_line_with_the_remedy(names, trained, quiz, tmp_path):
    records.publish(trained[1]["reader"], tmp_path / "published")
    for command, model, cause, right in [
        ("explain", "nonsense", "no reader or folder called", "reader"),
        ("explain", "runs/reader-0123456789abcdef", "no reader or folder called", "reader"),
        ("explain", tmp_path, "Can't load", "reader"),
        ("explain", tmp_path / "published" / names["reader"], "has no weights", "reader"),
        ("explain", names["HMD-Net"], "is not a reader", "reader"),
        ("distract", names["reader"], "is not a generator", "T5"),
        ("distract", trained[1]["reader"].local(), "is not a generator", "T5"),
    ]:
        error = mcqbook(command, quiz, "--model", model)
        assert cause in error and "\n" not in error
        assert f"mcqbook train {right}" in error and names[right] in error
    assert "Choose reader, retrained" in mcqbook("train", "nonsense")


def test_training_a_published_reader_leaves_its_scores_standing(tmp_path, runs, capsys):
    stage, book = scores(), tmp_path / "book"
    (elsewhere := Store(tmp_path / "elsewhere", None)).run([stage])
    for one in (stage.model, stage):
        records.publish(elsewhere.find(one), book)
    for file in book.glob("*/record.json"):  # as if another machine had reached other weights
        digest = elsewhere.find(stage.model).info["digest"]
        file.write_text(file.read_text("utf-8").replace(digest, "0" * 16), "utf-8")

    settings = "train={size: 9}", "batch=4", "max_tokens=128", "every_blank=false"
    command = "train", "reader", "--profile=smoke", *(f"--set={one}" for one in settings)
    capsys.readouterr()
    assert mcqbook(*command) == 0
    name = capsys.readouterr().out.strip()
    assert name == stage.model.folder_name and models.reader(name)
    assert Store(runs, book).find(stage).published
    assert mcqbook(*command) == 0
    assert capsys.readouterr() == (f"{name}\n", "")

    shutil.copytree(models.models_folder() / name, runs / name)
    assert Store(runs, book).find(stage) is None  # which is what the folder of its own prevents


def test_both_methods_run_on_a_file_and_an_edit_gives_new_records(tmp_path):
    file, questions = tmp_path / "my_questions.csv", data.load("sample", "test")
    data.write(file, questions)
    changes = {"dataset": file, "epochs": 1, "systems": "T5", "pretrained_steps": 2}
    chapters = "main_table", "retraining", "distractor_results"
    settings = [f"--set={name}={value}" for name, value in changes.items()]
    assert mcqbook("run", *chapters, "--profile=smoke", *settings) == 0
    done = Lab.open("smoke", "read", changes).status(*chapters)
    assert all(row["done"] for row in done)
    assert {"reader", "attributions", "generator", "distractors"} <= {row["stage"] for row in done}
    assert all(file.name in models.about(record) for record in models.local())

    data.write(file, [replace(questions[0], text="Why?"), *questions[1:]])
    after = Lab.open("smoke", "read", changes).status(*chapters)
    assert [row["stage"] for row in after if row["done"]] == ["corpus"], "only the bundled sample's"


def test_a_new_reader_fills_every_blank_and_an_older_one_is_still_found(trained):
    assert trained[1]["reader"].info["config"]["reader"]["every_blank"]
    profile = profiles.load("smoke", **SMALL)
    older = models.train(profile, "reader", as_given=True)
    assert not older.info["config"]["reader"]["every_blank"]
    assert models.train(profile, "reader").info == older.info
    assert models.train(profiles.load("smoke", every_blank=True, **SMALL), "reader") != older


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-4] + b"junk"])
def test_damaged_weights_are_refused(damage):
    profile = profiles.load("smoke", **SMALL)
    record = models.train(profile, "reader")
    weights = record.folder / "local" / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(UserError, match="damaged"):
        models.train(profile, "reader")
    for folder in (record.folder, weights.parent):
        with pytest.raises(UserError, match="damaged"):
            models.reader(folder)


def test_a_model_of_edited_code_never_passes_as_the_papers(monkeypatch, capsys):
    profile = profiles.load("smoke", **SMALL)
    monkeypatch.setattr(records, "vouched", lambda: {records.science_code()})
    with monkeypatch.context() as edit:
        edit.setattr(records, "vouched", lambda: {"1" * 16})
        edit.setattr(records, "science_code", lambda: "0" * 16)
        edit.setattr(torch.optim.AdamW, "step", lambda *_: None)
        edited = models.train(profile, "reader")
    assert "Warning: " in capsys.readouterr().err
    models.reader(edited.folder.name)
    assert "edited science code" in capsys.readouterr().err

    papers = models.train(profile, "reader")
    assert papers.folder.name == edited.folder.name and not papers.edits
    assert mcqbook("models") == 0
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith(papers.folder.name) and "edited" not in first
    assert "[edited code]" in second
    for row, warned in (first, False), (second, True):
        models.reader(row.split("  ")[0])
        assert ("edited science code" in capsys.readouterr().err) == warned
