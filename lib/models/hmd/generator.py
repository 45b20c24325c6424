"""The network with its vocabulary: from words to losses, to distractors, and to pictures."""

import json
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lib.data import lexicons
from lib.data.triplet import Row, Triplet, length
from lib.devices import Runtime, send
from lib.errors import UserError
from lib.models import features
from lib.models.hmd.batch import END, PAD, START, UNKNOWN, Batch, Encoding, Vocabulary, lay_out
from lib.models.hmd.network import Memory, Network
from lib.models.hmd.switches import HmdSettings
from lib.models.search import Advance, Hypothesis, beam_search
from lib.models.selection import Searches
from lib.models.settings import model_identity

HMD_SETTINGS, WEIGHTS = "hmd.json", "model.safetensors"


@dataclass(frozen=True)
class Inspection:
    """What a network looks at for one triplet. The article has W words in N sentences."""

    softsel: dict[str, np.ndarray]
    """[question or answer tokens, W] SoftSel's weights for "q", "a", "qa" and "aq", if any."""
    eta: np.ndarray | None
    """[N] Sentence scores η, before any softmax."""
    attention: np.ndarray
    """[K, T, W] Each decoder's ᾱ as it predicts the distractor's tokens, then the end."""


class HmdGenerator(nn.Module):
    """Any of the ten LSTM systems. `known` holds each text's tags or frozen features."""

    tokens_per_budget = 128  # its tokens that cost as much memory as one of a reader's
    beams_per_budget = 0.25  # and its hypotheses that do

    def __init__(
        self, settings: HmdSettings, vocabularies: Sequence[Vocabulary], feature_width: int = 0
    ) -> None:
        super().__init__()
        self.settings, self.feature_width = settings, feature_width
        self.vocabulary, *self.tag_vocabularies = vocabularies
        self.known: MutableMapping[str, Any] = features.OnDisk() if feature_width else {}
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
        known: MutableMapping[str, Any] | None = None,
    ) -> Self:
        """An untrained generator for a training set, whose annotations may already be `known`."""
        texts, inputs = lay_out(triplets)[0], settings.switches.inputs
        distractors = [text for triplet in triplets for text in triplet.distractors]
        vocabularies = [Vocabulary.commonest(texts + distractors, settings.vocabulary)]
        if not known:
            known = features.OnDisk() if inputs == "frozen" else {}
            ordered = [] if inputs == "words" else features.shortest_first(texts)
            for start in range(0, len(ordered), features.CHUNK):
                some, where = ordered[start : start + features.CHUNK], Runtime()
                device, budget = where.start().device, where.budget()
                known.update(
                    features.annotate(inputs, str(settings.annotator), some, device, budget)
                )
        if inputs == "tags":
            kinds = zip(*(known[text] for text in texts), strict=True)
            vocabularies += [Vocabulary.commonest(kind, settings.vocabulary) for kind in kinds]
        torch.manual_seed(seed)
        generator = cls(
            settings, vocabularies, known[texts[0]].shape[1] if inputs == "frozen" else 0
        )
        generator.known = known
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
        name = generator.settings.annotator
        if name and saved.get("annotator") not in (None, model_identity(name)):
            raise UserError(
                f"This generator was trained on the features of the model in {name}, which has "
                "since changed or moved. Put that model back, or train the generator again."
            )
        generator.network.load_state_dict(load_file(folder / WEIGHTS))
        return generator.eval()

    def save(self, folder: Path) -> None:
        """Write all that `read` needs."""
        saved = {
            "settings": self.settings.model_dump(mode="json"),
            "annotator": self.settings.annotator and model_identity(self.settings.annotator),
            "feature_width": self.feature_width,
            "vocabularies": [one.words for one in (self.vocabulary, *self.tag_vocabularies)],
        }
        (folder / HMD_SETTINGS).write_text(json.dumps(saved), encoding="utf-8")
        weights = {name: x.cpu().clone() for name, x in self.network.state_dict().items()}
        save_file(weights, folder / WEIGHTS)

    @property
    def vocabulary_size(self) -> int:
        """How many tokens it chooses between."""
        return len(self.vocabulary)

    def targets(self, distractor: str) -> list[int]:
        """The tokens that it has to predict for a distractor, with the end token."""
        return [*self.vocabulary.encode(distractor), END]

    def batch(self, triplets: Sequence[Triplet]) -> Batch:
        """The triplets as tensors, on the host."""
        texts, sentences, article = lay_out(triplets)
        known, inputs, annotations = self.known, self.settings.switches.inputs, None
        if inputs != "words" and (new := [text for text in texts if text not in known]):
            device = self.network.projection.weight.device
            known.update(features.annotate(inputs, str(self.settings.annotator), new, device))
        if self.feature_width:
            annotations = torch.from_numpy(np.concatenate([known[text] for text in texts]))
        elif self.tag_vocabularies:
            kinds = map(" ".join, zip(*(known[text] for text in texts), strict=True))
            annotations = torch.tensor([*map(Vocabulary.encode, self.tag_vocabularies, kinds)]).T
        words = self.vocabulary.encode(" ".join(texts))
        parts = map(torch.tensor, (words, [*map(length, texts)], sentences, article))
        return Batch(*parts, annotations=annotations)  # type: ignore[misc]

    def forward(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each row's training loss [B] and −log P(distractor) [B]."""
        triplets: dict[Triplet, int] = {}
        question = [triplets.setdefault(triplet, len(triplets)) for triplet, _ in rows]
        targets = pad_sequence([torch.tensor(self.targets(text)) for _, text in rows], True, PAD)
        return self.network(self.batch([*triplets]), torch.tensor(question), targets)

    def search(self, triplets: Sequence[Triplet], beam: int, max_length: int) -> list[Searches]:
        """Each triplet's ranked candidates from each decoder."""
        encoding = self.network.encode(self.batch(triplets))
        first = encoding.primer[:, -1]
        searches = [
            beam_search(
                self.stepper(encoding, k + 1), first, END, beam, max_length, no_repeats=True
            )
            for k in range(self.settings.switches.decoders)
        ]
        return [
            [[self._spell(hypothesis, triplet) for hypothesis in ranked] for ranked in decoders]
            for triplet, *decoders in zip(triplets, *searches, strict=True)
        ]

    def stepper(self, encoding: Encoding, k: int) -> Advance:
        """Decoder k (from 1) for a search. Earlier decoders read the same tokens, to supply r_k."""
        network, everyone = self.network, torch.arange(len(encoding.article))
        state, seated = network.start(encoding, everyone, k)[0], everyone
        memory = Memory.of(encoding, everyone)

        def advance(question: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal state, seated, memory
            if not torch.equal(question, seated):
                seated, memory = question, Memory.of(encoding, question)
            state = state.take(send(parents, encoding.P.device))
            state, attention = network.decoders(network.embed(tokens), state, memory)
            log_probs = network.projection(state.o[-1]).float().log_softmax(-1)
            log_probs[:, PAD] = log_probs[:, START] = -torch.inf
            return log_probs, attention[:, -1].argmax(-1)

        return advance

    @torch.no_grad()
    def inspect(self, triplet: Triplet, distractor: str) -> Inspection:
        """What the encoder selects, and where each decoder looks as it reads `distractor`."""
        network, row = self.network, torch.tensor([0])
        encoding = network.encode(self.batch([triplet]))
        state, first = network.start(encoding, row, network.decoders.count)
        steps = []
        for token in torch.cat([first, torch.tensor(self.targets(distractor))[:-1]]):
            y = network.embed(token[None])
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
