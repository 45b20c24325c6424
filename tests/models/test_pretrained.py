"""Other people's models: each matches Transformers, or is refused for its true cause."""

import json
import os
import string
import time

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from lib import attribution
from lib.data import Question
from lib.errors import UserError
from lib.models import pretrained
from lib.models.inputs import query
from lib.models.reader import Reader, assembler
from lib.models.settings import ReaderSettings, model_identity

CHARACTERS = string.ascii_letters + string.digits + string.punctuation
QUESTION = Question("q", ["the bus is red", "it stops here"], "Which?", ["a bus", "the old museum"])
LONG = Question("long", ["a b c d e f"] * 30, "g", ["h", "i j"])


def save(folder, kind, tokenizer=None, auto=transformers.AutoModelForMultipleChoice, **shape):
    """A small random model, as Transformers alone saves it."""
    tokenizer = tokenizer or pretrained.tokenizer("tiny")
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    small |= {"intermediate_size": 32, "initializer_range": 0.3, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **small | shape)).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def xlnet(folder):
    """Reads its answer from the last token, so it is padded on the left."""
    vocab = [(token, 0.0) for token in ("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>")]
    tokenizer = transformers.XLNetTokenizer(vocab=vocab + [(c, -5.0) for c in "▁" + CHARACTERS])
    return save(folder, "xlnet", tokenizer, d_model=16, n_head=2, d_inner=32)


def fnet(folder):
    """Takes no notice of a mask, so any padding changes its logits."""
    return save(folder, "fnet")


def xlm(folder):
    """The shape of its head depends on `num_labels`."""
    return save(folder, "xlm", emb_dim=16, pad_index=0, init_std=0.3)


def modernbert(folder):
    """Has no bias in its head, and a layer that only attends nearby."""
    ids = dict.fromkeys(["cls_token_id", "sep_token_id", "bos_token_id", "eos_token_id"], 2)
    return save(folder, "modernbert", num_hidden_layers=2, local_attention=8, pad_token_id=0, **ids)


def albert(folder):
    """Has an activation that we compute with another kernel."""
    return save(folder, "albert", embedding_size=8, hidden_act="gelu_new")


def short_window(folder):
    """Has fewer positions than its tokeniser says, and doesn't count them from 0."""
    return save(folder, "roberta", max_position_embeddings=130)


def slow_tokenizer(folder):
    """Its tokeniser is written in Python, and gives no offsets."""
    (folder / "words").write_text("".join(f"{c}@@ 1\n{c} 1\n" for c in CHARACTERS))
    (folder / "merges").write_text("t h 1\n")
    tokenizer = transformers.PhobertTokenizer(str(folder / "words"), str(folder / "merges"))
    return save(folder, "roberta", tokenizer, type_vocab_size=1)


quirks = pytest.mark.parametrize(
    "make", [xlnet, fnet, xlm, modernbert, albert, short_window, slow_tokenizer]
)


@quirks
def test_logits_and_attributions_are_those_of_transformers(make, tmp_path):
    model, tokenizer = make(tmp_path)

    def stock(question):
        logits = []
        for option in question.options:
            given = tokenizer([" ".join(question.paragraphs)], [query(question.text, option)])
            logits.append(model(**{k: torch.tensor([v]) for k, v in given.items()}).logits.item())
        return np.array(logits)

    expected = [stock(QUESTION) - stock(attribution.erase(QUESTION, i)) for i in range(2)]
    assert np.abs(expected).max() > 1e-3
    Reader.load(tmp_path).save(tmp_path / "again")
    for folder in (tmp_path, tmp_path / "again"):
        ((logits, a),) = attribution.erasure(Reader.load(folder), [QUESTION])
        np.testing.assert_allclose(logits, stock(QUESTION), atol=1e-5)
        np.testing.assert_allclose(a, expected, atol=1e-5)


@quirks
def test_every_head_trains_on_a_long_passage(make, tmp_path):
    make(tmp_path)
    for head, outputs in (("linear", 1), ("linear", 2), ("duma", 1)):
        reader = Reader.new(ReaderSettings(encoder=str(tmp_path), head=head), outputs).train()
        reader(reader.assembler.inputs(reader.samples_of(LONG)[0])).sum().backward()
        assert reader.model.get_input_embeddings().weight.grad.any()


def test_alberts_activation_is_one_kernel(tmp_path):
    albert(tmp_path)
    reader = Reader.load(tmp_path)
    with torch.profiler.profile() as profile:
        reader.score([QUESTION])
    kernels = {event.name for event in profile.events()}
    assert "aten::gelu" in kernels and "aten::pow" not in kernels


