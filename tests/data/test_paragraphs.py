import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.data import paragraphs


def article(*lines):
    """Each line is given as the lengths of its sentences."""
    return "\n".join(" ".join("Word " * (n - 1) + "End." for n in line) for line in lines)


@pytest.mark.parametrize(
    ("lines", "lengths"),
    [
        ([[12], [10]], [12, 10]),
        ([[12], [9], [15]], [21, 15]),  # under 10 joins the one before
        ([[4], [12], [15]], [16, 15]),  # a short first one joins the next
        ([[30, 12]], [42]),  # 30 is not past 30
        ([[20, 11, 12]], [31, 12]),
        ([[31, 5]], [36]),  # split first, then join
        ([[80]], [80]),  # a sentence is never cut
        ([[12], [], [12]], [12, 12]),
        ([[3]], [3]),
        ([], []),
    ],
)
def test_the_papers_rule(lines, lengths):
    assert [len(p.split()) for p in paragraphs.split(article(*lines))] == lengths


def test_sentences():
    expected = [
        "Mr. J. Okafor paid 3.50 at 9 a.m. on Monday.",
        '"Why?" she asked.',
        '"It was cheap!"',
        "So did I.",
        "20 people saw it",
    ]
    assert paragraphs.sentences(" ".join(expected) + "\n\nThe end") == [*expected, "The end"]


def test_a_missing_space_ends_a_sentence_unless_told_otherwise():
    text = "Mrs.Lee left.She ran."
    assert paragraphs.sentences(text) == ["Mrs.Lee left.", "She ran."]
    assert paragraphs.sentences(text, glued=False) == [text]


PIECES = [" ", "\n", "\r\n", ".", "?", '"', "Mr. ", "went.She", "One two three four five six. "]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=20, max_size=120))
def test_no_word_is_lost_or_moved(pieces):
    text = "".join(pieces)
    split = paragraphs.split(text)
    assert " ".join(split).split() == text.split()
    assert len(split) <= 1 or min(len(p.split()) for p in split) >= 10
    assert "".join("".join(paragraphs.sentences(text)).split()) == "".join(text.split())
