"""Transformers models and tokenisers by name, and tiny random ones that need no network."""

import json
import os
import re
import string
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers.utils import cached_file, is_peft_available

from lib import data
from lib.errors import UserError

TINY, TINY_T5, TINY_LLAMA = RANDOM = "tiny", "tiny-t5", "tiny-llama"

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def tokenizer(name: str) -> Any:
    """The tokeniser of a hub name or folder."""
    if name in RANDOM:
        return _tiny_tokenizer()
    with _loading(name, "tokeniser of the model") as source:
        loaded = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if len(loaded) < len(loaded.all_special_ids) + 5:  # what Transformers makes out of no files
        raise UserError(
            f"The model {name!r} has no tokeniser files. Save the tokeniser that it was trained "
            "with in its folder, with `tokenizer.save_pretrained`."
        )
    return loaded


def config(name: str) -> Any:
    """The Transformers config of a hub name or folder."""
    if name in RANDOM:
        return _tiny_config(name)
    with _loading(name) as source:
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)


def writes_text(shape: Any) -> bool:
    """Whether a config is that of an encoder-decoder or a causal language model."""
    kinds = "ForCausalLM", "ForConditionalGeneration", "LMHeadModel"
    return any(name.endswith(kinds) for name in shape.architectures or [])


def encoder_positions(name: str) -> int:
    """The most tokens that an encoder has positions for, which its tokeniser may not know."""
    shape = config(name)
    masked = (
        type(shape) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not shape.is_encoder_decoder
    )
    if not (masked or type(shape) in transformers.MODEL_FOR_MULTIPLE_CHOICE_MAPPING):
        raise UserError(
            f"The model {name!r} is of the type {shape.model_type}, which is not a text encoder, "
            "so a reader can't be built on it. Give an encoder such as BERT, RoBERTa or ALBERT."
        )
    if (positions := getattr(shape, "max_position_embeddings", None) or 0) < 1:
        return sys.maxsize
    with _loading(name), torch.random.fork_rng(devices=[]), torch.device("meta"):
        empty = transformers.AutoModel.from_config(shape, attn_implementation=None)
    # RoBERTa and its kin count positions from the padding's id + 1.
    return positions - getattr(getattr(empty, "embeddings", None), "padding_idx", -1) - 1


def model(
    auto_class: Any,
    name: str,
    dropout: bool = True,
    trained: bool = False,
    attention_dropout: bool = True,
    **settings: Any,
) -> Any:
    """A float32 model of an `AutoModel…` class, with `settings` written into its config.

    Only safetensors are read, so nothing is ever unpickled. They must hold the whole encoder,
    and for a `trained` model the head too.
    """
    shape = config(name)
    for key, value in shape.to_dict().items():
        keep = dropout and (attention_dropout or not re.search("attn|attention", key))
        if "drop" in key and type(value) is float and not keep:
            settings[key] = 0.0
    if getattr(shape, "hidden_act", None) == "gelu_new":  # ALBERT's, which takes eight kernels
        settings["hidden_act"] = "gelu_pytorch_tanh"  # the same function in one
    shape.update(settings)
    with _loading(name) as source:
        if name in RANDOM:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                return auto_class.from_config(shape).eval()
        _refuse_pickles(source, shape)
        loaded, report = auto_class.from_pretrained(
            source,
            config=shape,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # these two would fetch native code from the hub
            attn_implementation=None,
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


def _refuse_pickles(source: str, shape: Any) -> None:
    """Even with `use_safetensors`, Transformers unpickles what a config, index or adapter names."""

    def fetch(file: str) -> str | None:
        try:
            return cached_file(source, file)
        except OSError:
            return None

    named = getattr(shape, "transformers_weights", None)
    files = [named or "model.safetensors"]
    if not named and not fetch(files[0]):
        named = "model.safetensors.index.json"
    if named and named.endswith(".json") and (index := fetch(named)):
        files = list(json.loads(Path(index).read_bytes())["weight_map"].values())
    if is_peft_available() and fetch("adapter_config.json"):
        files.append(fetch("adapter_model.safetensors") or "adapter_model.bin")
    if not all(file.endswith(".safetensors") for file in files):
        raise OSError("its weights are pickled")


@contextmanager
def _loading(name: str, what: str = "model") -> Iterator[str]:
    """Gives the name as Transformers takes it, and makes one line of an error in loading it."""
    source = os.path.expanduser(name)
    if not os.path.isdir(source) and not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", source):
        raise UserError(f"Can't load the model {name!r}: there is no such folder.")
    try:
        yield source
    except (OSError, ValueError, KeyError, TypeError, ImportError, SafetensorError) as error:
        cause, advice = str(error).strip().partition("\n")[0].rstrip(". "), ""
        if wrong := re.search(r"configuration_(\w+).* kind of AutoModel: (\w+)", cause):
            cause = f"it is of the type {wrong[1]}, and one that {wrong[2]} loads is needed"
        elif isinstance(error, OSError | SafetensorError):
            advice = " Give a folder or a name on huggingface.co with safetensors weights"
            advice += "." if os.path.isdir(source) else ", and check the network."
        raise UserError(f"Can't load the {what} {name!r}: {cause}.{advice}") from error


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
    ids = {"vocab_size": size, "eos_token_id": 3}
    if name == TINY_T5:
        shape: dict[str, Any] = {
            "d_model": 32,
            "d_kv": 16,
            "d_ff": 64,
            "num_layers": 1,
            "num_heads": 2,
        }
        return transformers.T5Config(
            architectures=["T5ForConditionalGeneration"], decoder_start_token_id=0, **ids, **shape
        )
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape |= {"intermediate_size": 64, "initializer_range": 0.2}
    if name == TINY_LLAMA:
        return transformers.LlamaConfig(architectures=["LlamaForCausalLM"], **ids, **shape)
    return transformers.BertConfig(vocab_size=size, **shape)
