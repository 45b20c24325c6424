"""The network with its vocabulary: from words to losses, to distractors, and to pictures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lib.data import lexicons
from lib.data.triplet import Row, Triplet, length
from lib.models import features
from lib.models.generator import HMD_SETTINGS, Generator
from lib.models.hmd.batch import END, PAD, START, UNKNOWN, Batch, Vocabulary, lay_out
from lib.models.hmd.decoders import Memory
from lib.models.hmd.encoder import Encoding
from lib.models.hmd.network import Network
from lib.models.hmd.settings import HmdSettings
from lib.models.search import Advance, Hypothesis, beam_search
from lib.models.selection import Searches

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Inspection:
    """What a network looks at for one triplet. The article has W words in N sentences."""

    softsel: dict[str, np.ndarray]
    """[question or answer tokens, W] SoftSel's weights for "q", "a", "qa" and "aq", if any."""
    eta: np.ndarray | None
    """[N] Sentence scores η, before any softmax."""
    attention: np.ndarray
    """[K, T, W] Each decoder's ᾱ as it predicts the distractor's tokens, then the end."""


class HmdGenerator(Generator):
    """Any of the ten LSTM systems. `known` holds each text's tags or frozen features."""

    tokens_per_budget = 128
    beams_per_budget = 0.25

    def __init__(
        self, settings: HmdSettings, vocabularies: Sequence[Vocabulary], feature_width: int = 0
    ) -> None:
        super().__init__()
        self.settings, self.feature_width = settings, feature_width
        self.vocabulary, *self.tag_vocabularies = vocabularies
        self.known: dict[str, Any] = {}
        self.network = Network(
            settings.switches,
            len(self.vocabulary),
            lexicons.dimensions(settings.glove) if settings.glove else settings.width,
            settings.width,
            settings.dropout_rate,
            (feature_width,) if feature_width else tuple(map(len, self.tag_vocabularies)),
        )

    @classmethod
    def new(
        cls,
        settings: HmdSettings,
        triplets: Sequence[Triplet],
        seed: int = 0,
        known: Mapping[str, Any] | None = None,
    ) -> Self:
        """An untrained generator for a training set, whose annotations may already be `known`."""
        texts, inputs = lay_out(triplets)[0], settings.switches.inputs
        distractors = [text for triplet in triplets for text in triplet.distractors]
        vocabularies = [Vocabulary.commonest(texts + distractors, settings.vocabulary)]
        known = known or _annotate(settings, texts, torch.device("cpu"), cls.budget)
        if inputs == "tags":
            kinds = zip(*(known[text] for text in texts), strict=True)
            vocabularies += [Vocabulary.commonest(kind, settings.vocabulary) for kind in kinds]
        torch.manual_seed(seed)
        generator = cls(
            settings, vocabularies, known[texts[0]].shape[1] if inputs == "frozen" else 0
        )
        generator.known.update(known)
        if settings.unigram_start:
            seen = torch.tensor(
                [token for text in distractors for token in generator.targets(text)]
            )
            counts = seen.bincount(minlength=generator.vocabulary_size) + 1
            generator.network.projection.bias.data = (counts / counts.sum()).log()
        if settings.glove:
            vectors = lexicons.glove(settings.glove, generator.vocabulary.words)
            table = generator.network.embedding.weight.data.zero_()
            for index, word in enumerate(generator.vocabulary.words):
                if word in vectors:
                    table[index] = torch.from_numpy(vectors[word])
        return generator.eval()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The generator that `save` wrote."""
        saved = json.loads((folder / HMD_SETTINGS).read_bytes())
        vocabularies = [Vocabulary(words) for words in saved["vocabularies"]]
        generator = cls(HmdSettings(**saved["settings"]), vocabularies, saved["feature_width"])
        generator.network.load_state_dict(load_file(folder / WEIGHTS))
        return generator.eval()

    def save(self, folder: Path) -> None:
        saved = {
            "settings": self.settings.model_dump(mode="json"),
            "feature_width": self.feature_width,
            "vocabularies": [one.words for one in (self.vocabulary, *self.tag_vocabularies)],
        }
        (folder / HMD_SETTINGS).write_text(json.dumps(saved), encoding="utf-8")
        weights = {name: x.cpu().clone() for name, x in self.network.state_dict().items()}
        save_file(weights, folder / WEIGHTS)

    @property
    def vocabulary_size(self) -> int:
        return len(self.vocabulary)

    def targets(self, distractor: str) -> list[int]:
        return [*self.vocabulary.encode(distractor), END]

    def batch(self, triplets: Sequence[Triplet]) -> Batch:
        """The triplets as tensors."""
        texts, sentences, article = lay_out(triplets)
        known, annotations = self.known, None
        known |= _annotate(
            self.settings, [t for t in texts if t not in known], self.device, self.budget
        )
        if self.feature_width:
            annotations = self._tensor(np.concatenate([known[text] for text in texts]))
        elif self.tag_vocabularies:
            kinds = map(" ".join, zip(*(known[text] for text in texts), strict=True))
            annotations = self._tensor([*map(Vocabulary.encode, self.tag_vocabularies, kinds)]).T
        words = self.vocabulary.encode(" ".join(texts))
        parts = map(self._tensor, (words, [*map(length, texts)], sentences, article))
        return Batch(*parts, annotations=annotations)  # type: ignore[misc]

    def forward(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        triplets: dict[Triplet, int] = {}
        question = [triplets.setdefault(triplet, len(triplets)) for triplet, _ in rows]
        targets = pad_sequence([torch.tensor(self.targets(text)) for _, text in rows], True, PAD)
        return self.network(
            self.batch([*triplets]), self._tensor(question), targets.to(self.device)
        )

    def search(self, triplets: Sequence[Triplet], beam: int, max_length: int) -> list[Searches]:
        encoding = self.network.encode(self.batch(triplets))
        first = encoding.primer[:, -1]
        searches = [
            beam_search(
                self.stepper(encoding, k + 1), first, END, beam, max_length, no_repeats=True
            )
            for k in range(self.settings.switches.decoders)
        ]
        return [
            [[self._spell(hypothesis, triplet) for hypothesis in ranked] for ranked in found]
            for triplet, *found in zip(triplets, *searches, strict=True)
        ]

    def stepper(self, encoding: Encoding, k: int) -> Advance:
        """Decoder k (from 1) for a search. Earlier decoders read the same tokens, to supply r_k."""
        network, everyone = self.network, torch.arange(len(encoding.article), device=self.device)
        state, seated = network.start(encoding, everyone, k)[0], everyone
        memory = Memory.of(encoding, everyone)

        def advance(question: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal state, seated, memory
            if not torch.equal(question, seated):
                seated, memory = question, Memory.of(encoding, question)
            state, attention = network.decoders(
                network.embedding(tokens), state.take(parents), memory
            )
            log_probs = network.projection(state.o[-1]).float().log_softmax(-1)
            log_probs[:, [PAD, START]] = -torch.inf
            return log_probs, attention[:, -1].argmax(-1)

        return advance

    @torch.no_grad()
    def inspect(self, triplet: Triplet, distractor: str) -> Inspection:
        """What the encoder selects, and where each decoder looks as it reads `distractor`."""
        network, row = self.network, self._tensor([0])
        encoding = network.encode(self.batch([triplet]))
        state, first = network.start(encoding, row, network.decoders.count)
        steps = []
        for token in torch.cat([first, self._tensor(self.targets(distractor))[:-1]]):
            y = network.embedding(token[None])
            state, attention = network.decoders(y, state, Memory.of(encoding, row))
            steps.append(attention[0])
        return Inspection(
            {name: weights[0].cpu().numpy() for name, weights in encoding.softsel.items()},
            None if encoding.eta is None else encoding.eta[0].cpu().numpy(),
            torch.stack(steps, 1).cpu().numpy(),
        )

    def _spell(self, hypothesis: Hypothesis, triplet: Triplet) -> str:
        """The words, an unknown one giving way to the article's word that had most attention."""
        article = (
            " ".join(triplet.sentences).lower().split() if UNKNOWN in hypothesis.tokens else []
        )
        return " ".join(
            article[source] if token == UNKNOWN else self.vocabulary.words[token]
            for token, source in zip(hypothesis.tokens, hypothesis.sources, strict=True)
        )

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def _annotate(
    settings: HmdSettings, texts: list[str], device: torch.device, budget: int
) -> dict[str, Any]:
    if settings.switches.inputs == "words" or not texts:
        return {}
    return features.annotate(
        settings.switches.inputs, str(settings.annotator), texts, device, budget
    )
