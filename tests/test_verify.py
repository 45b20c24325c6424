import numpy as np
import pytest

from lib import records
from lib.experiments import with_inputs
from lib.records import Record
from lib.stages import verify
from lib.stages.reading import Score
from lib.stages.store import Store
from tests import support
from tests.support import calls_of, mcqbook

SCORES = support.scores("retrained", dropout=True)
METRICS = support.distractors().metrics


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("made"), None)
    store.run([SCORES, METRICS])
    return store


@pytest.fixture
def book(made, tmp_path, monkeypatch):
    """The published records of a book that is the working directory."""
    folder = tmp_path / "book" / "records"
    for stage in with_inputs([SCORES, METRICS]):
        records.publish(made.find(stage), folder)
    (tmp_path / "_toc.yml").touch()
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.mark.parametrize(
    ("stage", "options", "redone"),
    [
        (SCORES, [], ["reader", "scores"]),
        (SCORES, ["--chain"], ["reader", "attributions", "reader", "scores"]),
        (METRICS, [], ["corpus", "generator", "distractors", "metrics"]),
    ],
)
def test_the_same_machine_and_seed_give_identical_tables(
    book, runs, monkeypatch, capsys, stage, options, redone
):
    calls = calls_of(monkeypatch, Store, "_compute")
    assert mcqbook("verify", stage.key, *options) == 0
    assert capsys.readouterr().out == f"{stage.key}: identical\n"
    assert [one.name for _, one, _ in calls] == redone
    assert not runs.exists()


@pytest.mark.parametrize(
    ("shift", "verdict", "status"), [(1e-4, "within tolerance", 0), (0.5, "different", 3)]
)
def test_other_numbers_are_reported_with_a_hint(book, capsys, shift, verdict, status):
    record = Record.open(book / SCORES.folder_name)
    table = record.table("samples")
    table.at[2, "logits"] = table.at[2, "logits"] + np.float32(shift)
    info = record.info | {"hardware": record.info["hardware"] | {"name": "an abacus"}}
    (book / ".draft").mkdir()
    records.write(book / ".draft", record.folder, {"samples": table}, info)

    assert mcqbook("verify", SCORES.folder_name) == status
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith(f"{verdict} (tolerance 0.01)")
    assert lines[1].startswith("  samples.logits deviates by")
    assert lines[3].startswith("  name was an abacus, and is")


@pytest.mark.parametrize(
    ("before", "after", "deviation"),
    [
        ([[1.0, 3.0]], [[1.0, 4.0]], 0.25),
        ([np.nan, 1.0], [np.nan, 1.0], 0),
        ([1.0], [np.nan], np.inf),
        ([[1.0, 2.0]], [[1.0]], np.inf),
        ([[0, 1], [2, 3]], [[0, 1], [2, 4]], 0.5),
        ([["a b", "c"]] * 4, [["a b", "c"]] * 3 + [["a", "c"]], 0.25),
    ],
)
def test_deviations(before, after, deviation):
    assert verify._deviation(before, after) == deviation


def test_the_list_counts_a_models_training_in_the_cost(book, made, capsys):
    costs = {record.info["key"]: seconds for record, seconds in verify.candidates(Store())}
    assert costs[SCORES.key] == sum(made.find(s).info["seconds"] for s in (SCORES.model, SCORES))
    assert mcqbook("verify") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [*costs, "8"]


def test_a_record_that_cannot_be_verified_says_why(book, monkeypatch):
    assert "no record 'beef'" in mcqbook("verify", "beef")
    key = SCORES.key
    monkeypatch.setattr(Score, "version", 2)
    assert "another version of its stage" in mcqbook("verify", key)
