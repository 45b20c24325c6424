import json

import pytest

from lib.data import Question, distractors
from lib.data.triplet import Triplet, as_prose, detokenise, tokenise
from lib.errors import UserError


def triplet(question="Why did Ana stay?", answer="She was tired.", passage="Ana stayed home."):
    return Triplet.of(Question("q", (passage,), question, (answer, "It rained."), (0,)))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Mr. Li can't pay $3,000.", "Mr. Li ca n't pay $ 3,000 ."),
        ('She\'s said "well-made" (twice)!', 'She \'s said " well - made " ( twice ) !'),
        ("The girls' U.S. trip is at 7:30.", "The girls ' U.S. trip is at 7:30 ."),
    ],
)
def test_tokenising_is_undone_by_detokenising(text, tokens):
    assert tokenise(text) == tokens
    assert detokenise(tokens) == text


def test_prose_restores_names_but_not_sentence_openers():
    source = triplet(passage="Rain fell on Oslo. So Ana stayed.")
    assert (
        as_prose("ana and i do n't like oslo rain .", source) == "Ana and I don't like Oslo rain."
    )


@pytest.mark.parametrize(
    ("question", "kept"),
    [
        ("Ana stayed because  _  .", "Ana stayed because"),
        ("Ana is____", "Ana is"),
        ("_ stayed.", None),
        ("Ana _ home.", None),
        ("_ .", None),
    ],
)
def test_only_a_final_blank_is_allowed(question, kept):
    found = distractors.keep([triplet(question)], distractors.no_inner_blank)
    assert [one.question for one in found] == ([kept] if kept else [])


def test_a_question_needs_its_answer():
    with pytest.raises(UserError, match="q has no answer"):
        Triplet.of(Question("q", ("Text.",), "Why?", ("a", "b")))


def test_content_words_must_occur_five_times():
    source = triplet(passage="The cat and the cat and the Cat saw the dog, the dog and the owl.")
    assert distractors.draws_on_article(source, "a cat or a dog")
    assert not distractors.draws_on_article(source, "the cat and the owl .")


@pytest.mark.parametrize(
    ("text", "alone"),
    [
        ("All of the above.", False),
        ("Both A and B", False),
        ("B and C.", False),
        ("None above", False),
        ("Both a cat and a dog", True),
        ("Vitamins A and C.", True),
        ("All of a sudden", True),
    ],
)
def test_distractors_that_refer_to_other_options(text, alone):
    assert distractors.stands_alone(triplet(), tokenise(text)) == alone


def test_length_limits():
    source = triplet()  # 4 + 5 + 4 tokens
    assert distractors.long_enough(source, "a b c")
    assert not distractors.long_enough(source, "a b")
    assert not distractors.long_enough(triplet(answer="Tired."), "a b c")
    assert [distractors.within(cap)(source, "a b") for cap in (15, 16)] == [False, True]
    assert not distractors.within(550)(triplet(passage="Go on. " * 40), "a b")


def test_repeats_and_the_answer_are_no_distractors():
    question = Question("q", ("Text.",), "Which?", ("tea", "Tea", "milk", "milk", ""), (0,))
    assert distractors.without_repeats([Triplet.of(question)])[0].distractors == ("milk",)


def test_the_released_files_are_grouped_by_question(tmp_path):
    row = {"sent": [["a", "b"], ["c"]], "question": ["why"], "answer_text": ["so"]}
    rows = [
        row | {"id": {"file_id": "7.txt", "question_id": n}, "distractor": [word, "."]}
        for n, word in [(0, "x"), (1, "y"), (0, "z")]
    ]
    (tmp_path / "race_dev_original.json").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "race_dev_updated.json").write_text(json.dumps(rows[0]))
    (tmp_path / "race_test.json").write_text("{}")
    first, second = distractors.official(tmp_path, "dev")
    assert (first.id, first.sentences, first.distractors) == (
        "7.txt#0",
        ("a b", "c"),
        ("x .", "z ."),
    )
    assert distractors.statistics([first, second])["avg_distractors_per_question"] == 1.5
    for split, cause in [("test", "not in the format"), ("train", "no train split")]:
        with pytest.raises(UserError, match=cause):
            distractors.official(tmp_path, split)
