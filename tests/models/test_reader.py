from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lib import data
from lib.attribution import leave_one_out
from lib.errors import UserError
from lib.models import kernels, pretrained
from lib.models.duma import Duma
from lib.models.inputs import query
from lib.models.reader import Reader
from lib.models.settings import ReaderSettings

QUESTIONS = data.load("sample", "test")
heads = pytest.mark.parametrize("head", ["linear", "duma"])


def new(outputs=1, seed=0, **settings):
    return Reader.new(ReaderSettings(encoder="tiny", **settings), outputs, seed)


def logits(reader, *questions):
    return np.stack(reader.score([s for q in questions for s in reader.assembler.samples(q)]))


@heads
def test_permuting_the_options_permutes_the_logits(head):
    reader, question, order = new(head=head), QUESTIONS[0], [2, 0, 3, 1]
    shuffled = replace(question, options=[question.options[j] for j in order])
    (before,), (after,) = logits(reader, question), logits(reader, shuffled)
    assert before.std() > 1e-3
    np.testing.assert_allclose(after, before[order], atol=1e-5)


@heads
def test_padding_changes_nothing(head):
    reader = new(head=head, duma_layers=2)
    reader.budget = 100_000
    together = logits(reader, *QUESTIONS[::3])
    reader.budget = 1
    np.testing.assert_allclose(logits(reader, *QUESTIONS[::3]), together, atol=1e-5)


def test_a_repeated_sequence_is_scored_once():
    once, repeated = new(), new()
    logits(once, QUESTIONS[0])
    logits(repeated, QUESTIONS[0], replace(QUESTIONS[0], options=QUESTIONS[0].options[:1] * 4))
    assert repeated.tokens == once.tokens > 0


@heads
@pytest.mark.parametrize("multiple", [False, True])
def test_a_saved_reader_loads_with_the_same_logits(head, multiple, tmp_path):
    reader = new(1 + multiple, head=head, question_first=True, spell_speakers=True)
    question = replace(QUESTIONS[0], multiple=multiple)
    reader.save(tmp_path)
    assert logits(reader, question).shape == ((4, 2) if multiple else (1, 4))
    np.testing.assert_array_equal(logits(Reader.load(tmp_path), question), logits(reader, question))


def test_transformers_loads_a_saved_reader_with_the_same_logits(tmp_path):
    reader, question = new(), QUESTIONS[3]
    reader.save(tmp_path)
    model = transformers.AutoModelForMultipleChoice.from_pretrained(tmp_path)
    encoded = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        [" ".join(question.paragraphs)] * 4,
        [query(question.text, option) for option in question.options],
        padding=True,
        return_tensors="pt",
    )
    stock = model(**{name: tensor[None] for name, tensor in encoded.items()}).logits
    np.testing.assert_allclose(stock.detach(), logits(reader, question), atol=1e-5)


def test_training_starts_a_new_head_even_where_the_checkpoint_has_one(tmp_path):
    first = new()
    first.save(tmp_path)
    second = Reader.new(ReaderSettings(encoder=str(tmp_path)), seed=1)
    assert torch.equal(first.model.bert.pooler.dense.weight, second.model.bert.pooler.dense.weight)
    assert not torch.allclose(first.model.classifier.weight, second.model.classifier.weight)


def test_a_model_without_a_multiple_choice_head_is_refused(tmp_path):
    pretrained.model(transformers.AutoModel, "tiny").save_pretrained(tmp_path)
    pretrained.tokenizer("tiny").save_pretrained(tmp_path)
    with pytest.raises(UserError, match="head"):
        Reader.load(tmp_path)


@heads
def test_dropout_is_a_setting(head):
    for dropout in (True, False):
        reader = new(head=head, dropout=dropout).train()
        inputs = reader.assembler.inputs(reader.assembler.samples(QUESTIONS[0])[0])
        assert torch.equal(reader(inputs), reader(inputs)) != dropout


@pytest.mark.parametrize("layers", [1, 2])
def test_duma_equals_a_plain_computation_on_one_example(layers):
    torch.manual_seed(0)
    duma = Duma(transformers.BertConfig(hidden_size=6, num_attention_heads=2), layers, 1).eval()
    states = torch.randn(1, 9, 6)  # special, 3 of the passage, special, 2 of the query, 2 pads
    position = torch.arange(9)[None]
    passage, asked = (position >= 1) & (position <= 3), (position >= 5) & (position <= 6)

    def attend(x, z):
        q, k, v = duma.query(x), duma.key(z), duma.value(z)
        halves = (slice(0, 3), slice(3, 6))
        return torch.cat([(q[:, h] @ k[:, h].T / 3**0.5).softmax(1) @ v[:, h] for h in halves], 1)

    p, q = states[0, 1:4], states[0, 5:7]
    for _ in range(layers):
        p, q = attend(p, q), attend(q, p)
    expected = duma.classifier(torch.cat([p.mean(0), q.mean(0)]))
    torch.testing.assert_close(duma(states, passage, asked)[0], expected)


def test_duma_has_the_published_number_of_parameters():
    duma = Duma(transformers.BertConfig(), 2, 1)
    assert sum(p.numel() for p in duma.parameters()) == 3 * (768**2 + 768) + 2 * 768 + 1


