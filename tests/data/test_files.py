import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from lib import data
from lib.data import Question, sheets
from lib.errors import UserError

HEADER = "passage,question,A,B,C,answer\n"
CLEAN = (
    HEADER + '"Zoë sings.\nBo hums.",Who hums?,Zoë,Bo,None,B\nIt is cheap.,Price?,007,1.50,,1.50\n'
)
QUESTIONS = [
    Question("1", ("Zoë sings.", "Bo hums."), "Who hums?", ("Zoë", "Bo", "None"), (1,)),
    Question("2", ("It is cheap.",), "Price?", ("007", "1.50"), (1,)),
]
FIRST = (
    '{"passage": "Zoë sings.\\nBo hums.", "question": "Who hums?", '
    '"options": ["Zoë", "Bo", "None"], "answer": "B"}'
)
SECOND = (
    '{"Passage": ["It is cheap."], "question": "Price?", "A": "007", "B": 1.50, "answer": 1.50}'
)


@pytest.fixture
def save(tmp_path):
    def save(text, name="q.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


WAYS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "padded.csv": CLEAN.replace(",", ", "),
    "no-break-space.csv": CLEAN.replace(" ", "\xa0"),
    "headers.CSV": CLEAN.replace(HEADER, " Passage ,QUESTION,Option A,option_b,c,Answer,Notes\n"),
    "title.csv": "Quiz; week 3,,\n\n" + CLEAN + ",,,,,\n\n",
    "joined.csv": CLEAN.replace("It is", HEADER + "It is"),
    "lower-case.csv": CLEAN.replace(",B\n", ",b\n"),
    "loose-text.csv": CLEAN.replace(",B\n", ",BO\n"),
    "lines.jsonl": f"\ufeff{FIRST}\r\n\r\n{SECOND}",
    "array.json": f"[\n{FIRST},\n{SECOND}\n]",
}


@pytest.mark.parametrize("name", WAYS)
def test_files_as_people_save_them(save, name):
    assert data.read(save(WAYS[name], name)) == QUESTIONS


def test_rows_may_stop_after_their_last_option(save):
    [question] = data.read(save("passage,question,answer,A,B,C\np,q,NA,yes,NA\n"))
    assert (question.options, question.correct) == (("yes", "NA"), (1,))


@pytest.mark.parametrize("text", ["passage,question,A,B\np,q,x,y", HEADER + "p,q,x,y,,"])
def test_the_answer_may_be_unknown(save, text):
    assert data.read(save(text)) == [Question("1", ("p",), "q", ("x", "y"))]


def test_an_answer_may_stand_alone_for_writing_distractors(save):
    path = save("passage,question,answer\np,q,At noon\n")
    assert data.read(path, min_options=1) == [Question("1", ("p",), "q", ("At noon",), (0,))]
    with pytest.raises(UserError, match="row 2: a question needs 2 to 26 options"):
        data.read(path)


def line(**changes):
    return json.dumps({"passage": "p", "question": "q", "options": ["x", "y"]} | changes) + "\n"


