"""Part II's data stages: build a distractor dataset, and annotate its training texts once."""

import json
from collections.abc import MutableMapping, Sequence
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, PositiveInt

from lib import data
from lib.config import Config, digest
from lib.data import distractors, sources
from lib.data.distractors import OFFICIAL, RACE_DG, RACE_PLUS
from lib.data.triplet import Triplet, length
from lib.devices import is_main
from lib.errors import UserError
from lib.models.hmd.switches import NamesModels
from lib.records import Record
from lib.stages.job import Job
from lib.stages.stage import Output, Stage

RACE = ("race", "race-c")  # the exams that the published corpora are made from


class Source(Config):
    """A corpus by name, the sample, or a user's file. It is keyed by content, not by path."""

    name: str
    race_c: bool = False  # whether RACE++ DG includes RACE-C

    def keyed(self) -> Any:
        if self.name == OFFICIAL:
            return digest(sources.SOURCES["race-dg"].downloads[0].checksum)
        content = [one.fingerprint(split) for one in self._datasets for split in data.SPLITS]
        return [self.name if self.name in distractors.CORPORA else None, content]

    def title(self) -> str:
        """The name to show."""
        plus = "RACE++ DG" if self.race_c else "RACE++ DG without RACE-C"
        titles = {RACE_DG: "RACE DG", RACE_PLUS: plus, OFFICIAL: "RACE DG as released"}
        return titles.get(self.name) or data.title(self.name)

    def triplets(self, split: str) -> list[Triplet]:
        """A split before any filter."""
        if self.name == OFFICIAL:
            return distractors.official(sources.fetch("race-dg"), split)
        return [Triplet.of(question) for question in self.questions(split) if question.correct]

    def questions(self, split: str) -> list[data.Question]:
        """A split as it was written. The released RACE DG has only tokens, so it has none."""
        return (
            [] if self.name == OFFICIAL else [q for one in self._datasets for q in one.load(split)]
        )

    def exams(self) -> tuple[str, ...]:
        """The datasets that it is made from."""
        if self.name not in distractors.CORPORA:
            return (self.name,)
        return RACE if self.name == RACE_PLUS and self.race_c else RACE[:1]

    @cached_property
    def _datasets(self) -> list[data.Dataset]:  # one reading serves both the key and the rows
        return [data.dataset(name) for name in self.exams()]


