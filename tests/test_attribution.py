import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients

from lib import attribution, data
from lib.attribution import NONE, Explanation, leave_one_out
from lib.data import Question
from lib.errors import UserError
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


QUESTIONS = [replace(q, paragraphs=q.paragraphs * 2) for q in data.load("sample", "test")[::4]]
every_reader = pytest.mark.parametrize(
    ("head", "outputs"), [("linear", 1), ("linear", 2), ("duma", 1), ("duma", 2)]
)


def tiny(outputs=1, **settings):
    """A reader that cuts every passage of the sample."""
    return Reader.new(ReaderSettings(encoder="tiny", max_tokens=100, **settings), outputs)


@pytest.mark.parametrize("method", attribution.METHODS.values())
@pytest.mark.parametrize("outputs", [1, 2])
def test_questions_get_exactly_what_their_samples_get(method, outputs, monkeypatch):
    monkeypatch.setattr(attribution, "CHUNK", 3)  # so that a question's options fall in two
    reader = tiny(outputs)
    samples = [reader.samples_of(question) for question in QUESTIONS]
    expected = iter(method(reader, [sample for own in samples for sample in own]))
    for question, own, whole in zip(QUESTIONS, samples, method(reader, QUESTIONS), strict=True):
        read = max(len(sample.paragraphs) for sample in own)
        assert read < len(question.paragraphs)
        assert whole.attributions.shape == (len(question.paragraphs), 4, 2)[: 1 + outputs]
        assert whole.attributions[read - 1].any() and not whole.attributions[read:].any()
        np.testing.assert_allclose(whole.logits, reader.score([question])[0], atol=1e-5)
        for part in attribution.by_sample(whole, own):
            np.testing.assert_equal(part, next(expected))


def test_a_long_input_is_scored_a_little_at_a_time():
    sizes = []

    def score(questions):
        sizes.append(len(questions))
        return [[len(q.paragraphs), int(q.id)] for q in questions]

    questions = [Question(str(n), ["a", "b"], "?", ["c", "d"]) for n in range(70)]
    assert [one.logits[1] for one in leave_one_out(score, questions)] == list(range(70))
    assert sizes == [96, 96, 18]
    assert leave_one_out(score, []) == attribution.gradient(tiny(), []) == tiny().score([]) == []


def test_only_the_paragraphs_inside_the_cut_are_ever_erased(monkeypatch):
    erased, erase = [], attribution.erase
    monkeypatch.setattr(attribution, "erase", lambda item, i: erased.append(i) or erase(item, i))
    question = Question("q", ["a b c d"] * 50_000, "e", ["f", "g"])
    (explanation,) = leave_one_out(tiny().score, [question])
    assert explanation.attributions.shape == (50_000, 2)
    assert erased == list(range(24))  # 95 tokens are left for the passage


@pytest.mark.parametrize("wrong", [np.zeros((1, 4)), np.zeros((2, 3)), np.full((2, 4), np.nan)])
def test_an_explanation_that_does_not_fit_its_question_is_refused(wrong):
    samples = tiny().samples_of(replace(QUESTIONS[0], paragraphs=["a", "b"]))
    with pytest.raises(UserError, match=r"attributions of shape \(2, 4\)"):
        attribution.by_sample(Explanation(np.zeros(4), wrong), samples)


def weighted(reader, question, m):
    """The logits when paragraph i has the weight m[i]."""
    tensors, paragraphs = reader.encode(question)
    bias = torch.tensor([*m, 1.0], dtype=torch.float64).log()[paragraphs]
    return reader.logits(*tensors, key_bias=bias).detach().squeeze(1).numpy()


def assert_gradient_equals_finite_differences(reader):
    reader.budget = 100_000
    explanations = attribution.gradient(reader.train(), QUESTIONS[:2])
    reader.double()
    for question, (_, a) in zip(QUESTIONS, explanations, strict=False):
        slopes = [
            (weighted(reader, question, 0.5 + h) - weighted(reader, question, 0.5 - h)) / 2e-3
            for h in 1e-3 * np.eye(len(question.paragraphs))
        ]
        assert np.abs(a).max() > 1e-3
        np.testing.assert_allclose(a, slopes, atol=2e-3 * np.abs(a).max())


@every_reader
def test_gradient_equals_finite_differences(head, outputs):
    assert_gradient_equals_finite_differences(tiny(outputs, head=head))


def test_gradient_equals_finite_differences_in_each_architecture(encoder):
    assert_gradient_equals_finite_differences(Reader.new(encoder))


@every_reader
def test_a_weight_of_one_keeps_a_paragraph_and_a_weight_near_zero_hides_it(head, outputs):
    reader = tiny(outputs, head=head)
    first, second = (
        Question("q", ["a b", middle, "g h"], "i", ["j", "k l"]) for middle in ("c d", "e f")
    )
    scores = reader.score([first, second])
    assert np.abs(scores[0] - scores[1]).max() > 1e-4
    reader.double()
    np.testing.assert_allclose(weighted(reader, first, [1, 1, 1]), scores[0], atol=1e-6)
    hidden = [weighted(reader, question, [1, 1e-12, 1]) for question in (first, second)]
    np.testing.assert_allclose(*hidden, atol=1e-8)


def integrated_gradients(reader, questions):
    captum = LayerIntegratedGradients(reader.logits, reader.model.get_input_embeddings())
    explanations = []
    for question, logits in zip(questions, reader.score(questions), strict=True):
        (ids, *rest), paragraph = reader.encode(question)
        blank = ids.masked_fill(paragraph >= 0, reader.tokenizer.pad_token_id)
        tokens = captum.attribute(ids, blank, 0, tuple(rest), n_steps=16).sum(-1)
        a = [(tokens * (paragraph == i)).sum(1).tolist() for i in range(len(question.paragraphs))]
        explanations.append(Explanation(logits, np.array(a)))
    return explanations


@pytest.mark.parametrize("head", ["linear", "duma"])
def test_a_users_integrated_gradients_add_up_to_the_whole_passages_effect(head):
    reader = tiny(head=head)
    questions = [QUESTIONS[0], Question("unpadded", ["a b", "c"], "d", ["e", "f"])]
    for question, explanation in zip(
        questions, integrated_gradients(reader, questions), strict=True
    ):
        ((logits, a),) = attribution.by_sample(explanation, reader.samples_of(question))
        (ids, *rest), paragraph = reader.encode(question)
        blank = reader.logits(ids.masked_fill(paragraph >= 0, 0), *rest).detach().numpy()
        effect = logits - blank[:, 0]
        np.testing.assert_allclose(a.sum(0), effect, atol=0.02 * np.abs(effect).max())


def test_attribution_imports_no_torch():
    code = "import sys, lib.attribution; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
