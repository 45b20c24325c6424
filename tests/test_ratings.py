"""Rating sheets: exported, filled in by a rule, saved as spreadsheets do, and tallied."""

import csv
import re
from dataclasses import replace

import pandas as pd
import pytest

from lib import data
from lib.data import sheets
from lib.errors import UserError
from lib.experiments.lab import Lab
from lib.models.hmd.switches import PROPOSED, title
from lib.tools import ratings
from tests.support import mcqbook

WORD = dict(zip(PROPOSED, ["one", "two", "three", "four", "five", "five more"], strict=True))
STARS = {"One": 1, "Two": 2, "Three": 3, "Four": 4, "Five": 5, "Five more": 5}


@pytest.fixture
def lab(monkeypatch):
    """Each system writes its own word for every question."""
    ids = [question.id for question in data.load("sample", "test")]

    def table(_, stage, name):
        word = WORD[title(stage.model.generator.switches)]
        return pd.DataFrame({"id": ids, "jaccard": [[word, "=", "="]] * len(ids)})

    monkeypatch.setattr(Lab, "table", table)
    return Lab.open("smoke", "read")


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows([rows[0].keys(), *(row.values() for row in rows)])


def study(lab, folder, protocol):
    """Set 1 votes for HMD-Net and set 2 for SMD. Grammar gets the distractor's own number."""
    files = ratings.export(lab, folder, protocol, questions=6, sets=2, raters=2)
    for path in files:
        rows, first = read(path), path.name.startswith("set1")
        for row in rows:
            if protocol == "comparative":
                wanted = "Three" if first else "Two"
                row["choice"] = next(x for x in "ABCD" if row[x].capitalize() == wanted)
            else:
                row["grammaticality"] = STARS[row["distractor"].capitalize()]
                row["distractibility"] = 2 if first else 4
        save(path, rows)
    return files


def count(folder, **options):
    return ratings.tally(folder / "key.csv", [folder], **options).set_index("System")


def test_sheets_are_blind_and_shuffled(lab, tmp_path):
    files = ratings.export(lab, tmp_path / "a", "comparative")
    assert len(files) == 30
    assert not any(re.search("HMD|SMD|BERT", path.read_text("utf-8")) for path in files)
    rows = [row for path in files for row in read(path)]
    assert len(rows) == 3 * 18
    assert all(len({row[letter].lower() for row in rows}) == 4 for letter in "ABCD")


def test_a_users_text_is_shown_as_typed_and_stays_text(lab, tmp_path):
    typed = {"text": "Is\x1b 3-2 (a/b)?", "options": ("=1+1", "b", "c"), "correct": (0,)}
    questions = [
        replace(question, paragraphs=("@SUM(A1)", f"-{n % 3}"), **typed)
        for n, question in enumerate(data.load("sample", "test"))
    ]
    data.write(tmp_path / "own.jsonl", questions)
    own = Lab.open("smoke", "read", {"dataset": tmp_path / "own.jsonl"})
    row = read(ratings.export(own, tmp_path / "a", "comparative")[0])[0]
    assert re.fullmatch(r"'@SUM\(A1\)\n-\d", row["passage"])
    assert (row["question"], row["answer"]) == ("Is  3-2 (a/b)?", "'=1+1")


def test_votes_and_ratings_go_back_to_their_systems(lab, tmp_path):
    for protocol in ratings.PROTOCOLS:
        study(lab, tmp_path / protocol, protocol)
    votes, means = count(tmp_path / "comparative"), count(tmp_path / "quantitative")
    assert votes[["Votes, set 1", "Votes, set 2"]].T.to_numpy().tolist() == [
        [0, 6, 0, 0],
        [6, 0, 0, 0],
    ]
    assert list(means["Grammaticality, set 2"]) == [1, 2, 3, 4, 5, 5]
    assert list(means.loc["SMD"]) == [2, 2, 2, 4, 12]
    assert list(means.reset_index())[:-1] == list(ratings.published("quantitative"))