class Corpus(Stage, NamesModels):
    """The rows that generators train and are tested on, and their count after each filter."""

    name: ClassVar = "corpus"
    version: ClassVar = 1
    models: ClassVar = ("relevance_encoder",)
    source: Source
    row_cap: PositiveInt | None = 550  # on the tokens of a training or dev row
    article_tokens: PositiveInt | None = None  # the slice: only articles that are no longer,
    train_questions: PositiveInt | None = None  # and only this many questions
    dev_questions: PositiveInt | None = None
    test_questions: PositiveInt | None = None
    relevance_encoder: str | None = None  # judges relevance, for RACE++ DG's last filter
    relevant_share: float = Field(default=0.8, gt=0, le=1)

    def describe(self) -> str:
        return f"build {self.source.title()}"

    def compute(self, job: Job) -> Output:
        """The counts go in the summary, and the rows in JSON, so that the record's digest is the
        same wherever it is made again, and what was computed from it stays valid."""
        steps: list[dict[str, Any]] = []
        summary: dict[str, Any] = {"steps": steps}
        earlier: set[str] = set()

        def count(split: str, step: str, kept: list[Triplet]) -> list[Triplet]:
            if not kept:
                raise UserError(f"{self.source.title()} has no {split} rows left after '{step}'.")
            steps.append({"split": split, "step": step, **distractors.statistics(kept)})
            return kept

        for split in data.SPLITS:
            rows = count(split, "source", self.source.triplets(split))
            openings = set(map(distractors.opening, rows))
            summary[f"{split}_reprints"] = len(openings & earlier)
            if self.source.name != OFFICIAL:  # that one is kept as it was released
                fresh = [row for row in rows if distractors.opening(row) not in earlier]
                rows = count(split, "article in an earlier split", fresh)
                rows = count(split, "repeated option", distractors.without_repeats(rows))
            earlier |= openings
            for step, test in distractors.FILTERS.get(self.source.name, {}).items():
                rows = count(split, step, distractors.keep(rows, test))
            if self.row_cap and split != "test":
                rows = count(
                    split, "too long", distractors.keep(rows, distractors.within(self.row_cap))
                )
            size = getattr(self, f"{split}_questions")
            rows = count(split, "slice", distractors.take(rows, self.article_tokens, size))
            if self.relevance_encoder:
                rows = count(split, "irrelevant", self._relevant(job, split, rows, summary))
            if is_main():
                text = json.dumps([astuple(row) for row in rows])
                (job.local / f"{split}.json").write_text(text, encoding="utf-8")
        return Output({}, summary)

    def _relevant(
        self, job: Job, split: str, triplets: list[Triplet], summary: dict[str, Any]
    ) -> list[Triplet]:
        """The rows above the relevance threshold, which the training set fixes."""
        from lib.models.features import Frozen

        encoder = job.place(Frozen(str(self.relevance_encoder), job.device))
        relevance = job.in_chunks(
            f"relevance-{split}",
            triplets,
            256,
            lambda chunk: pd.DataFrame({"scores": encoder.relevance(chunk)}),
        )["scores"]
        lowest = np.quantile(np.concatenate([*relevance]), 1 - self.relevant_share, method="lower")
        threshold = summary.setdefault("relevance_threshold", float(lowest))
        scores = {
            (triplet.id, text): score
            for triplet, row in zip(triplets, relevance, strict=True)
            for text, score in zip(triplet.distractors, row, strict=True)
        }
        return distractors.keep(triplets, lambda t, text: scores[t.id, text] >= threshold)

    def triplets(self, job: Job, split: str) -> list[Triplet]:
        """A split, for a stage that has this one as an input."""
        return self.read(job.record(self), split)

    @staticmethod
    def read(record: Record, split: str) -> list[Triplet]:
        """A split, from a corpus's record."""
        rows = json.loads((record.local() / f"{split}.json").read_bytes())
        return [Triplet(i, p, tuple(s), q, a, tuple(d)) for i, p, s, q, a, d in rows]


class Annotate(Stage, NamesModels):
    """The tags or frozen features of every training text: a cache that is never published."""

    name: ClassVar = "annotations"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus",)
    published: ClassVar = False
    models: ClassVar = ("annotator",)
    corpus: Corpus
    kind: Literal["tags", "frozen"]
    annotator: str
    mixed_precision: bool = False

    def describe(self) -> str:
        return f"annotate {self.corpus.source.title()} with {Path(self.annotator).name}"

    def check(self) -> None:
        from lib.models import features

        if self.kind == "tags":
            features.tags(self.annotator, [])

    def compute(self, job: Job) -> Output:
        from lib.models import features

        def work(texts: Sequence[str]) -> pd.DataFrame:
            where = job.device, job.budget, self.mixed_precision
            known = features.annotate(self.kind, self.annotator, texts, *where).values()
            values = [value if self.kind == "tags" else value.tobytes() for value in known]
            return pd.DataFrame({"text": texts, "value": values})

        train = self.corpus.triplets(job, "train")
        texts = features.shortest_first(text for triplet in train for text in triplet.texts)
        value = pa.list_(pa.string()) if self.kind == "tags" else pa.binary()
        schema = pa.schema({"text": pa.string(), "value": value})
        file = job.local / "texts.parquet" if is_main() else pa.MockOutputStream()
        with pq.ParquetWriter(file, schema, compression="none", use_dictionary=False) as table:
            for chunk in job.chunks("annotate", texts, features.CHUNK, work):  # never all at once
                table.write_table(pa.Table.from_pandas(chunk, schema))
        return Output({}, {"tokens": sum(map(length, texts))})

    def known(self, job: Job) -> MutableMapping[str, Any]:
        """Each text's annotation, for a stage that has this one as an input."""
        from lib.models.features import OnDisk

        known: MutableMapping[str, Any] = {} if self.kind == "tags" else OnDisk(job.scratch)
        path = job.record(self).local() / "texts.parquet"
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
            for some in table.iter_batches(64, use_threads=False):
                known.update(zip(*some.to_pydict().values(), strict=True))
        return known
