"""Part II's model stages: train a generator, check that it learnt, and let it write."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt, model_validator

from lib.config import Config
from lib.data.distractors import CORPORA
from lib.data.triplet import Row, Triplet, length
from lib.devices import is_main
from lib.errors import UserError
from lib.models import selection
from lib.models.hmd.settings import HmdSettings
from lib.models.hmd.switches import title
from lib.stages.corpus import Annotate, Corpus
from lib.stages.job import Job
from lib.stages.stage import Output, Stage
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from torch import Tensor

    from lib.models.generator import Generator

SELECTIONS = {"jaccard": selection.by_jaccard, "rank": selection.by_rank}


class Pretrained(Config):
    """A sequence-to-sequence model to fine-tune."""

    name: str
    dropout: bool = True


class GeneratorObjective:
    """A row for each gold distractor. With `share_articles`, an article's rows stay together."""

    def __init__(
        self, generator: "Generator", triplets: Sequence[Triplet], share_articles: bool = True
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

    def loss(self, examples: list[int]) -> tuple["Tensor", dict[str, float]]:
        """The loss summed over the rows."""
        rows = [self.rows[n] for n in examples]
        texts = {text for triplet, distractor in rows for text in (*triplet.texts, distractor)}
        return self.generator(rows)[0].sum(), {"tokens": sum(map(length, texts))}


class TrainGenerator(Stage):
    """One of the LSTM systems from scratch, or a pretrained model."""

    name: ClassVar = "generator"
    version: ClassVar = 1
    trains: ClassVar = True
    needs_local: ClassVar = ("corpus", "annotations")
    generator: HmdSettings | Pretrained
    corpus: Corpus
    annotations: Annotate | None = None
    schedule: Schedule
    share_articles: bool = False
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _unseen_test_set(self) -> Self:
        flan = isinstance(self.generator, Pretrained) and "flan" in self.generator.name.lower()
        if flan and self.corpus.source.name in (*CORPORA, "race", "race-c"):
            raise UserError(
                f"{self.title()} can't be judged on RACE, which is in Flan's training mix. "
                "Use a model that hasn't seen it, such as google-t5/t5-base."
            )
        return self

    def describe(self) -> str:
        return f"train {self.title()} on {self.corpus.source.title()}"

    def title(self) -> str:
        """Which generator this is."""
        one = self.generator
        name = one.name.split("/")[-1] if isinstance(one, Pretrained) else title(one.switches)
        return f"{name} (seed {self.seed})"

    def compute(self, job: Job) -> Output:
        from lib.training import loop as training

        triplets, dev = (
            self.corpus.triplets(job, "train"),
            rows_of(self.corpus.triplets(job, "dev")),
        )
        generator = self._untrained(job, triplets)
        generator.budget = job.runtime.budget()
        objective = GeneratorObjective(generator, triplets, self.share_articles)
        tokens = sum(len(generator.targets(text)) for _, text in dev)

        def dev_perplexity() -> dict[str, float]:
            return {
                "dev": math.exp(sum(generator.nll(dev, self.schedule.mixed_precision)) / tokens)
            }

        validate = dev_perplexity if self.schedule.validate_every else None
        job.place(generator)
        log = training.train(
            generator, objective, self.schedule, self.seed, job.runtime, validate, job
        )
        if is_main():
            generator.save(job.local)
        summary = {
            "rows": len(objective.rows),
            "epochs": round(int(log["examples"].sum()) / len(objective.rows), 2),
            "parameters": sum(weights.numel() for weights in generator.parameters()),
            "vocabulary": generator.vocabulary_size,
            "tokens": int(log["tokens"].sum()),
            "precision": str(training.precision(generator, self.schedule, job.device)).removeprefix(
                "torch."
            ),
        }
        return Output({"steps": _thinned(log)}, summary)

    def _untrained(self, job: Job, triplets: list[Triplet]) -> "Generator":
        if isinstance(self.generator, Pretrained):
            from lib.models.seq2seq import PretrainedGenerator

            return PretrainedGenerator(self.generator.name, self.generator.dropout)
        from lib.models.hmd.generator import HmdGenerator

        known = self.annotations.known(job) if self.annotations else None
        return HmdGenerator.new(self.generator, triplets, self.seed, known)

    def load(self, job: Job) -> "Generator":
        """The trained generator, for a stage that has this one as an input."""
        from lib.models.generator import Generator

        generator = Generator.load(job.record(self).local()).to(job.device)
        generator.budget = job.runtime.budget()
        return generator


class Perplexity(Stage):
    """Dev perplexity, beside a unigram model's and beside its own with the wrong articles."""

    name: ClassVar = "perplexity"
    version: ClassVar = 1
    needs_local: ClassVar = ("model", "corpus")
    model: TrainGenerator
    corpus: Corpus

    def describe(self) -> str:
        return f"check {self.model.title()} on {self.corpus.source.title()} dev"

    def compute(self, job: Job) -> Output:
        generator, dev = self.model.load(job), self.corpus.triplets(job, "dev")
        seen = [
            t for _, d in rows_of(self.corpus.triplets(job, "train")) for t in generator.targets(d)
        ]
        counts = np.bincount(seen, minlength=generator.vocabulary_size) + 1
        surprise = -np.log(counts / counts.sum())
        articles = list(dict.fromkeys(triplet.sentences for triplet in dev))  # in a hash's order
        other = dict(zip(articles, articles[1:] + articles[:1], strict=True))

        def work(chunk: list[Triplet]) -> pd.DataFrame:
            rows = rows_of(chunk)
            shuffled = [(replace(t, sentences=other[t.sentences]), text) for t, text in rows]
            targets = [generator.targets(text) for _, text in rows]
            table = identify([triplet for triplet, _ in rows]).assign(
                tokens=[len(tokens) for tokens in targets],
                model=np.array(generator.nll(rows), np.float32),
                shuffled=np.array(generator.nll(shuffled), np.float32),
                unigram=np.array([surprise[tokens].sum() for tokens in targets], np.float32),
            )
            return table.groupby(["id", "passage"], sort=False, as_index=False).sum()

        table = job.in_chunks("perplexity", dev, 128, work)
        tokens = int(table["tokens"].sum())
        own, shuffled, unigram = (
            math.exp(float(table[name].sum()) / tokens) for name in ("model", "shuffled", "unigram")
        )
        summary = {
            "perplexity": own,
            "shuffled_perplexity": shuffled,
            "unigram_perplexity": unigram,
            "beats_unigram": own < unigram,
            "uses_article": own < shuffled,
            "flagged": not own < min(unigram, shuffled),
            "tokens": tokens,
        }
        return Output({"questions": table}, summary)


class Generate(Stage):
    """Three distractors for each test question, chosen with and without the Jaccard rule."""

    name: ClassVar = "distractors"
    version: ClassVar = 1
    needs_local: ClassVar = ("model", "corpus")
    model: TrainGenerator
    corpus: Corpus
    beam: PositiveInt = 10
    max_length: PositiveInt = 100
    mixed_precision: bool = False

    def describe(self) -> str:
        return f"generate with {self.model.title()} on {self.corpus.source.title()} test"

    def compute(self, job: Job) -> Output:
        generator = self.model.load(job)

        def work(chunk: list[Triplet]) -> pd.DataFrame:
            found = generator.write(chunk, self.beam, self.max_length, self.mixed_precision)
            chosen = {name: [*map(choose, found)] for name, choose in SELECTIONS.items()}
            return identify(chunk).assign(**chosen)

        table = job.in_chunks("generate", self.corpus.triplets(job, "test"), 200, work)
        return Output({"questions": table}, _variety(table))


def rows_of(triplets: Sequence[Triplet]) -> list[Row]:
    """A row for each gold distractor."""
    return [(triplet, text) for triplet in triplets for text in triplet.distractors]


def identify(triplets: Sequence[Triplet]) -> pd.DataFrame:
    """The columns that say which question a row is, with the ids that Part I's records use."""
    return pd.DataFrame({"id": t.id, "passage": t.passage_id} for t in triplets)


def _thinned(log: pd.DataFrame) -> pd.DataFrame:
    """The log in about 200 rows, each with its span's mean loss and last dev perplexity."""
    spans = log.groupby(log.index // math.ceil(len(log) / 200))
    how = {"step": "last", "examples": "sum", "loss": "mean", "tokens": "sum", "dev": "last"}
    return spans.agg({name: how[name] for name in log})


def _variety(table: pd.DataFrame) -> dict[str, Any]:
    """Whether first distractors vary: overall, and between questions on the same article."""
    first = table["jaccard"].str[0]
    by_article = first.groupby(table["passage"]).agg(["size", "nunique"]).query("size > 1")
    commonest = 100 * max(Counter(first).values()) / len(first)
    varies = by_article["nunique"] > 1
    return {
        "questions": len(table),
        "distinct": 100 * first.nunique() / len(first),
        "commonest": commonest,
        "varies_within_article": 100 * float(varies.mean()) if len(varies) else None,
        "flagged": commonest >= 50,
    }
