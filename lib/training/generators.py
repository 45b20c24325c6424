"""Training a generator: a row for each gold distractor."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from torch import Tensor

from lib.data import Question
from lib.data.triplet import Row, Triplet, length
from lib.devices import Runtime
from lib.errors import UserError
from lib.models.generator import Generator, for_training, rows_of
from lib.models.seq2seq import PretrainedGenerator
from lib.training import loop
from lib.training.checkpoints import Checkpoints
from lib.training.schedule import Schedule

WORSE = 10  # a diverged model's perplexity on training rows: over this many times a guesser's


class GeneratorObjective:
    """A row for each gold distractor. With `share_articles`, an article's rows stay together."""

    def __init__(
        self, generator: Generator, triplets: Sequence[Triplet], share_articles: bool = True
    ) -> None:
        self.generator, self.rows = generator, rows_of(triplets)
        groups: dict[str | int, list[int]] = {}
        for index, (triplet, _) in enumerate(self.rows):
            groups.setdefault(triplet.passage_id if share_articles else index, []).append(index)
        self.groups = list(groups.values())

    def split(self, examples: list[int]) -> list[list[int]]:
        """Micro-batches of whole articles."""
        batches = self.generator.split([self.rows[n] for n in examples])
        return [[examples[k] for k in batch] for batch in batches]

    def loss(self, examples: list[int]) -> tuple[Tensor, dict[str, float]]:
        """The loss summed over the rows."""
        rows = [self.rows[n] for n in examples]
        texts = {text for triplet, distractor in rows for text in (*triplet.texts, distractor)}
        return self.generator(rows)[0].sum(), {"tokens": sum(map(length, texts))}


def defaults(generator: Generator) -> dict[str, Any]:
    """The schedule that `fit` starts from: AdamW, much as in the `gpu` profile."""
    if isinstance(generator.system, PretrainedGenerator):
        return {"lr": 3e-4, "batch": 32, "epochs": 3, "warmup": 0.05}
    return {"lr": 1e-3, "batch": 32, "epochs": 8, "warmup": 0.03, "clip": 5.0}


def train(
    generator: Generator,
    questions: Sequence[Question | Triplet],
    schedule: Schedule,
    seed: int,
    runtime: Runtime,
    dev: Sequence[Question | Triplet] | None = None,
    share_articles: bool = True,
    checkpoints: Checkpoints | None = None,
) -> pd.DataFrame:
    """Train in place. With `dev`, log its perplexity and end with the weights that did best."""
    objective = GeneratorObjective(generator, for_training(questions), share_articles)
    held_out, probe = rows_of(for_training(dev)) if dev else [], objective.rows[:8]

    def per_token(rows: list[Row]) -> float:
        tokens = sum(len(generator.system.targets(text)) for _, text in rows)
        return sum(generator.nll(rows, schedule.mixed_precision)) / tokens

    before = per_token(probe)
    validate = (lambda: {"dev": math.exp(per_token(held_out))}) if dev else None
    log = loop.train(generator, objective, schedule, seed, runtime, validate, checkpoints)
    guessing = max(before, math.log(generator.system.vocabulary_size))
    if not (after := per_token(probe)) < guessing + math.log(WORSE):
        raise UserError(
            f"Training diverged: the loss per token rose from {before:.3g} to {after:.3g}, which "
            f"is far worse than guessing. Lower lr (now {schedule.lr:g})."
        )
    return log
