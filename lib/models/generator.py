"""What the LSTM systems and the pretrained generators have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from lib.data import Question
from lib.data.triplet import Row, Triplet, as_prose, length
from lib.errors import UserError
from lib.models import selection
from lib.models.batching import pack
from lib.models.kernels import inference
from lib.models.selection import Searches

HMD_SETTINGS = "hmd.json"


class Generator(nn.Module):
    """Writes distractors. `load` reads a trained one, and `candidates` is the call to use."""

    tokens_per_budget: ClassVar[int]  # its tokens that cost as much memory as one of a reader's
    beams_per_budget: ClassVar[float]  # and its hypotheses that do
    budget = 1024

    @staticmethod
    def load(folder: str | Path) -> "Generator":
        """A trained generator, from the folder of its record or the `local` folder in that."""
        for place in (Path(folder) / "local", Path(folder)):
            if (place / HMD_SETTINGS).is_file():
                from lib.models.hmd.generator import HmdGenerator

                return HmdGenerator.read(place)
            if (place / "config.json").is_file():
                from lib.models.seq2seq import PretrainedGenerator

                return PretrainedGenerator(str(place))
        raise UserError(
            f"{folder} holds no generator's weights. `mcqbook run distractor_results` trains them."
        )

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
        size = max(1, int(self.budget * self.beams_per_budget / beam))
        order = sorted(range(len(triplets)), key=lambda i: _tokens(triplets[i].sentences))
        found: dict[int, Searches] = {}
        with inference(self.device, mixed_precision):
            for start in range(0, len(order), size):
                some = order[start : start + size]
                searches = self.search([triplets[i] for i in some], beam, max_length)
                found.update(zip(some, searches, strict=True))
        return [found[i] for i in range(len(triplets))]

    def nll(self, rows: Sequence[Row], mixed_precision: bool = False) -> list[float]:
        """−log P(distractor) of each row."""
        found: dict[int, float] = {}
        with inference(self.device, mixed_precision):
            for some in self.split(rows):
                found.update(zip(some, self([rows[i] for i in some])[1].tolist(), strict=True))
        return [found[i] for i in range(len(rows))]

    def split(self, rows: Sequence[Row]) -> list[list[int]]:
        """The rows' indexes as micro-batches within the budget. An article's rows stay in one."""
        articles: dict[tuple[str, ...], list[int]] = {}
        for index, (triplet, _) in enumerate(rows):
            articles.setdefault(triplet.sentences, []).append(index)
        groups = list(articles.values())
        budget = self.budget * self.tokens_per_budget
        packed = pack([*map(_tokens, articles)], budget, [*map(len, groups)])
        return [[index for group in batch for index in groups[group]] for batch in packed]

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    @property
    def vocabulary_size(self) -> int:
        """How many tokens it chooses between."""
        raise NotImplementedError

    def targets(self, distractor: str) -> list[int]:
        """The tokens that it has to predict for a distractor, with the end token."""
        raise NotImplementedError

    def forward(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each row's training loss [B] and −log P(distractor) [B]."""
        raise NotImplementedError

    def search(self, triplets: Sequence[Triplet], beam: int, max_length: int) -> list[Searches]:
        """`write`, for one batch."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write all that `load` needs."""
        raise NotImplementedError


def _tokens(sentences: tuple[str, ...]) -> int:
    return sum(map(length, sentences))
