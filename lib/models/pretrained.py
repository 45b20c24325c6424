"""Transformers models and tokenisers by name, and tiny random ones that need no network."""

import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import transformers
from safetensors import SafetensorError

from lib import data
from lib.errors import UserError

TINY, TINY_T5 = "tiny", "tiny-t5"

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def tokenizer(name: str) -> Any:
    """The tokeniser of a hub name or folder."""
    if name in (TINY, TINY_T5):
        return _tiny_tokenizer()
    with _loading(name):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def model(
    auto_class: Any, name: str, dropout: bool = True, trained: bool = False, **settings: Any
) -> Any:
    """A float32 model of an `AutoModel…` class, with `settings` written into its config.

    Only safetensors are read, so nothing is ever unpickled. They must hold the whole encoder,
    and for a `trained` model the head too.
    """
    with _loading(name):
        tiny = name in (TINY, TINY_T5)
        config = (
            _tiny_config(name)
            if tiny
            else transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        )
        if not dropout:
            rates = [k for k, v in config.to_dict().items() if "drop" in k and type(v) is float]
            settings |= dict.fromkeys(rates, 0.0)
        config.update(settings)
        if tiny:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                return auto_class.from_config(config).eval()
        # Even with `use_safetensors`, Transformers follows an index file to pickled shards.
        with patch("torch.load", side_effect=ValueError("its weights are pickled")):
            loaded, report = auto_class.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    random = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if not trained:
        prefix = "" if loaded.base_model is loaded else f"{loaded.base_model_prefix}."
        random = {key for key in random if key.startswith(prefix) and "pooler" not in key}
    if random:
        raise UserError(
            f"The model {name!r} lacks {len(random)} weights of its encoder or head, such as "
            f"{min(random)}, so they would be random. Give a complete, trained model."
        )
    return loaded


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"Can't load the model {name!r}: {str(error).splitlines()[0].rstrip('.')}. Give a "
            "folder or a name on huggingface.co with safetensors weights, and check the network."
        ) from error


def _tiny_tokenizer() -> Any:
    """WordPiece over the words of the sample's training passages, and single characters."""
    text = " ".join(" ".join(question.paragraphs) for question in data.load("sample", "train"))
    characters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    tokens += [f"##{character}" for character in characters]
    tokens += sorted(set(re.findall("[a-z]{2,}", text.lower())))
    vocab = {token: index for index, token in enumerate(tokens)}
    return transformers.BertTokenizer(vocab=vocab, eos_token="[SEP]", model_max_length=512)


def _tiny_config(name: str) -> Any:
    size = len(_tiny_tokenizer())
    if name == TINY_T5:
        shape = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
        return transformers.T5Config(
            vocab_size=size, eos_token_id=3, decoder_start_token_id=0, **shape
        )
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.BertConfig(
        vocab_size=size, intermediate_size=64, initializer_range=0.2, **shape
    )