@pytest.mark.parametrize("protocol", ratings.PROTOCOLS)
def test_sheets_as_people_save_them_give_the_same_tally(lab, tmp_path, protocol):
    files = study(lab, tmp_path / "a", protocol)
    expected, columns = count(tmp_path / "a"), ratings.PROTOCOLS[protocol].columns
    styles = [" {} ", "（{}）", "{}."] if protocol == "comparative" else [" {} ", "{}.0", "{},0"]
    for path, style, delimiter in zip(files, styles, ";\t,", strict=False):
        rows = [row | {c: style.format(row[c].lower()) for c in columns} for row in read(path)]
        rows = [{"Notes": "ok"} | {k.title(): v for k, v in row.items()} for row in rows[::-1]]
        save(path, rows, delimiter=delimiter)
        path.with_name(f"{path.stem} (done).CSV").write_bytes(b"My ratings\r\n" + path.read_bytes())
        path.unlink()
    rows = read(files[-1])
    sheets.write_rows(files[-1].with_suffix(".xlsx"), [*rows[0]], [[*r.values()] for r in rows])
    files[-1].unlink()
    ratings.export(lab, tmp_path / "a" / "blank", protocol, questions=6, sets=2, raters=2)
    (tmp_path / "a" / "blank" / "key.csv").unlink()
    pd.testing.assert_frame_equal(count(tmp_path / "a"), expected)


@pytest.mark.parametrize(
    ("protocol", "change", "cause"),
    [
        ("comparative", {"choice": "E"}, "choice is 'E'. Give one of the letters A, B, C, D"),
        ("comparative", {"choice": "A or B"}, "choice is 'A or B'"),
        ("comparative", {"choice": ""}, r"no sheet rates \S+ \(1 of 12 items"),
        ("comparative", {"item": "BBBB-1-2"}, "has no item 'BBBB-1-2'"),
        ("quantitative", {"grammaticality": "6"}, "from 1 to 5"),
        ("quantitative", {"grammaticality": "3.5"}, "a whole number"),
        ("quantitative", {"distractibility": ""}, "distractibility is empty"),
    ],
)
def test_a_fault_names_file_row_and_cause(lab, tmp_path, protocol, change, cause):
    path = study(lab, tmp_path / "a", protocol)[0]
    rows = read(path)
    save(path, [rows[0], rows[1] | change, *rows[2:]])
    message = mcqbook("tally", tmp_path / "a" / "key.csv", tmp_path / "a" / "sheets")
    assert re.fullmatch(rf"Error: .*set1-rater01.csv, row 3: .*{cause}.*", message)


def test_no_rating_counts_twice_or_under_another_key(lab, tmp_path):
    path = study(lab, tmp_path / "a", "comparative")[0]
    ratings.export(lab, tmp_path / "b", "comparative", questions=6, sets=2, seed=1)
    with pytest.raises(UserError, match="key of the same export"):
        ratings.tally(tmp_path / "b" / "key.csv", [path])
    save(path.with_name("z.csv"), read(path))
    with pytest.raises(UserError, match=r"z.csv, row 2: .* also rated in .*rater01.csv, row 2"):
        count(tmp_path / "a")


def test_a_changed_key_is_refused(lab, tmp_path):
    study(lab, tmp_path / "a", "comparative")
    first, *rest = read(key := tmp_path / "a" / "key.csv")
    save(key, [first | {"set": "n/a"}, *rest])
    with pytest.raises(UserError, match="row 2: this is not a row of the exported key"):
        count(tmp_path / "a")


def test_a_partial_tally_drops_the_whole_unfinished_question(lab, tmp_path):
    path = study(lab, tmp_path / "a", "quantitative")[0]
    save(path, read(path)[1:])
    assert list(count(tmp_path / "a", partial=True)["Judgements"]) == [11] * 6


def test_filled_sheets_are_never_overwritten(lab, tmp_path):
    path = study(lab, tmp_path / "a", "comparative")[0]
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(tmp_path / "a")
    for name in ("a", "new/../a", "link", "new/../link"):
        message = mcqbook("sheets", "comparative", tmp_path / name, "--profile=smoke")
        assert "is not an empty folder" in message
    assert path.read_bytes() == before


def test_sheets_need_a_corpus(tmp_path):
    message = mcqbook("sheets", "comparative", tmp_path / "a", "--set", "datasets=dream")
    assert "no corpus" in message and "\n" not in message


def test_the_sign_test():
    votes = pd.DataFrame({"System": ["a", "b", "c"], "Votes, set 1": [1, 4, 0]})
    assert re.search("b has 4 votes and a has 1.* 38% ", ratings.margin(votes))  # 2 × 6 / 32
