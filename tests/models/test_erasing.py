"""Distractors by erasure: the rules of form, and the steps with a reader whose mind is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lib import data
from lib.data import Question
from lib.models import erasing, forms, pretrained, rejecting
from lib.models.prompted import PromptedReader

PASSAGE = "Ana missed the ferry.", "So Ana travelled by bus.", "Her brother came by tram."
QUESTION = Question("q", PASSAGE, "How did Ana travel?", ("By bus.",), (0,))


class Scripted(PromptedReader):
    """It knows the bus from the second sentence. It can't choose between a bus and a coach, and
    infers that whoever goes by bus goes by road."""

    def __init__(self, offered=("coach", "the bus", "road", "air", "air mail", "car")):
        super().__init__(pretrained.TINY_T5)
        self.offered, self.asked = offered, []

    def score(self, prompts):
        return [np.array(self._logits(prompt), float) for prompt in prompts]

    def _logits(self, p):
        if p.instruction == "Premise:":
            return [5, 0, 0] if "road" in p.query else [0, 0, 5]
        if p.option is not None:
            return [4 * (PASSAGE[1] in p.paragraphs), 0]
        return [5 * ("bus" in x or "coach" in x) + 4 * ("car" in x) for x in p.question.options]

    def write(self, prompts, length, opening="", beam=1, temperature=0, until=""):
        self.asked += [(prompt.paragraphs, temperature) for prompt in prompts]
        if prompts[0].instruction == erasing.LIST:
            return [["(iii).", "By busB By"]]
        if prompts[0].instruction == erasing.WRONG:
            return [[f" {word}" for word in self.offered]]
        words = {PASSAGE[0]: " ferry", PASSAGE[1]: " bus", PASSAGE[2]: " tram"}
        return [[words[prompt.paragraphs[0]]] for prompt in prompts]


def test_the_evidence_is_erased_and_what_the_reader_cannot_reject_is_dropped():
    reader = Scripted()
    assert erasing.distractors(reader, QUESTION) == [
        ("By ferry.", 0, 5),
        ("By tram.", 2, 5),
        ("By air.", None, 5),
    ]
    assert all(PASSAGE[1] not in read and heat < 1 for read, heat in reader.asked)


def test_a_narrow_margin_fills_a_gap_and_a_gap_is_tried_again():
    narrow, short = Scripted(["car", "coach", "road"]), Scripted(["coach", "road"])
    assert erasing.distractors(narrow, QUESTION)[2:] == [("By car.", None, 1)]
    assert len(erasing.distractors(short, QUESTION)) == 2
    hottest = [max(heat for _, heat in reader.asked) for reader in (narrow, short)]
    assert hottest == [*erasing.TEMPERATURES]


def test_a_question_that_asks_for_the_false_option_gets_true_ones():
    question = replace(QUESTION, text="Which way did Ana NOT travel?", options=("By air.",))
    kept = rejecting.checked(Scripted(), question, [["By tram", "By road"]])
    assert [one.text for one in kept] == ["By road."]


@pytest.mark.parametrize(
    ("question", "affirmed"),
    [
        ("Which of these is NOT true?", "Which of these is true?"),
        ("Which statement is wrong?", "Which statement is true?"),
        ("She likes all of them except _ .", "She likes all of them such as _ ."),
        ("Why did Ana not come?", "Why did Ana not come?"),
        ("What was wrong with the bus?", "What was wrong with the bus?"),
    ],
)
def test_which_questions_ask_for_the_false_option(question, affirmed):
    assert forms.affirmed(question) == affirmed
    assert forms.asks_for_false(question) == (question != affirmed)


@pytest.mark.parametrize(
    ("question", "option", "statement"),
    [
        ("Ana went by  _  .", "bus.", "Ana went by bus ."),
        ("_ went by bus.", r"Ana\1", r"Ana\1 went by bus."),
        ("How did she go? _", "By bus.", "How did she go? By bus."),
        ("Which is true?", "Ana went by bus.", "Ana went by bus."),
        ("Why?", "Because it was late.", "Why? Because it was late."),
    ],
)
def test_what_an_option_asserts(question, option, statement):
    assert forms.statement(question, option) == statement


def test_an_option_takes_the_answers_case_and_ending():
    assert forms.like(", The tram . .", "the bus") == "the tram"
    assert forms.like("Bo's tram", "the bus.") == "Bo's tram."
    assert forms.like(" . ", "Bus.") == ""


def test_other_names():
    passage = ["Then Ana met Bob Lee.", "Later she saw Cleo, and Cleo waved. It was later."]
    assert [*forms.other_names("With Ana.", passage)] == ["With Cleo.", "With Bob Lee."]
    assert not [*forms.other_names("Later.", passage)]


def test_a_margin_is_the_lower_of_two_orders():
    reader = Scripted()
    reader.score = lambda _: [np.array([6.0, 1, 5]), np.array([0.0, 3, 4])]
    assert rejecting.margins(reader, QUESTION, ["a", "b"]) == [1, 1]


@pytest.mark.parametrize(
    ("answer", "good", "bad"),
    [
        ("By bus.", ["On foot", "Not by bus"], ["by buses", "(C).", "b)", "", "By _", "a " * 6]),
        ("Two", ["three", "20"], ["2", "Some"]),
        ("He is at home.", ["He isn't at home."], ["Home", "He is at his home now"]),
        ("Ana's mother", ["Ana's father"], ["Ana", "Travel", "None of the above"]),
        ("A ticket", ["A peacock", "An assistant"], ["A dick", "A Quiet", "A a tram"]),
    ],
)
def test_what_fits_an_answer(answer, good, bad):
    question = replace(QUESTION, options=(answer,))
    assert [text for text in (*good, *bad) if forms.fits(text, question)] == good


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("$300", ["$250", "$400", "$200"]),
        ("In 1990.", ["In 1991.", "In 1989.", "In 1992."]),
        ("Two cats", ["five cats", "three cats", "one cats"]),
        ("12,000", ["13,000", "11,000", "14,000"]),
        ("By bus", []),
    ],
)
def test_other_numbers(answer, expected):
    assert [*forms.other_numbers(answer, ["Five cost $250."])][:3] == expected


def test_only_a_final_blank_has_a_lead_in():
    stems = "It rained. She went by  _  .", "_ went by bus.", "A _ and a _ .", "Who went? _"
    assert [*map(forms.lead_in, stems)] == ["She went by", "", "", ""]


@pytest.mark.parametrize("kind", [pretrained.TINY_T5, pretrained.TINY_LLAMA])
def test_replies_follow_the_opening_and_are_those_of_each_prompt_alone(kind):
    reader = PromptedReader(kind)
    prompts = [reader.samples_of(q)[0] for q in data.load("sample", "test")[2:4]]
    assert reader.write(prompts, 3, "the") == [[], []]  # a random model doesn't end in time
    stops = [3, *range(200, len(reader.tokenizer))]
    reader.model.generation_config.eos_token_id = stops
    reader.model.generation_config.pad_token_id = 0
    reader.model.lm_head.weight.data[:200] *= torch.linspace(0, 0.5, 200)[:, None]
    together = reader.write(prompts, 6, "by")
    assert together == [reader.write([prompt], 6, "by")[0] for prompt in prompts]
    assert together != reader.write(prompts, 6, "the") and all(together)
    state = torch.get_rng_state()
    sampled = reader.write(prompts, 6, "by", 4, temperature=1)
    assert torch.equal(state, torch.get_rng_state()) and len({*sampled[0]}) > 1
    torch.manual_seed(7)
    assert sampled == reader.write(prompts, 6, "by", 4, temperature=1)


@pytest.mark.parametrize("kind", [pretrained.TINY_T5, pretrained.TINY_LLAMA])
@pytest.mark.parametrize(
    ("opening", "whole", "replies"),
    [
        ("B", "Button for it", []),
        ("B", "B a button", [" a button"]),
        ("I", "I'm late", ["'m late"]),
        ("", "Button", ["Button"]),
    ],
)
def test_a_reply_may_not_lengthen_the_openings_last_word(
    kind, opening, whole, replies, monkeypatch
):
    reader = PromptedReader(kind)
    prompts, decoded = reader.samples_of(QUESTION), iter([opening, f"{whole}\n"])
    monkeypatch.setattr(reader.tokenizer, "decode", lambda *_, **__: next(decoded))
    assert reader.write(prompts, 3, opening) == [replies]
