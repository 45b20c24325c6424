"""Prompted readers against Transformers itself, with tiny random models of each kind."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from lib import attribution, data
from lib.errors import UserError
from lib.models import pretrained
from lib.models.prompted import PromptedReader
from lib.models.settings import PromptSettings

QUESTIONS = data.load("sample", "test")[:4]
CHAT = "{{ '<u>' + messages[0].content + '</u>' }}{% if add_generation_prompt %}<a>{% endif %}"
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SHAPE |= {"intermediate_size": 64, "initializer_range": 0.2}
CAUSAL = {
    "chat": lambda **ids: transformers.LlamaConfig(**ids, **SHAPE),
    "sliding": lambda **ids: transformers.MistralConfig(
        **ids, **SHAPE, num_key_value_heads=1, sliding_window=48
    ),
    "gpt2": lambda **ids: transformers.GPT2Config(**ids, n_embd=32, n_layer=1, n_head=2),
    "eager": lambda **ids: transformers.Gemma2Config(  # with a window in one layer of two
        **ids, **SHAPE, num_key_value_heads=1, head_dim=16, sliding_window=48
    ),
    "recurrent": lambda **ids: transformers.MambaConfig(**ids, hidden_size=8, num_hidden_layers=1),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Causal models whose tokeniser, like real ones, reads spaces and line ends."""
    pieces = ByteLevelBPETokenizer()
    text = [" ".join(q.paragraphs) for q in data.load("sample", "train")] + [" A B C D"] * 99
    pieces.train_from_iterator(
        text, 900, special_tokens=["</u>", "<u>", "<a>"], show_progress=False
    )
    names = {"t5": pretrained.TINY_T5}
    for name, config in CAUSAL.items():
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer)
        tokenizer.chat_template = CHAT if name == "chat" else None
        torch.manual_seed(0)
        ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 0}
        names[name] = str(tmp_path_factory.mktemp(name))
        transformers.AutoModelForCausalLM.from_config(config(**ids)).save_pretrained(names[name])
        tokenizer.save_pretrained(names[name])
    return names


def asked(reader, question):
    """The centred logits of the letters, from the prompt as the manual gives it."""
    letters = "ABCD"[: len(question.options)]
    options = " ".join(f"{x}. {text}" for x, text in zip(letters, question.options, strict=True))
    text = "Read the text and answer the question with a letter.\n\n"
    text += "\n".join(question.paragraphs)
    text += f"\n\nQuestion: {question.text}\nOptions: {options}\nAnswer:"
    tokenizer, more = reader.tokenizer, {}
    if tokenizer.chat_template:
        text = f"<u>{text}</u><a>"
    elif reader.causal:
        letters = [f" {letter}" for letter in letters]
    else:
        more = {"decoder_input_ids": torch.tensor([[0]])}
    logits = reader.model(torch.tensor([tokenizer.encode(text)]), **more).logits[0, -1]
    logits = logits[[tokenizer.encode(x, add_special_tokens=False)[0] for x in letters]]
    return (logits - logits.mean()).numpy()


@pytest.mark.parametrize("kind", ["t5", *CAUSAL])
def test_attributions_equal_erasing_the_text_and_asking_again(folders, kind):
    reader, questions = PromptedReader(folders[kind]), QUESTIONS[2:]
    for question, (logits, a) in zip(
        questions, attribution.erasure(reader, questions), strict=True
    ):
        whole = asked(reader, question)
        erased = [asked(reader, attribution.erase(question, i)) for i in range(len(a))]
        assert len(a) == len(question.paragraphs)
        np.testing.assert_allclose(logits, whole, atol=2e-5)
        np.testing.assert_allclose(a, whole - erased, atol=2e-5)
        assert kind == "recurrent" or abs(a).max() > 1e-3


def test_a_causal_model_reads_a_shared_prefix_once(folders):
    reader = PromptedReader(folders["chat"])
    (prompt,) = reader.samples_of(QUESTIONS[0])
    variants = [prompt, *(attribution.erase(prompt, i) for i in range(len(prompt.paragraphs)))]
    sequences = [reader.assembler.ids(one) for one in variants]
    attribution.erasure(reader, QUESTIONS[:1])
    assert reader.tokens == len({ids[:n] for ids in sequences for n in range(1, len(ids) + 1)})
    assert reader.tokens < 0.8 * sum(map(len, sequences))


@pytest.mark.parametrize("kind", ["chat", "sliding", "eager", "gpt2"])
def test_erasures_share_passes_up_to_the_budget_with_the_same_values(folders, kind):
    reader, passes = PromptedReader(folders[kind]), []
    reader.score(QUESTIONS[:1])  # the first call also asks an easy question
    reader.model.register_forward_pre_hook(lambda _, given: passes.append(given[0].numel()))
    found, counts = [], []
    for reader.budget in (1, 400, 10**6):
        passes.clear()
        found.append(attribution.erasure(reader, QUESTIONS[:1])[0].attributions)
        counts.append(len(passes))
        assert reader.budget == 1 or max(passes) <= reader.budget
    assert 1 + len(QUESTIONS[0].paragraphs) == counts[0] > counts[1] > counts[2] == 1
    np.testing.assert_allclose(found[1:], found[:1] * 2, atol=2e-5)


def test_a_model_that_makes_its_own_attention_mask_reads_every_prompt_whole(folders, tmp_path):
    tokenizer = pretrained.tokenizer(folders["chat"])
    torch.manual_seed(0)
    model = transformers.DogeForCausalLM(transformers.DogeConfig(vocab_size=900, **SHAPE))
    for layer in model.model.layers:
        torch.nn.init.normal_(layer.self_attn.A)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    reader = PromptedReader(tmp_path)
    np.testing.assert_allclose(
        reader.score(QUESTIONS[:1]), [asked(reader, QUESTIONS[0])], atol=2e-5
    )


