"""`mcqbook questions` and `mcqbook score`."""

import json

import pytest

from lib import data, records
from lib.data import sheets, submissions
from lib.data.triplet import detokenise
from lib.errors import UserError
from lib.experiments import distractor_plans
from lib.experiments.lab import Lab
from lib.records import Record
from lib.stages import publishing
from lib.stages.submitted import Submitted
from tests.support import mcqbook

CHANGES = {"systems": "[HMD-Net]", "seeds": "[0]", "train": "{size: 9}", "exam_attributed": "1"}
SMOKE = ["--profile=smoke", *(f"--set={name}={value}" for name, value in CHANGES.items())]


def save(path, rows):
    path.write_text(
        "".join(json.dumps({"id": k, "distractors": v}) + "\n" for k, v in rows.items())
    )
    return path


def test_a_systems_own_text_gets_its_own_row(tmp_path, capsys):
    lab = Lab.open("smoke", changes=CHANGES)
    run = distractor_plans.run(lab.profile.distractors, "sample", "HMD-Net")
    lab.compute([run.metrics])
    rows = lab.table(run.outputs, "questions")[["id", "jaccard"]].to_numpy()
    file = save(tmp_path / "a.jsonl", {k: [detokenise(x).capitalize() for x in v] for k, v in rows})
    capsys.readouterr()
    assert mcqbook("score", file, *SMOKE, "--json", "--exam") == 0
    scores = json.loads(capsys.readouterr().out)
    assert {"mean BLEU", "ROUGE-L", "BERT-CS", "reader fooled (%)"} <= scores.keys()
    for row in scores.values():
        assert row["Yours"] == row["HMD-Net"] and set(row["Paired difference"].values()) == {0}
    assert scores["BLEU-1"]["Yours"]["value"] > 0

    named = Lab.open("smoke", "read", CHANGES, submitted={"mine": str(file)})
    means = named.results("distractor_results").query("quantity == 'mean BLEU' and position.isna()")
    assert means.set_index("system").at["mine", "value"] == scores["mean BLEU"]["Yours"]["value"]
    (stage,) = distractor_plans.submitted(named.profile.distractors, "sample").values()
    assert publishing.own(stage) == ["a.jsonl"] and str(tmp_path) not in str(
        named.record(stage).info
    )


def test_published_text_is_tokenised_back_to_itself():
    tables = [Record.open(x).table("questions") for x in records.published_folder().glob("distr*")]
    texts = {text for table in tables for three in table["jaccard"] for text in three}
    assert len(texts) > 10_000
    changed = [x for x in texts if submissions.as_scored(detokenise(x)) != x]
    assert len(changed) < len(texts) / 1000  # runs of tokens that no prose gives, such as "' 's"
    assert submissions.as_scored("Mr. Li didn't pay $3,000.") == "mr. li did n't pay $ 3,000 ."


def test_a_published_systems_text_gives_its_published_row(tmp_path):
    if not all(map(data.available, ("race", "glove.6B"))):
        pytest.skip("needs RACE and GloVe in the data folder")
    setup = Lab.open("cpu").profile.distractors
    run, lab = distractor_plans.run(setup, "race-dg", "HSA"), Lab.open("cpu")
    rows = lab.table(run.outputs, "questions")[["id", "jaccard"]].to_numpy()
    file = save(tmp_path / "a.jsonl", {k: [*map(detokenise, v)] for k, v in rows})
    quick = {
        "outputs": Submitted(file=str(file)),
        "meteor": False,
        "glove": None,
        "encoder": "tiny",
    }
    lab.compute([mine := run.metrics.model_copy(update=quick)])
    for metric in ("BLEU-1", "BLEU-4", "ROUGE-L"):
        assert lab.record(mine).summary[metric] == lab.record(run.metrics).summary[metric]


def test_the_exported_questions_hide_the_wrong_options_and_ids_must_match(tmp_path, capsys):
    assert mcqbook("questions", "--output", tmp_path / "test.xlsx", *SMOKE) == 0
    exported = {q.id: q.options for q in data.read(tmp_path / "test.xlsx", 1)}
    test = data.load("sample", "test")
    assert exported == {q.id: (q.options[q.correct[0]],) for q in test}
    rows = {name: ["By bus."] for name in exported}
    assert mcqbook("score", save(tmp_path / "a.jsonl", rows), *SMOKE) == 0
    assert "not run" in capsys.readouterr().out  # HMD-Net, which nobody asked to train
    del rows[test[0].id]
    error = mcqbook("score", save(tmp_path / "a.jsonl", rows | {"x": []}), *SMOKE)
    assert f"lacks: 1, such as {test[0].id!r}" in error and "questions: 1, such as 'x'" in error


def test_a_table_reads_like_json_and_faults_are_named(tmp_path):
    expected = submissions.read(save(tmp_path / "a.jsonl", {"007": ["=a", "b"], "8": []}))
    assert expected == {"007": ("=a", "b", ""), "8": ("", "", "")}
    for name in ("a.csv", "a.xlsx"):
        header = ["Distractor 2", "ID", "Distractor 1"]
        sheets.write_rows(tmp_path / name, header, [["b", "007", "=a"], ["", "8", ""]])
        assert submissions.read(tmp_path / name) == expected
    for text, cause in [
        ('{"id": 1, "distractors": "a"}', "no list of distractors"),
        ('{"id": 1, "wrong": ["a"]}', "'wrong'"),
        ('{"distractors": ["a"]}', "no id"),
        ('{"id": 1, "distractors": [["a"]]}', "not texts"),
        ('{"id": 1, "distractors": ["a", "b", "c", "d"]}', "has 4"),
        ('{"id": 1, "distractors": []}' * 2, "twice"),
    ]:
        (tmp_path / "bad.jsonl").write_text(text)
        with pytest.raises(UserError, match=cause):
            submissions.read(tmp_path / "bad.jsonl")