def test_the_cut_is_known_without_loading_the_weights(tmp_path):
    short_window(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    assert assembler(ReaderSettings(encoder=str(tmp_path))).max_tokens == 128


def test_the_gradient_method_keeps_local_attention_local(tmp_path):
    modernbert(tmp_path)
    reader = Reader.load(tmp_path)
    tensors, paragraph = reader.encode(LONG)
    unweighted = reader.logits(*tensors, key_bias=torch.zeros(paragraph.shape))
    np.testing.assert_allclose(unweighted.detach()[:, 0], reader.score([LONG])[0], atol=1e-5)


def test_the_gradient_method_refuses_attention_that_it_cannot_weigh(tmp_path):
    xlnet(tmp_path)
    with pytest.raises(UserError, match=r"xlnet models.*`erasure`"):
        attribution.gradient(Reader.load(tmp_path), [QUESTION])


def test_a_folder_without_a_tokeniser_is_refused(tmp_path):
    save(tmp_path, "bert")
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    for load in (Reader.load, Reader.new):
        with pytest.raises(UserError, match="no tokeniser files"):
            load(tmp_path)


def test_another_models_tokeniser_is_refused(tmp_path):
    save(tmp_path, "bert", vocab_size=200)
    with pytest.raises(UserError, match="belong together"):
        Reader.load(tmp_path)


def test_a_model_of_another_kind_is_refused_for_that(tmp_path):
    save(tmp_path, "gpt2", auto=transformers.AutoModel, bos_token_id=2, eos_token_id=3)
    for encoder, kind in ((str(tmp_path), "gpt2"), ("tiny-t5", "t5")):
        for head in ("linear", "duma"):
            with pytest.raises(UserError, match=f"type {kind}, which is not a text encoder"):
                Reader.new(ReaderSettings(encoder=encoder, head=head))
    with pytest.raises(
        UserError, match=r"type gpt2, and one that AutoModelForSeq2SeqLM .*needed.$"
    ):
        pretrained.model(transformers.AutoModelForSeq2SeqLM, str(tmp_path))


def test_a_mistyped_folder_is_not_blamed_on_the_network(tmp_path):
    with pytest.raises(UserError, match=r"no such folder\.$"):
        Reader.new(tmp_path / "absent")


@pytest.mark.parametrize("named", ["adapter_model.bin", "other.safetensors.index.json"])
def test_pickled_weights_that_the_config_names_are_never_opened(named, tmp_path, monkeypatch):
    save(tmp_path, "bert")
    weights = load_file(tmp_path / "model.safetensors")
    torch.save(weights, tmp_path / "adapter_model.bin")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "adapter_model.bin")}
    (tmp_path / "other.safetensors.index.json").write_text(json.dumps(index))
    config = json.loads((tmp_path / "config.json").read_text()) | {"transformers_weights": named}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(UserError, match="pickled"):
        Reader.load(tmp_path)


def test_safetensors_in_shards_load(tmp_path):
    model, tokenizer = save(tmp_path / "whole", "bert")
    model.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    tokenizer.save_pretrained(tmp_path / "shards")
    assert not (tmp_path / "shards/model.safetensors").exists()
    readers = [Reader.load(tmp_path / name) for name in ("whole", "shards")]
    torch.testing.assert_close(*(one.model.state_dict() for one in readers), rtol=0, atol=0)
    # On some processors, equal weights from different files round the last bit differently.
    np.testing.assert_allclose(*(one.score([QUESTION]) for one in readers), rtol=1e-6)


def test_no_kernel_is_fetched_from_the_hub(tmp_path):
    save(tmp_path, "bert")
    assert not Reader.new(tmp_path).train().model.use_kernels


def test_a_folder_may_be_under_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Reader.new("tiny").save("~/mine")
    assert model_identity("~/mine") == model_identity(str(tmp_path / "mine")) != "~/mine"
    assert Reader.load("~/mine").outputs == Reader.new("~/mine").outputs == 1


@pytest.mark.parametrize("age", [0, 1000])
@pytest.mark.parametrize(
    ("config", "name"), [("config.json", "model.safetensors"), ("config.cfg", "tagger/model")]
)
def test_a_folders_identity_follows_its_weights(config, name, age, tmp_path, monkeypatch):
    for file in (config, name, ".cache/notes"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("old")
    written = (tmp_path / name).stat()
    monkeypatch.setattr("lib.models.settings.time", lambda: time.time() + age)
    before = model_identity(str(tmp_path))
    (tmp_path / ".cache/notes").write_text("new")
    assert model_identity(str(tmp_path)) == before
    while True:  # the same size and date, as `cp -p` leaves them
        (tmp_path / name).write_text("new")
        os.utime(tmp_path / name, ns=(written.st_atime_ns, written.st_mtime_ns))
        if not age or (tmp_path / name).stat().st_ctime != written.st_ctime:
            break
    assert model_identity(str(tmp_path)) != before
