"""Part II's model stages: train a generator, check that it learnt, and let it write."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt, model_validator

from lib.data.triplet import Triplet
from lib.devices import is_main
from lib.errors import UserError
from lib.models import selection
from lib.models.hmd.switches import HmdSettings, Pretrained, title
from lib.stages.corpus import RACE, Annotate, Corpus
from lib.stages.job import Job
from lib.stages.stage import Output, Stage
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from lib.models.generator import Generator

SELECTIONS = {"jaccard": selection.by_jaccard, "rank": selection.by_rank}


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
        if flan and {*self.corpus.source.exams()} & {*RACE}:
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
        name = Path(one.name).name if isinstance(one, Pretrained) else title(one.switches)
        return f"{name} (seed {self.seed})"

    def compute(self, job: Job) -> Output:
        from lib.models.generator import Generator
        from lib.training import generators, loop

        triplets, schedule = self.corpus.triplets(job, "train"), self.schedule
        dev = self.corpus.triplets(job, "dev") if schedule.validate_every else None
        known = self.annotations.known(job) if self.annotations else None
        generator = job.place(Generator.new(self.generator, triplets, self.seed, known))
        log = generators.train(
            generator, triplets, schedule, self.seed, job.runtime, dev, self.share_articles, job
        )
        if is_main():
            generator.save(job.local)
        rows = sum(len(triplet.distractors) for triplet in triplets)
        summary = {
            "rows": rows,
            "epochs": round(int(log["examples"].sum()) / rows, 2),
            "parameters": sum(weights.numel() for weights in generator.parameters()),
            "vocabulary": generator.system.vocabulary_size,
            "tokens": int(log["tokens"].sum()),
            "precision": str(loop.precision(generator, schedule, job.device)).removeprefix(
                "torch."
            ),
        }
        return Output({"steps": _thinned(log)}, summary)

    def load(self, job: Job) -> "Generator":
        """The trained generator, for a stage that has this one as an input."""
        from lib.models.generator import Generator

        return job.place(Generator.load(job.record(self).local()))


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
        from lib.models.generator import rows_of

        generator, dev = self.model.load(job), self.corpus.triplets(job, "dev")
        system, train = generator.system, rows_of(self.corpus.triplets(job, "train"))
        seen = [token for _, text in train for token in system.targets(text)]
        counts = np.bincount(seen, minlength=system.vocabulary_size) + 1
        surprise = -np.log(counts / counts.sum())
        articles = list(dict.fromkeys(triplet.sentences for triplet in dev))  # in a hash's order
        other = dict(zip(articles, articles[1:] + articles[:1], strict=True))

        def work(chunk: list[Triplet]) -> pd.DataFrame:
            rows = rows_of(chunk)
            shuffled = [(replace(t, sentences=other[t.sentences]), text) for t, text in rows]
            targets = [system.targets(text) for _, text in rows]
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
        return f"generate with {self.title()} on {self.corpus.source.title()} test"

    def title(self) -> str:
        """Whose distractors these are."""
        return self.model.title()

    def compute(self, job: Job) -> Output:
        generator = self.model.load(job)

        def work(chunk: list[Triplet]) -> pd.DataFrame:
            searches = generator.write(chunk, self.beam, self.max_length, self.mixed_precision)
            chosen = {name: [*map(choose, searches)] for name, choose in SELECTIONS.items()}
            return identify(chunk).assign(**chosen)

        table = job.in_chunks("generate", self.corpus.triplets(job, "test"), 200, work)
        return Output({"questions": table}, _variety(table))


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
