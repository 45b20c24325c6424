"""What is known about a text before training: its linguistic tags, and a frozen encoder's states.

Texts are tokens joined by spaces, and every annotation has one entry per token.
"""

import tempfile
import weakref
from collections import UserDict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lib.data.triplet import Triplet, length
from lib.errors import UserError
from lib.metrics.embeddings import cosine
from lib.models.batching import pack
from lib.models.kernels import inference
from lib.models.settings import model_identity

SPELLING = "spelling"
CHUNK = 2048  # texts annotated at a time


class OnDisk(UserDict[str, Any]):
    """Each text's frozen features, in a temporary file. BERT's take 11 GB for RACE DG."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __setitem__(self, text: str, features: Any) -> None:
        self.data[text] = self._file.seek(0, 2), self._file.write(bytes(features))

    def __getitem__(self, text: str) -> np.ndarray:
        start, size = self.data[text]
        self._file.seek(start)
        return np.frombuffer(self._file.read(size), np.float16).reshape(length(text), -1)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # an open file can't be copied, and a text's features never change


def shortest_first(texts: Iterable[str]) -> list[str]:
    """The distinct texts, in an order that pads little."""
    return sorted(set(texts), key=lambda text: (length(text), text))


def annotate(
    kind: str,
    name: str,
    texts: Sequence[str],
    device: torch.device,
    budget: int = 1024,
    mixed_precision: bool = False,
) -> dict[str, Any]:
    """Each text's "tags" from the tagger `name`, or its "frozen" features from that encoder."""
    texts = list(dict.fromkeys(texts))
    if kind == "tags":
        return dict(zip(texts, tags(name, texts), strict=True))
    encoder = _last_used(name, model_identity(name), device, budget, mixed_precision)
    return dict(zip(texts, encoder.words(texts), strict=True))


def tags(tagger: str, texts: Sequence[str]) -> list[list[str]]:
    """Each text's parts of speech, entity types, dependency labels and lemmas, as four strings.

    `tagger` is a spaCy pipeline, or "spelling", which needs nothing and knows no grammar.
    """
    if tagger == SPELLING:
        rows = [[_spelling(word) for word in text.split()] for text in texts]
    else:
        pipeline = _spacy(tagger, model_identity(tagger))
        from spacy.tokens import Doc

        documents = (Doc(pipeline.vocab, words=text.split()) for text in texts)
        rows = [
            [(t.pos_ or "X", t.ent_type_ or "O", t.dep_ or "dep", t.lemma_ or t.text) for t in doc]
            for doc in pipeline.pipe(documents, batch_size=64)
        ]
    return [
        [" ".join(tag.replace(" ", "_") for tag in kind) for kind in zip(*row, strict=True)]
        for row in rows
    ]


def _spelling(word: str) -> tuple[str, str, str, str]:
    return word[-2:], "capital" if word[0].isupper() else "small", str(len(word)), word[:4]


@lru_cache(maxsize=1)
def _spacy(name: str, content: str) -> Any:
    try:
        import spacy

        return spacy.load(name)
    except (ImportError, OSError) as error:
        raise UserError(
            f"HMD-Net+LF needs spaCy and its pipeline {name}. Run `pip install spacy`, "
            f"then `python -m spacy download {name}`."
        ) from error


class Frozen:
    """Any pretrained encoder, reading each text on its own."""

    def __init__(
        self, name: str, device: torch.device, budget: int = 1024, mixed_precision: bool = False
    ) -> None:
        from transformers import AutoModel

        from lib.models import pretrained

        self.tokenizer = pretrained.tokenizer(name)
        self.model = pretrained.model(AutoModel, name).to(device).eval()
        self.width: int = self.model.config.hidden_size
        self.device, self.budget, self.mixed_precision = device, budget, mixed_precision

    def words(self, texts: Sequence[str]) -> list[np.ndarray]:
        """[tokens, width] a text, in 16 bits: the last four layers' mean over a word's pieces."""
        means = {}
        for index, states, word in self._read(texts, layers=4):
            member = (word == torch.arange(length(texts[index]))[:, None]).float()
            means[index] = (member @ states / member.sum(1, keepdim=True).clamp(min=1)).half()
        return [means[index].numpy() for index in range(len(texts))]

    def sentences(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """[width] for each text: the last layer's mean, without special tokens. Zero if empty."""
        distinct = [text for text in dict.fromkeys(texts) if text]
        vectors = {"": np.zeros(self.width, np.float32)}
        for index, states, word in self._read(distinct, layers=1):
            vectors[distinct[index]] = states[word >= 0].mean(0).nan_to_num().numpy()
        return vectors

    def relevance(self, triplets: Sequence[Triplet]) -> list[list[float]]:
        """Each distractor's mean cosine with the question, the answer and its closest sentence."""
        vectors = self.sentences([text for t in triplets for text in (*t.texts, *t.distractors)])
        scores = []
        for t in triplets:
            pairs = cosine(*(np.stack([vectors[x] for x in xs]) for xs in (t.distractors, t.texts)))
            scores.append(((pairs[:, :-2].max(1) + pairs[:, -2] + pairs[:, -1]) / 3).tolist())
        return scores

    def _read(self, texts: Sequence[str], layers: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each text's index, its states [pieces, width] and each piece's word (−1 if special)."""
        if not texts:
            return
        words = [text.split() for text in texts]
        pieces = self.tokenizer(words, is_split_into_words=True, truncation=True, max_length=512)
        ids = pieces["input_ids"]
        for group in pack([len(row) for row in ids], self.budget):
            rows = {"input_ids": [ids[index] for index in group]}
            inputs = self.tokenizer.pad(rows, padding_side="right", return_tensors="pt")
            with inference(self.device, self.mixed_precision):
                hidden = self.model(**inputs.to(self.device), output_hidden_states=True)
                states = torch.stack(hidden.hidden_states[1:][-layers:]).float().mean(0).cpu()
            for index, state in zip(group, states, strict=True):
                word = torch.tensor([-1 if w is None else w for w in pieces.word_ids(index)])
                yield index, state[: len(word)], word


@lru_cache(maxsize=1)
def _last_used(name: str, content: str, *where: Any) -> Frozen:
    return Frozen(name, *where)
