import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from lib import data
from lib.data import Question, benchmarks, sources
from lib.errors import UserError


def official(name, *splits):
    if not data.available(name):
        pytest.skip(f"{name} is not in the data folder: set MCQBOOK_DATA")
    return [question for split in splits for question in data.load(name, split)]


def sizes(questions):
    return len({q.id.rpartition("#")[0] for q in questions}), len(questions)


def test_dream():
    splits = [official("dream", split) for split in data.SPLITS]
    assert list(map(sizes, splits)) == [(3869, 6116), (1288, 2040), (1287, 2041)]
    questions = official("dream", *data.SPLITS)
    assert len({q.id for q in questions}) == len(questions)
    assert max(len(q.paragraphs) for q in questions) == 48


def test_race():
    splits = [official("race", split) for split in data.SPLITS]
    middle, high = (
        [sizes([q for q in split if q.id.startswith(level)]) for split in splits]
        for level in ("middle", "high")
    )
    assert [count for _, count in middle] == [25421, 1436, 1436]
    assert [count for _, count in high] == [62445, 3451, 3498]
    with_questions = sum(count for count, _ in middle + high)
    assert with_questions == 6409 + 368 + 362 + 18728 + 1021 + 1045 - 2

    questions = official("race", *data.SPLITS)
    assert len({q.id for q in questions}) == len(questions)
    distinct = Counter(len(set(q.options)) for q in questions)
    assert (len(questions) - distinct[4], distinct[1]) == (55, 19)
    assert all(q.paragraphs and all(q.paragraphs) for q in questions)  # stubs, empty lines


def test_multirc():
    splits = [official("multirc", split) for split in ("train", "dev")]
    assert list(map(sizes, splits)) == [(456, 5131), (83, 953)]
    assert [sum(len(q.options) for q in split) for split in splits] == [27243, 4848]
    questions = splits[0] + splits[1]
    assert len({q.id for q in questions}) == len(questions)
    counts = [len(q.options) for q in questions]
    assert (min(counts), max(counts)) == (1, 21)
    assert sum(not q.correct for q in questions) == 26
    assert sum(not all(map(str.strip, q.options)) for q in questions) == 3
    assert any(" " in q.id for q in questions)
    assert all(q.multiple and "<b" not in "".join(q.paragraphs) for q in questions)


def test_unpacked_multirc_is_accepted_until_it_is_edited(tmp_path, monkeypatch):
    packed = official("multirc", "dev")
    files = {
        name: b"".join(lines) for name, lines in sources.members(sources.fetch("multirc"), "dev_*")
    }
    for home, word in ("same", b"true"), ("edited", b"false"):
        (tmp_path / home / "splitv2").mkdir(parents=True)
        [content] = files.values()
        (tmp_path / home / "splitv2/dev_83-fixedIds.json").write_bytes(
            content.replace(b"true", word, 1)
        )
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path / "same"))
    assert data.load("multirc", "dev") == packed
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path / "edited"))
    with pytest.raises(UserError, match=r"splitv2 .* 953 dev questions differ.* Delete it"):
        data.load("multirc", "dev")


def write_exam(path, name):
    exam = {
        "id": name,
        "article": "The ferry\n\nsails at noon.",
        "questions": ["It sails at  _ ."],
        "options": [["dawn", "noon", "dusk"]],
        "answers": ["B"],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(exam))


def test_packed_race_equals_unpacked(tmp_path):
    for member in "dev/middle/1", "dev/high/2", "dev/high/10", "test/high/3":
        write_exam(tmp_path / "RACE" / f"{member}.txt", "".join(member.split("/")[1:]) + ".txt")
    (tmp_path / "RACE/dev/high/._2.txt").write_bytes(b"\0left by macOS")
    shutil.make_archive(tmp_path / "RACE", "gztar", tmp_path, "RACE")
    packed = benchmarks.parse("race", "dev", tmp_path / "RACE.tar.gz")
    assert packed == benchmarks.parse("race", "dev", tmp_path / "RACE")
    assert [q.id for q in packed] == ["high10.txt#0", "high2.txt#0", "middle1.txt#0"]


def test_race_c(tmp_path, monkeypatch):
    for split in "train", "dev":
        write_exam(tmp_path / "data" / split / "1.txt", "1.txt")
    (tmp_path / "data/train/2.txt").write_text("{}")
    shutil.make_archive(tmp_path / "race-c/data", "zip", tmp_path, "data")
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path))
    passage, options = ("The ferry sails at noon.",), ("dawn", "noon", "dusk")
    assert data.load("race-c", "dev") == [
        Question("college-dev-1.txt#0", passage, "It sails at  _ .", options, (1,))
    ]
    with pytest.raises(UserError, match=r"train/2\.txt is not in the format"):
        data.load("race-c", "train")
    with pytest.raises(UserError, match="no test split"):
        data.load("race-c", "test")


def test_fingerprints_are_fixed_and_need_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path / "none"))
    golden = {
        "dream": "ab437d98e12cd435",
        "race": "b11fc3e5f0f36375",
        "multirc": "07a62ddac8ea1639",
        "race-c": "5c3a51a6d5c653e5",
        "sample": "c1dfdc95e03453e7",
    }
    assert {name: data.fingerprint(name, "dev") for name in (*data.BENCHMARKS, "sample")} == golden
    assert not any(map(data.available, data.BENCHMARKS))
    assert not data.folder().exists()


def test_the_sample():
    assert [len(data.load("sample", split)) for split in data.SPLITS] == [84, 18, 18]


@pytest.mark.parametrize("function", [data.load, data.fingerprint])
@pytest.mark.parametrize(
    ("name", "split", "message"),
    [
        ("draem", "dev", "dream, race, multirc, race-c or sample"),
        ("sample", "validation", "train, dev or test"),
        ("multirc", "test", "not public"),
    ],
)
def test_what_does_not_exist(function, name, split, message):
    with pytest.raises(UserError, match=message):
        function(name, split)


def test_importing_loads_no_heavy_package():
    code = "import sys, lib.data; print(*{'torch', 'pandas', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