REFUSED = {
    "no-option.csv": (CLEAN + "p,q,x,y,,C", "row 4: the answer 'C' is none of the 2 options"),
    "letter-or-text.csv": (HEADER + "p,q,the,a,an,a", "row 2: the answer 'a' is ambiguous"),
    "repeated.csv": (HEADER + "p,q,up,up,down,up", "row 2: the answer 'up' is ambiguous"),
    "gap.csv": (HEADER + "p,q,x,,z,C", "row 2: option B is empty"),
    "column-gap.csv": ("passage,question,A,C\np,q,x,z", "row 2: option B is empty"),
    "shifted.csv": (HEADER + "p,q,x,y,B", "row 2: expected 6 cells, found 5"),
    "comma.csv": (HEADER + "p, too,q,x,y,z,B", "row 2: expected 6 cells, found 7"),
    "quote.csv": (CLEAN + '"p,q,x,y,z,B\n', "row 4: a cell has a stray quotation mark"),
    "column.csv": ("Quiz\nbody,question,A,B\n", "row 2: no column is called 'passage'"),
    "twice.csv": ("passage,question,A,a\n", "row 1: two columns are called 'a'"),
    "misnamed.csv": ("passage,question,A,B,Right answer\np,q,x,y,A", "'Right answer'. Rename"),
    "blank.csv": (HEADER + ",q,x,y,z,A", "row 2: the passage is missing"),
    "empty.csv": (HEADER, "no questions"),
    "latin.csv": (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
    "utf16.csv": (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
    "long.csv": (HEADER + "p" * 200_000 + ",q,x,y,z,A", "row 2: .* too long"),
    "long.jsonl": (line(passage="word\n" * 26_000), "line 1: .* limit of 100,000 characters"),
    "many.jsonl": (line(options=["x"] * 27), "2 to 26 options, and this has 27"),
    "lines.jsonl": (line(passage="a\n" * 5001), "line 1: .* limit of 5,000 paragraphs"),
    "index.jsonl": (line(answer=3), "line 1: the answer '3' is none"),
    "nested.jsonl": (line(question={"text": "q"}), "line 1: the question is a list or an object"),
    "flat.jsonl": (line(options="x or y"), "line 1: the options are not a list"),
    "surrogate.jsonl": (line(question="\ud83d"), "line 1: .* not valid text"),
    "cut.jsonl": (line() + line()[:30], "line 2: this is not valid JSON"),
    "items.json": (f"[{line()}, 3]", "item 2: expected an object"),
    "race.txt": ('{"article": "p", "questions": ["q"]}', "departs from that format"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_gets_one_line_with_file_row_and_cause(save, name):
    text, message = REFUSED[name]
    path = save(text, name)
    with pytest.raises(UserError, match=message) as caught:
        data.read(path)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


def test_a_missing_or_huge_file(tmp_path):
    with pytest.raises(UserError, match="can't read it"):
        data.read(tmp_path / "q.csv")
    with (tmp_path / "q.csv").open("wb") as file:
        file.truncate(sheets.MAX_MEGABYTES * 10**6 + 1)
    with pytest.raises(UserError, match="limit of 250 MB"):
        data.read(tmp_path / "q.csv")


def test_the_benchmarks_formats(save):
    dream = [[["M: Tea?", "W: No."], [{"question": "q", "choice": ["x", "y"], "answer": "y"}], "d"]]
    race = {
        "id": "r",
        "article": "p",
        "questions": ["q"],
        "options": [["x", "y"]],
        "answers": ["A"],
    }
    answers = [{"text": "x", "isAnswer": True}, {"text": "y", "isAnswer": True}]
    paragraph = {
        "text": "<b>Sent 1: </b>One.<br><b>Sent 2: </b>Two.<br>",
        "questions": [{"question": "q", "answers": answers}],
    }
    multirc = {"data": [{"id": "m", "paragraph": paragraph}]}
    assert [data.read(save(json.dumps(d, indent=1), "q.txt")) for d in (dream, race, multirc)] == [
        [Question("d#0", ("M: Tea?", "W: No."), "q", ("x", "y"), (1,))],
        [Question("r#0", ("p",), "q", ("x", "y"), (0,))],
        [Question("m#0", ("One.", "Two."), "q", ("x", "y"), (0, 1), multiple=True)],
    ]


AWKWARD = [
    *QUESTIONS,
    Question("=1", ("- a list", '"Hi,"\the said;'), "@home?", ("=1+1", "'=1", "+2", "'tis"), (0,)),
    Question("letters", ("p",), "q", ("B", "A"), (0,)),
    Question("repeated", ("p",), "q", ("x", "x"), (1,)),
    Question("unknown", ("p",), "one\u2028two", ("x", "y")),
    Question("several", ("p",), "q", ("x", "", "z"), (0, 2), multiple=True),
    Question("none", ("p",), "q", ("x",), multiple=True),
]


@pytest.mark.parametrize("suffix", data.FORMATS)
def test_what_is_written_reads_back(tmp_path, suffix):
    data.write(tmp_path / f"new/q{suffix}", AWKWARD)
    assert data.read(tmp_path / f"new/q{suffix}") == AWKWARD


def test_no_written_cell_is_a_formula(tmp_path):
    sheets.write_rows(tmp_path / "q.csv", ["Text", "Score"], [["=1+1", -1], [" @x", None]])
    with (tmp_path / "q.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["Text", "Score"], ["'=1+1", "-1"], ["' @x", ""]]
    assert list(sheets.read_rows(tmp_path / "q.csv", ["Score"])) == [
        (2, {"text": "=1+1", "score": "-1"}),
        (3, {"text": " @x", "score": ""}),
    ]


def test_a_failed_write_keeps_the_old_file(save, tmp_path, monkeypatch):
    def fill_the_disk(self, content):
        self.write_text("half")
        raise OSError(28, "No space left on device")

    path = save(CLEAN)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(UserError, match="No space left"):
        data.write(path, AWKWARD)
    with pytest.raises(UserError, match=r"End it in \.csv"):
        data.write(tmp_path / "q.ods", AWKWARD)
    assert list(tmp_path.iterdir()) == [path]
    assert data.read(path) == QUESTIONS


def quiz(passages):
    return [
        Question(f"{p}-{n}", (f"Passage {p}",), "q", ("x", "y"), (n,))
        for p in range(passages)
        for n in range(2)
    ]


@pytest.mark.parametrize(("passages", "shares"), [(3, [1, 1, 1]), (50, [40, 5, 5])])
def test_a_file_is_split_by_passage_whatever_its_order(tmp_path, passages, shares):
    data.write(tmp_path / "a.csv", quiz(passages))
    data.write(tmp_path / "b.csv", reversed(quiz(passages)))
    splits = [data.load(tmp_path / "a.csv", split) for split in data.SPLITS]
    assert [len({q.passage_id for q in split}) for split in splits] == shares
    assert sum(map(len, splits)) == 2 * passages
    assert data.load(str(tmp_path / "b.csv"), "test") == splits[2][::-1]


def test_files_that_cannot_be_trained_on(save):
    with pytest.raises(UserError, match="a passage each, but the file has 2"):
        data.load(save(CLEAN), "train")
    with pytest.raises(UserError, match="1 of 3 questions have none, starting with id '3'"):
        data.load(save(CLEAN + "p,q,x,y,,"), "train")


def test_a_fingerprint_follows_the_content_and_not_the_path(tmp_path):
    def fingerprints(name, questions):
        data.write(tmp_path / name, questions)
        return {data.fingerprint(tmp_path / name, split) for split in data.SPLITS}

    first, *rest = quiz(5)
    before = fingerprints("a.csv", [first, *rest])
    assert len(before) == 3
    assert before == fingerprints("b.jsonl", [first, *rest])
    assert before.isdisjoint(fingerprints("a.csv", [replace(first, correct=(1,)), *rest]))


def test_rows_that_count_from_0_and_from_1_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("passage,question,A,B,C,answer\np,q,x,y,z,0\np,r,x,y,z,3\n")
    with pytest.raises(UserError, match=r"row 3.*counted from 0"):
        data.read(tmp_path / "a.csv")
