import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.attribution import erase
from lib.data import Question
from lib.errors import UserError
from lib.models import pretrained
from lib.models.inputs import PASSAGE, QUERY, RIGHT, WRONG, Assembler, query, spell_speaker


@pytest.fixture(scope="module", params=["tiny", "FacebookAI/roberta-base"])
def tokenizer(request):
    return pretrained.tokenizer(request.param)


def part(sequence, which):
    return tuple(i for i, p in zip(sequence.ids, sequence.parts, strict=True) if p == which)


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("Why did it stop?", r"Why did it stop? a \1 cat"),
        ("It stopped for   _  .", r"It stopped for a \1 cat ."),
        ("____ stopped it, not _ .", r"a \1 cat stopped it, not _ ."),
        ("It stopped for____.", r"It stopped for a \1 cat ."),
        ("What is max_size?", r"What is max_size? a \1 cat"),
    ],
)
def test_an_option_fills_the_first_blank_or_follows_the_stem(stem, expected):
    assert query(stem, r"a \1 cat") == expected


@pytest.mark.parametrize(
    ("stem", "option", "expected"),
    [
        (
            "The mill opens at  _  and bakes  _ .",
            "nine; bread",
            "The mill opens at nine and bakes bread .",
        ),
        ("_ a _ b __", "1;2；3", "1 a 2 b 3"),
        ("It opens at _ .", "nine; or ten", "It opens at nine; or ten ."),
        ("When?", "nine; ten", "When? nine; ten"),
        ("_ and _", "1;000; 2", "1;000; 2 and _"),
    ],
)
def test_an_option_with_a_part_for_each_blank_can_fill_them_all(stem, option, expected):
    assert query(stem, option, every_blank=True) == expected


def test_a_passage_of_unknown_tokens_gets_one_warning(capsys, monkeypatch):
    monkeypatch.delenv("MCQBOOK_QUIET", raising=False)
    assembler = Assembler(pretrained.tokenizer("tiny"), 64, False, False)
    for name, passage in (
        ("few", "the bus to the museum 门"),
        ("all", "磨坊九点开门。"),
        ("more", "门"),
    ):
        assembler.samples(Question(name, [passage], "a", ["b", "c"]))
    (line,) = capsys.readouterr().err.splitlines()
    assert "100% of the tokens in question all's passage are unknown" in line


def test_very_many_paragraphs_without_a_token_are_refused():
    question = Question("q", ["\u200b"] * 1000 + ["a"], "b", ["c", "d"])
    with pytest.raises(UserError, match="1,000 of its paragraphs hold nothing"):
        Assembler(pretrained.tokenizer("tiny"), 64, False, False).samples(question)


def test_only_speaker_tags_are_spelt_out():
    turns = ["M: Hi", "W:Hi", "F: Hi", "Mary: M: Hi"]
    assert list(map(spell_speaker, turns)) == ["man: Hi", "woman:Hi", "woman: Hi", "Mary: M: Hi"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    paragraphs=st.lists(st.text("abc xyzé.", min_size=1, max_size=40), min_size=1, max_size=6),
    limit=st.integers(24, 70),
    first=st.booleans(),
)
def test_the_window_holds_the_limit_and_never_cuts_the_query(tokenizer, paragraphs, limit, first):
    assembler = Assembler(tokenizer, limit, first, False)
    question = Question("q", paragraphs, "Who is it?", ["a", "the old man"], [0])
    (sample,) = assembler.samples(question)
    for variant in (sample, *(erase(sample, i) for i in range(len(sample.paragraphs)))):
        sequences = assembler.inputs(variant)
        assert max(len(sequence.ids) for sequence in sequences) <= limit
        assert len({part(sequence, PASSAGE) for sequence in sequences}) == 1
        asked = [tokenizer.decode(part(sequence, QUERY)).lower() for sequence in sequences]
        assert [text.split("?")[1].strip() for text in asked] == ["a", "the old man"]


def test_erasing_never_pulls_in_text_from_beyond_the_window(tokenizer):
    paragraphs = ["a b c", "d e f g h i j k l m n o p q r s t", "u v w"]
    assembler = Assembler(tokenizer, 14, False, False)
    (sample,) = assembler.samples(Question("q", paragraphs, "x", ["y", "z"], [0]))
    whole, erased = (
        tokenizer.decode(part(assembler.inputs(one)[0], PASSAGE))
        for one in (sample, erase(sample, 0))
    )
    assert len(sample.paragraphs) == 2
    assert len(assembler.inputs(sample)[0].ids) == 14 < sample.tokens
    assert whole == f"a b c {erased}"


def test_a_question_that_leaves_no_room_is_an_error(tokenizer):
    question = Question("long", ["a"], "a " * 30, ["a", "b"], [0])
    with pytest.raises(UserError, match=r"long.*max_tokens"):
        Assembler(tokenizer, 20, False, False).samples(question)


def test_options_judged_alone_are_a_sample_each(tokenizer):
    question = Question("q", ["a"], "b", ["c", "", "e"], [0, 2], multiple=True)
    samples = Assembler(tokenizer, 20, False, False).samples(question)
    assert [(s.option, s.label, len(s.queries)) for s in samples] == [
        (0, RIGHT, 1),
        (1, WRONG, 1),
        (2, RIGHT, 1),
    ]
