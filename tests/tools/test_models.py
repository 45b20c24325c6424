import shutil
from dataclasses import replace

import pytest

from lib import data, records
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.stages.store import Store
from lib.tools import models
from tests.support import mcqbook, scores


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
        ("distract", trained[1]["reader"].local(), "Can't load", "T5"),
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

    settings = "train={size: 9}", "batch=4", "max_tokens=128"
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
    assert all(str(file) in models.about(record) for record in models.local())

    data.write(file, [replace(questions[0], text="Why?"), *questions[1:]])
    assert not any(row["done"] for row in Lab.open("smoke", "read", changes).status(*chapters))


def test_damaged_weights_are_refused(trained, tmp_path):
    copy = shutil.copytree(trained[1]["reader"].folder, tmp_path / "copy")
    (copy / "local" / "model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        models.reader(copy)