def test_duma_pools_to_zero_when_the_only_paragraph_is_erased():
    reader = new(head="duma")
    samples = reader.assembler.samples(replace(QUESTIONS[0], paragraphs=["It is red."]))
    (found,) = leave_one_out(reader.score, samples)
    np.testing.assert_allclose(found.attributions[0], found.logits)  # the bias starts at 0


@pytest.mark.parametrize("outputs", [1, 2])
def test_questions_score_as_their_samples_do(outputs, monkeypatch):
    monkeypatch.setattr("lib.models.reader.CHUNK", 2)
    reader = Reader.new("tiny", outputs)
    scores = np.stack(reader.score(QUESTIONS[:5]))
    assert scores.shape == (5, 4, 2)[: 1 + outputs]
    np.testing.assert_allclose(scores.ravel(), logits(reader, *QUESTIONS[:5]).ravel(), atol=1e-5)


@heads
def test_a_reader_changes_its_head_for_several_right_options(head):
    reader, several = new(head=head), [replace(QUESTIONS[0], multiple=True)]
    with pytest.raises(UserError, match="several right options"):
        reader.score(several)
    reader.judge_options_alone(seed=3)
    np.testing.assert_array_equal(reader.score(several), new(2, 3, head=head).score(several))


def test_the_encoder_keeps_its_training_under_a_changed_head():
    reader = new()
    reader.model.get_input_embeddings().weight.data.fill_(0.25)
    reader.judge_options_alone()
    assert (reader.model.get_input_embeddings().weight == 0.25).all()


def test_each_token_is_traced_to_its_paragraph():
    question = data.Question("q", ["a b", "", "c", "d e f", "g"], "h", ["i", "j k"])
    tensors, paragraph = new(max_tokens=11, question_first=True).encode(question)
    assert paragraph.tolist() == [
        [-1] * 4 + [0, 0, 2, 3, 3, -1, -1],
        [-1] * 5 + [0, 0, 2, 3, 3, -1],
    ]
    assert pretrained.tokenizer("tiny").decode(tensors.ids[paragraph == 3]) == "d e d e"


def test_every_blank_is_filled_except_by_a_reader_that_was_trained_otherwise(tmp_path):
    question = data.Question("q", ["a"], "b _ c _ d", ["e; f", "g; h"])

    def asked(reader):
        return reader.tokenizer.decode(reader.samples_of(question)[0].queries[0])

    assert asked(Reader.new("tiny")) == "b e c f d"
    Reader.new("tiny").save(tmp_path)
    assert asked(Reader.load(tmp_path)) == "b e c f d"
    (tmp_path / "reader.json").write_text('{"encoder": "tiny"}')  # as the first release saved it
    assert asked(Reader.load(tmp_path)) == asked(new()) == "b e ; f c _ d"
    (tmp_path / "reader.json").unlink()
    assert asked(Reader.load(tmp_path)) == "b e c f d"


@heads
def test_attention_dropout_can_go_while_the_rest_stays(head):
    def rates(reader):
        return {n: m.p for n, m in reader.named_modules() if isinstance(m, torch.nn.Dropout)}

    usual, changed = rates(new(head=head)), rates(new(head=head, attention_dropout=False))
    attention = [name for name in usual if name.endswith(("self.dropout", "attention_dropout"))]
    assert set(usual.values()) == {0.1} and len(attention) == 1 + (head == "duma")
    assert changed == usual | dict.fromkeys(attention, 0)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_inference_for_apples_gpu_is_in_plain_float32(mixed_precision):
    with kernels.inference(torch.device("mps"), mixed_precision):
        assert not torch.is_grad_enabled() and not torch.is_autocast_enabled("mps")


@pytest.mark.parametrize(
    ("drops", "bits", "long", "fused"),
    [(False, 16, 0, True), (True, 16, 0, False), (False, 32, 0, False), (False, 16, 512, False)],
)
def test_a_cpu_trains_with_fused_attention_only_where_it_pays(
    monkeypatch, drops, bits, long, fused
):
    reader = new(attention_dropout=drops).train()
    monkeypatch.setattr("lib.models.reader.LONG", long)
    with torch.autocast("cpu", enabled=bits == 16):
        reader(reader.assembler.inputs(*reader.samples_of(QUESTIONS[0])))
    assert (reader.model.config._attn_implementation != "eager") == fused


def test_both_attention_kernels_give_one_gradient_on_padded_sequences(monkeypatch):
    reader, gradients = new(dropout=False).train(), []
    inputs = [reader.assembler.inputs(*reader.samples_of(q))[0] for q in QUESTIONS[::3]]
    assert len({len(one.ids) for one in inputs}) > 1
    for long in (0, 512):
        monkeypatch.setattr("lib.models.reader.LONG", long)
        with torch.autocast("cpu"):
            total = reader(inputs).sum()
        parts = torch.autograd.grad(total, [*reader.model.base_model.encoder.parameters()])
        gradients.append(torch.nn.utils.parameters_to_vector(parts))
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.05 * gradients[1].norm()
