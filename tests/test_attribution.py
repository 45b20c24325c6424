from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lib import attribution, data
from lib.attribution import NONE, leave_one_out
from lib.data import Question
from lib.models import pretrained
from lib.models.inputs import query
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings

# Rows are paragraphs. The right option is the middle one.
A = np.array([[2.0, 1.0, -1.0], [3.0, -0.5, -2.0], [3.0, -0.25, 0.0]])


def test_any_callable_can_be_attributed():
    question = Question("q", ["red red blue", "blue", "green"], "Which?", ["red", "blue"], [0])

    def count(questions):
        return [[" ".join(q.paragraphs).count(o) for o in q.options] for q in questions]

    first, second = leave_one_out(count, [question, replace(question, paragraphs=["blue"])])
    assert first.logits.tolist() == [2, 2]
    assert first.attributions.tolist() == [[2, 1], [0, 1], [0, 0]]
    assert second.attributions.tolist() == [[0, 1]]


def test_indexes_take_the_largest_and_the_first_of_a_tie():
    assert attribution.illogical_indexes(A, label=1).tolist() == [1, 1, NONE]
    assert attribution.illogical_indexes(np.zeros((2, 2)), 0).tolist() == [NONE, NONE]
    assert attribution.illogical_indexes(np.zeros((0, 2)), 0).tolist() == [NONE, NONE]


@pytest.mark.parametrize(("label", "score"), [(0, 1.0), (1, 3.5), (2, 6.0)])
def test_score_sums_the_largest_illogical_magnitudes(label, score):
    assert attribution.illogical_score(A, label) == score
    assert attribution.illogical_score(attribution.extremes(A), label) == score


def test_centring_removes_a_shift_of_all_options():
    assert attribution.centred(np.array([[5.0, 5.0], [3.0, 1.0]])).tolist() == [[0, 0], [1, -1]]


@pytest.fixture(
    scope="module", params=["bert-base-uncased", "albert-base-v2", "FacebookAI/roberta-base"]
)
def encoder(request, tmp_path_factory):
    """A real tokeniser, and a small random model of its architecture."""
    folder = tmp_path_factory.mktemp("encoder")
    pretrained.tokenizer(request.param).save_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(request.param)
    config.update({"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1})
    config.update({"initializer_range": 0.3, "embedding_size": 8})
    torch.manual_seed(0)
    transformers.AutoModelForMultipleChoice.from_config(config).save_pretrained(folder)
    return str(folder)


def naive(reader, question, paragraphs):
    """Tokenise the text of each option on its own, and call the stock model."""
    logits = []
    for option in question.options:
        pair = [[" ".join(paragraphs)], [query(question.text, option)]]
        encoded = reader.tokenizer(*pair[:: -1 if reader.settings.question_first else 1])
        with torch.no_grad():
            logits.append(reader.model(**{k: torch.tensor([v]) for k, v in encoded.items()}).logits)
    return torch.cat(logits).flatten().numpy()


@pytest.mark.parametrize("question_first", [False, True])
def test_attributions_equal_erasing_the_text_and_tokenising_again(encoder, question_first):
    questions = data.load("sample", "test")[:6:2]
    questions.append(replace(questions[0], paragraphs=["Café au lait, 3.50 € - “naïve”!"]))
    reader = Reader.new(ReaderSettings(encoder=encoder, question_first=question_first)).eval()
    expected = [
        [
            naive(reader, q, q.paragraphs) - naive(reader, q, attribution.erase(q, i).paragraphs)
            for i in range(len(q.paragraphs))
        ]
        for q in questions
    ]
    assert np.abs(np.concatenate(expected)).mean() > 1e-2
    samples = [sample for q in questions for sample in reader.assembler.samples(q)]
    for reader.budget in (1, 300, 100_000):
        for found, wanted in zip(leave_one_out(reader.score, samples), expected, strict=True):
            np.testing.assert_allclose(found.attributions, wanted, atol=1e-4)
