"""Records that could pass as something else: of edited code, damaged, or of a user's own data."""

import errno
import json
import shutil
from typing import ClassVar

import pytest

from lib import data, records
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.records import Record
from lib.stages import publishing, verify
from lib.stages.stage import with_inputs
from lib.stages.store import Store
from tests import support
from tests.support import mcqbook
from tests.test_store import DEV, MARKS, MODEL, Answers, Model, made

PAPER = "d7a1959ab70f4986"  # the first release's science code
EDIT, OTHER = "e" * 16, "f" * 16
STAGES = [MODEL, DEV, MARKS]


class Retrained(Model):
    name: ClassVar = "toy-retrained"
    answers: Answers = DEV


@pytest.fixture
def code(monkeypatch):
    """Sets the hash of the science code, as an edit to lib would."""
    return lambda value: monkeypatch.setattr(records, "science_code", lambda: value)


@pytest.fixture
def book(tmp_path, monkeypatch, code):
    """The records of a user's empty copy of the book, whose experiments are the toy stages."""
    folder = tmp_path / "book" / "records"
    folder.mkdir(parents=True)
    (tmp_path / "_toc.yml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lib.experiments.plan", lambda *_: [MARKS])
    code(PAPER)
    made.clear()
    return folder


def weights():
    record = Store().find(MARKS)
    return record and record.summary["weights"]


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rewrite(record, change):
    path = record.folder / "record.json"
    path.write_text(json.dumps(change(json.loads(path.read_bytes()))))


def test_the_current_science_code_is_vouched_for():
    assert not records.is_edited(), "If test_smoke_values.py passes, run `mcqbook vouch`."


def test_every_published_record_is_of_the_papers_method():
    folders = list(records.published_folder().glob("*-*/"))
    assert len(folders) > 200
    assert [folder.name for folder in folders if Record.open(folder).edits] == []


def test_the_hash_covers_the_science_and_not_the_bookkeeping():
    hashed = {path.relative_to(records.LIB).as_posix() for path in records._science()}
    assert {"losses.py", "training/loop.py", "stages/reading.py", "data/benchmarks.py"} <= hashed
    assert not {"stages/store.py", "stages/verify.py", "records.py"} & hashed
    assert all((records.LIB / name).is_file() for name in records.NOT_SCIENCE)


@pytest.mark.parametrize("published", [False, True])
def test_an_edit_is_labelled_and_undoing_it_brings_back_the_papers_records(
    book, runs, code, capsys, published
):
    Store().run([MARKS])
    if published:
        assert Lab.open().publish() == 3
        shutil.rmtree(runs)
    before = files(book)

    code(EDIT)
    assert mcqbook("run") == 0
    assert (len(made), weights()) == (3, "1")
    assert 'Mode "fresh" tries the edit' in capsys.readouterr().err
    assert mcqbook("run", "--mode=fresh") == 0
    assert weights() == "4"
    lab = Lab.open()
    assert EDIT in lab.record(MARKS).warning
    assert "edited science code" in lab.notes()[0]
    assert [row["edited"] for row in lab.status()] == [True] * 3
    assert f"mcqbook vouch {EDIT}" in mcqbook("publish")

    code(PAPER)
    capsys.readouterr()
    assert mcqbook("run") == mcqbook("status") == 0
    assert (len(made), weights()) == (6, "1")
    assert "3 records come from edited science code" in capsys.readouterr().out
    assert not any(row["edited"] for row in Lab.open().status())
    assert Lab.open().publish() == (0 if published else 3)
    assert files(book) == before or not published
    assert Record.open(book / MARKS.folder_name).summary["weights"] == "1"


def test_the_papers_method_doesnt_overwrite_an_edits_work(book, code):
    code(EDIT)
    Store().run([MARKS])
    code(PAPER)
    assert Store().missing([MARKS]) == STAGES
    assert Store().redo(MODEL).warning == ""
    assert [record.info["code"] for record in Store().ignored(STAGES)] == [EDIT] * 3


def test_what_is_made_from_an_edits_record_is_edited_until_both_are_vouched_for(book, code):
    code(EDIT)
    Store().run([MODEL])
    code(OTHER)
    Store().run([MARKS])
    assert Store().find(MARKS).edits == [EDIT, OTHER]
    assert mcqbook("vouch") == 0
    assert Store().missing([MARKS]) == STAGES
    assert "16 hex digits" in mcqbook("vouch", "e")
    assert mcqbook("vouch", EDIT) == mcqbook("vouch", EDIT) == 0
    assert (book / records.CHECKED).read_text() == f"{OTHER}\n{EDIT}\n"
    assert Lab.open().publish() == len(made) == 3


def test_the_releases_records_stay_valid_unless_an_input_was_edited(book):
    stage = Retrained()
    Store().run([stage])
    for record in [Store().find(one) for one in with_inputs([stage])]:
        rewrite(record, lambda info: {k: info[k] for k in info.keys() - {"input_code", "sizes"}})
    assert Store().find(stage).warning == ""
    rewrite(Store().find(MODEL), lambda info: info | {"code": EDIT})
    assert Store().missing([stage]) == [MODEL, DEV, stage]
    Store().run([DEV])
    assert Store().missing([stage]) == [stage]


def test_an_edits_record_that_got_into_the_book_is_not_shown(book, runs, code):
    code(EDIT)
    Store().run([MODEL])
    records.publish(Store().find(MODEL), book)
    shutil.rmtree(runs)
    assert Store().find(MODEL).warning
    code(PAPER)
    assert Store().find(MODEL) is None


