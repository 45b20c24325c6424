"""Distractors by erasure: the rules of form, and the steps with a reader whose mind is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lib import data
from lib.data import Question
from lib.models import erasing, forms, pretrained
from lib.models.prompted import PromptedReader

PASSAGE = "Ana missed the ferry.", "So Ana travelled by bus.", "Her brother came by tram."
QUESTION = Question("q", PASSAGE, "How did Ana travel?", ("By bus.",), (0,))


class Scripted(PromptedReader):
    """It knows the bus from the second sentence, and thinks that a coach is a bus."""

    def __init__(self):
        super().__init__(pretrained.TINY_T5)
        self.asked = []

    def score(self, prompts):
        return [
            np.array([4.0 * (PASSAGE[1] in p.paragraphs), 0])
            if p.option is not None
            else np.array([5.0 * ("bus" in x or "coach" in x) for x in p.question.options])
            for p in prompts
        ]

    def write(self, prompts, length, opening="", beam=1):
        self.asked += [(prompt.paragraphs, opening) for prompt in prompts]
        if prompts[0].instruction == erasing.WRONG:
            return [["By coach", "(iii).", "by the bus", "By air", "By air mail", "By car"]]
        words = {PASSAGE[0]: "By ferry", PASSAGE[1]: "By bus", PASSAGE[2]: "by tram"}
        return [[words[prompt.paragraphs[0]]] for prompt in prompts]


def test_the_evidence_is_erased_and_what_the_reader_cannot_reject_is_dropped():
    reader = Scripted()
    assert erasing.distractors(reader, QUESTION) == [
        ("By ferry.", 0, 5),
        ("By tram.", 2, 5),
        ("By air.", None, 5),
    ]
    assert all(PASSAGE[1] not in read and opening == "By" for read, opening in reader.asked)


def test_a_margin_is_the_lower_of_two_orders():
    reader = Scripted()
    reader.score = lambda _: [np.array([6.0, 1, 5]), np.array([0.0, 3, 4])]
    assert erasing.margins(reader, QUESTION, ["a", "b"]) == [1, 1]


@pytest.mark.parametrize(
    ("answer", "good", "bad"),
    [
        ("By bus.", ["On foot", "Not by bus"], ["by buses", "(C).", "b)", "", "By _", "a " * 6]),
        ("Two", ["three", "20"], ["2", "Some"]),
        ("He is at home.", ["He isn't at home."], ["Home", "He is at his home now"]),
        ("Ana's mother", ["Ana's father"], ["Ana", "Travel", "None of the above"]),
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
def test_replies_start_with_the_opening_and_are_those_of_each_prompt_alone(kind):
    reader = PromptedReader(kind)
    prompts = [reader.samples_of(q)[0] for q in data.load("sample", "test")[2:4]]
    assert reader.write(prompts, 3, "the") == [[], []]  # a random model doesn't end in time
    stops = [3, *range(200, len(reader.tokenizer))]
    reader.model.generation_config.eos_token_id = stops
    reader.model.generation_config.pad_token_id = 0
    reader.model.lm_head.weight.data[:200] *= torch.linspace(0, 0.5, 200)[:, None]
    together = reader.write(prompts, 6, "by")
    assert together == [reader.write([prompt], 6, "by")[0] for prompt in prompts]
    assert all(texts[0].startswith("by") for texts in together)