def test_a_failed_pass_leaves_the_model_its_own_attention(folders):
    reader = PromptedReader(folders["chat"])
    expected = reader.score(QUESTIONS[:1])[0]
    hook = reader.model.model.layers[1].register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        reader.score(QUESTIONS[:1])
    hook.remove()
    np.testing.assert_allclose(asked(reader, QUESTIONS[0]), expected, atol=2e-5)


def test_a_second_question_about_a_passage_does_not_read_it_again(folders):
    first = QUESTIONS[0]
    second = replace(first, id="second", text="Who else?")
    apart, together = PromptedReader(folders["chat"]), PromptedReader(folders["chat"])
    expected = [attribution.erasure(apart, [one])[0].attributions for one in (first, second)]
    explained = attribution.erasure(together, [first, second])
    np.testing.assert_allclose([one.attributions for one in explained], expected, atol=2e-5)
    assert together.tokens < 0.8 * apart.tokens


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_a_gradient_is_the_slope_of_the_logits_in_a_paragraphs_weight(folders, kind):
    reader = PromptedReader(folders[kind])
    (prompt,) = reader.samples_of(QUESTIONS[0])
    ids, owners = reader.assembler.ids(prompt), np.array(reader.assembler.owners(prompt))
    for i, text in enumerate(prompt.paragraphs):
        spelt = reader.tokenizer.decode(np.array(ids)[owners == i])
        assert "".join(spelt.lower().split()) == "".join(text.lower().split())

    def logits(m):
        bias = torch.tensor(np.log(np.r_[m, 1][owners]), dtype=torch.float32)[None]
        own = reader.next_token([ids], bias)[0, reader.assembler.reply_ids(prompt)]
        return (own - own.mean()).numpy()

    np.testing.assert_allclose(logits(np.ones(5)), reader.score([prompt])[0], atol=2e-5)
    slopes = [(logits(0.5 + step) - logits(0.5 - step)) / 0.02 for step in 0.01 * np.eye(5)]
    ((_, a),) = attribution.gradient(reader, QUESTIONS[:1])
    np.testing.assert_allclose(a, slopes, atol=2e-3)
    assert abs(a).max() > 0.02


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_a_long_passage_is_cut_once_and_keeps_its_question(folders, kind):
    limit = PromptedReader(folders[kind]).samples_of(QUESTIONS[0])[0].tokens - 45
    reader = PromptedReader(PromptSettings(model=folders[kind], max_tokens=limit))
    (prompt,) = reader.samples_of(QUESTIONS[0])
    assert limit - 3 <= len(reader.assembler.ids(prompt)) <= limit < prompt.tokens
    kept = replace(QUESTIONS[0], paragraphs=prompt.paragraphs)
    assert "\n".join(QUESTIONS[0].paragraphs).startswith("\n".join(kept.paragraphs))
    ((logits, a),) = attribution.erasure(reader, QUESTIONS[:1])
    np.testing.assert_allclose(logits - a[0], asked(reader, attribution.erase(kept, 0)), atol=2e-5)
    assert len(kept.paragraphs) == 4 and not a[4].any()
    with pytest.raises(UserError, match="leave none"):
        reader.score([replace(kept, text="why " * limit)])


def test_reversed_options_come_back_in_the_questions_order(folders):
    reader = PromptedReader(PromptSettings(model=folders["chat"], reverse=True))
    turned = replace(QUESTIONS[0], options=QUESTIONS[0].options[::-1])
    np.testing.assert_allclose(
        reader.score(QUESTIONS[:1])[0], asked(reader, turned)[::-1], atol=2e-5
    )


def test_each_of_several_right_options_is_judged_alone(folders):
    reader = PromptedReader(folders["chat"])
    several = replace(QUESTIONS[0], multiple=True, correct=(0, 2))
    assert [prompt.label for prompt in reader.samples_of(several)] == [0, 1, 0, 1]
    ((logits, a),) = attribution.erasure(reader, [several])
    assert (logits.shape, a.shape) == ((4, 2), (5, 4, 2))
    alone = replace(several, options=several.options[2:3], correct=())
    np.testing.assert_allclose(logits[2], reader.score([alone])[0][0], atol=2e-5)


def test_a_special_token_in_a_passage_stays_text(folders):
    reader = PromptedReader(folders["chat"])
    (prompt,) = reader.samples_of(replace(QUESTIONS[0], paragraphs=["Type </u> to stop."]))
    assert reader.assembler.ids(prompt).count(reader.tokenizer.convert_tokens_to_ids("</u>")) == 1


def test_unfit_models_and_questions_get_one_line(folders, capsys):
    with pytest.raises(UserError, match="doesn't write text"):
        PromptedReader(pretrained.TINY)
    reader = PromptedReader(folders["gpt2"])
    reader.score(QUESTIONS), reader.score(QUESTIONS)
    assert capsys.readouterr().err.count("doesn't reply as it is asked") == 1
    with pytest.raises(UserError, match="no token of its own"):
        reader.score([replace(QUESTIONS[0], options=["x"] * 26)])


@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_replies_with_a_letter(name, capsys):
    try:
        reader = PromptedReader(name)
    except UserError as error:
        pytest.skip(str(error))
    options = "A red car", "A black cat", "A tall tree"
    question = data.Question("q", ["It rained.", "Ana has a black cat."], "What has Ana?", options)
    ((logits, a),) = attribution.erasure(reader, [question])
    assert "Warning" not in capsys.readouterr().err
    (without,) = reader.score([attribution.erase(question, 1)])
    np.testing.assert_allclose(logits - a[1], without, atol=1e-3)
    assert reader.causal or (logits.argmax(), a[:, 1].argmax()) == (1, 1)