def test_nothing_is_computed_once_the_source_differs_from_its_hash(book, monkeypatch):
    monkeypatch.setitem(records._AT_START, records.LIB / "stages" / "slices.py", "as it was")
    with pytest.raises(UserError, match=r"slices\.py has changed.*Restart the kernel"):
        Store().run([MODEL])
    assert not made
    records.check_science(imported_too=False)  # a run in progress has imported it already


@pytest.mark.parametrize(
    ("stage", "file", "kept"),
    [(DEV, "rows.parquet", 20), (MODEL, "local/model.safetensors", 0)],
)
def test_a_damaged_record_is_neither_done_nor_published(book, runs, stage, file, kept):
    Store().run([MARKS])
    Lab.open().publish()
    before = files(book)
    Store().run([MARKS], "fresh")
    path = runs / stage.folder_name / file
    path.write_bytes(path.read_bytes()[:kept])
    assert f"{file} is missing or has changed" in mcqbook("publish")
    assert f"{file} is missing or has changed" in mcqbook("run")
    assert files(book) == before
    assert [row["key"] for row in Lab.open().status() if not row["done"]] == [stage.key]


def test_changed_weights_of_the_same_size_fail_the_whole_check(book):
    record = Store().redo(MODEL)
    (record.folder / "local" / "model.safetensors").write_text("x")
    record.check(weights=False)
    with pytest.raises(UserError, match=r"model\.safetensors is missing or has changed"):
        record.check()


def test_publishing_mends_a_damaged_published_record(book):
    Store().run([MARKS])
    assert [Lab.open().publish() for _ in range(2)] == [3, 0]
    before = files(book)
    (book / DEV.folder_name / "rows.parquet").write_bytes(b"")
    assert Lab.open().publish() == 1
    assert files(book) == before


def test_a_full_disk_leaves_no_draft(book, monkeypatch):
    def full(source, target):
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    Store().run([MARKS])
    monkeypatch.setattr(shutil, "copyfile", full)
    assert "No space left on device" in mcqbook("publish")
    assert [path.name for path in book.iterdir()] == [MODEL.folder_name]


@pytest.mark.parametrize("wrong", [None, "soon", [[]], {"threads": [], "../a": "b"}, float("nan")])
def test_a_field_of_the_wrong_type_is_one_line(book, wrong):
    record = Store().redo(MODEL)
    allowed = {
        type(None): {"commit"},
        str: {"stage", "key", "about", "digest", "code", "commit"},
        dict: {"config", "summary"},
    }.get(type(wrong), set())
    for name in record.info.keys() - allowed - {"format"}:
        rewrite(record, lambda _, name=name: record.info | {name: wrong})
        with pytest.raises(UserError, match=f'damaged: "{name}" in record.json'):
            Lab.open().status()


def test_a_note_on_the_run_is_stored_and_published(book, monkeypatch):
    assert "note" not in Store().redo(MODEL).info
    monkeypatch.setenv("MCQBOOK_NOTE", "The GPU was shared. ")
    Store().run([MARKS])
    assert mcqbook("publish") == 0
    notes = [Record.open(book / stage.folder_name).info.get("note") for stage in STAGES]
    assert notes == [None, "The GPU was shared.", "The GPU was shared."]


def test_a_record_names_no_file_outside_its_folder(book):
    record = Store().redo(MODEL)
    rewrite(record, lambda info: info | {"files": {"../../secret": "0"}})
    assert '"files" in record.json' in mcqbook("publish")


def test_small_and_smoke_runs_are_not_published(book):
    Store().run([MARKS])
    assert "rehearsal" in mcqbook("publish", "--set=small=true")
    assert "never a result" in mcqbook("publish", "--profile=smoke")
    assert not files(book)


def test_own_data_needs_the_flag_and_leaves_no_path(book, runs, tmp_path, monkeypatch):
    path = tmp_path / "private" / "quiz.jsonl"
    data.write(path, data.load("sample", "train"))
    stage = support.scores(dataset=path)
    monkeypatch.setattr("lib.experiments.plan", lambda *_: [stage])
    Store().run([stage])
    assert verify.verify(stage.key, Store()).verdict == "identical"

    assert "your own quiz.jsonl" in mcqbook("publish")
    assert not files(book)
    assert "private" not in (runs / stage.folder_name / "record.json").read_text()
    older = {"config": stage.settings(), "about": f"score it on {path}"}  # as the release wrote
    rewrite(Store().find(stage), lambda info: info | older)
    assert mcqbook("publish", "--own-data") == 0
    assert len(list(book.iterdir())) == 2
    assert not [name for name, content in files(book).items() if b"private" in (content or b"")]


def test_a_model_folder_or_a_function_is_ones_own(tmp_path, monkeypatch):
    def hinge(logits, erased, label):
        return (erased - logits).relu().sum()

    for folder in ("models/mine", "sample"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "models/mine/config.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    assert publishing.own(support.scores("retrained", encoder="google/bert")) == []
    assert publishing.own(support.scores("retrained", penalty=hinge)) == ["function hinge"]
    for stage in (
        support.scores(encoder="models/mine"),
        support.distractors("T5", pretrained="./models/mine/").metrics,
        support.distractors(frozen_encoder=str(tmp_path / "models/mine")).metrics,
    ):
        assert publishing.own(stage) == ["mine"]
        assert "models" not in json.dumps(publishing.description(stage))


def test_a_copy_of_smoke_is_no_result_either(tmp_path):
    copy = shutil.copy(records.LIB / "profiles/smoke.yml", tmp_path / "mine.yml")
    assert "never a result" in mcqbook("publish", "--profile", copy)
