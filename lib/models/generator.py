"""A distractor generator: one of the LSTM systems, or a pretrained sequence-to-sequence model."""

from collections.abc import MutableMapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from lib.data import Question
from lib.data.distractors import without_repeats
from lib.data.triplet import Row, Triplet, as_prose, length, tokenise
from lib.devices import low_precision
from lib.errors import UserError
from lib.metrics.generation import same_words
from lib.models import selection
from lib.models.batching import pack
from lib.models.hmd.generator import HMD_SETTINGS, HmdGenerator
from lib.models.hmd.switches import HmdSettings, Pretrained, named
from lib.models.kernels import inference
from lib.models.selection import Searches
from lib.models.seq2seq import PretrainedGenerator


class Generator(nn.Module):
    """Writes distractors. Make one with `new` and `lib.training.fit`, or `load` a trained one."""

    budget = 1024
    history: pd.DataFrame  # a row for each step of `lib.training.fit`

    def __init__(self, system: HmdGenerator | PretrainedGenerator) -> None:
        super().__init__()
        self.system = system
        self.overflows_in_float16 = isinstance(system, PretrainedGenerator)  # as T5 does
        self.eval()

    @classmethod
    def new(
        cls,
        system: str | HmdSettings | Pretrained,
        questions: Sequence[Question | Triplet] = (),
        seed: int = 0,
        known: MutableMapping[str, Any] | None = None,
        **settings: Any,
    ) -> "Generator":
        """An untrained generator, such as `Generator.new("HMD-Net", questions, width=128)`.

        An LSTM system or ablation takes its vocabulary from the training `questions`, and has the
        paper's `HmdSettings` but for `settings`, which may include `variant`. Any other name is a
        sequence-to-sequence model's, on the Hub or in a folder.
        """
        try:
            system = named(system, **settings) if isinstance(system, str) else system
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(
                f"{system} can't take that {first['loc'][0]}: {first['msg']}."
            ) from error
        if isinstance(system, Pretrained):
            return cls(PretrainedGenerator(system.name, system.dropout))
        return cls(HmdGenerator.new(system, for_training(questions), seed, known))

    @classmethod
    def load(cls, folder: str | Path) -> "Generator":
        """A generator from the folder that `save` wrote, or from that of its record."""
        for place in (Path(folder).expanduser() / "local", Path(folder).expanduser()):
            if (place / HMD_SETTINGS).is_file():
                return cls(HmdGenerator.read(place))
            if (place / "config.json").is_file():
                return cls(PretrainedGenerator(str(place)))
        raise UserError(
            f"{folder} holds no generator's weights. `mcqbook run distractor_results` trains them."
        )

    def save(self, folder: str | Path) -> None:
        """Write all that `load` needs."""
        (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        self.system.save(folder)

    def distractors(
        self, questions: Sequence[Question], beam: int = 10, max_length: int = 100
    ) -> list[list[str]]:
        """Each question's first three `candidates` that aren't its answer, or as many as it has."""
        chosen = []
        for q, texts in zip(questions, self.candidates(questions, beam, max_length), strict=True):
            right = [tokenise(q.options[j]) for j in q.correct]
            wrong = (x for x in texts if not any(same_words(tokenise(x), one) for one in right))
            chosen.append([*wrong][:3])
        return chosen

    def candidates(
        self, questions: Sequence[Question], beam: int = 10, max_length: int = 100
    ) -> list[list[str]]:
        """Each question's distinct candidates, in normal case and spacing, the paper's three first.

        A candidate may be the answer itself: `lib.metrics.generation.same_words` tells.
        """
        triplets = [Triplet.of(question) for question in questions]
        return [
            [as_prose(text, triplet) for text in selection.ranking(searches)]
            for triplet, searches in zip(
                triplets, self.write(triplets, beam, max_length), strict=True
            )
        ]

    def write(
        self, triplets: Sequence[Triplet], beam: int, max_length: int, mixed_precision: bool = False
    ) -> list[Searches]:
        """Each triplet's ranked candidates from each decoder, as lower-case tokens."""
        size = max(1, int(self.budget * self.system.beams_per_budget / beam))
        order = sorted(range(len(triplets)), key=lambda i: _tokens(triplets[i].sentences))
        results: dict[int, Searches] = {}
        with self._inference(mixed_precision):
            for start in range(0, len(order), size):
                some = order[start : start + size]
                searches = self.system.search([triplets[i] for i in some], beam, max_length)
                results.update(zip(some, searches, strict=True))
        return [results[i] for i in range(len(triplets))]

    def nll(self, rows: Sequence[Row], mixed_precision: bool = False) -> list[float]:
        """−log P(distractor) of each row."""
        results: dict[int, float] = {}
        with self._inference(mixed_precision):
            for some in self.split(rows):
                results.update(zip(some, self([rows[i] for i in some])[1].tolist(), strict=True))
        return [results[i] for i in range(len(rows))]

    def split(self, rows: Sequence[Row]) -> list[list[int]]:
        """The rows' indexes as micro-batches within the budget. An article's rows stay in one."""
        articles: dict[tuple[str, ...], list[int]] = {}
        for index, (triplet, _) in enumerate(rows):
            articles.setdefault(triplet.sentences, []).append(index)
        groups = list(articles.values())
        budget = self.budget * self.system.tokens_per_budget
        packed = pack([*map(_tokens, articles)], budget, [*map(len, groups)])
        return [[index for group in batch for index in groups[group]] for batch in packed]

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def forward(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each row's training loss [B] and −log P(distractor) [B]."""
        return self.system(rows)

    def _inference(self, mixed_precision: bool) -> Any:
        return inference(self.device, mixed_precision and bool(low_precision(self.device, self)))


def for_training(questions: Sequence[Question | Triplet]) -> list[Triplet]:
    """Questions as a corpus holds them: by passage, each wrong option once. Triplets stay as is."""
    asked = without_repeats(Triplet.of(q) for q in questions if isinstance(q, Question))
    triplets = [q for q in questions if isinstance(q, Triplet)]
    triplets += sorted(asked, key=lambda triplet: triplet.passage_id)
    if not any(triplet.distractors for triplet in triplets):
        raise UserError("A generator learns from questions with wrong options, and was given none.")
    return triplets


def rows_of(triplets: Sequence[Triplet]) -> list[Row]:
    """A row for each gold distractor."""
    return [(triplet, text) for triplet in triplets for text in triplet.distractors]


def _tokens(sentences: tuple[str, ...]) -> int:
    return sum(map(length, sentences))
