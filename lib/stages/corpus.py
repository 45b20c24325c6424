"""Part II's data stages: build a distractor dataset, and annotate its training texts once."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from lib import data
from lib.config import Config, digest
from lib.data import distractors, sources
from lib.data.distractors import OFFICIAL, RACE_DG, RACE_PLUS
from lib.data.triplet import Triplet, length
from lib.devices import is_main
from lib.errors import UserError
from lib.stages.job import Job
from lib.stages.stage import Output, Stage


class Source(Config):
    """A corpus by name, the sample, or a user's file. It is keyed by content, not by path."""

    name: str
    race_c: bool = False  # whether RACE++ DG includes RACE-C

    def keyed(self) -> Any:
        if self.name == OFFICIAL:
            return digest(sources.SOURCES["race-dg"].downloads[0].checksum)
        content = [data.fingerprint(one, split) for one in self._exams() for split in data.SPLITS]
        return [self.name if self.name in distractors.CORPORA else None, content]

    def title(self) -> str:
        """The name to show."""
        plus = "RACE++ DG" if self.race_c else "RACE++ DG without RACE-C"
        titles = {RACE_DG: "RACE DG", RACE_PLUS: plus, OFFICIAL: "RACE DG as released"}
        return titles.get(self.name, self.name)

    def triplets(self, split: str) -> list[Triplet]:
        """A split before any filter."""
        if self.name == OFFICIAL:
            return distractors.official(sources.fetch("race-dg"), split)
        questions = (question for exam in self._exams() for question in data.load(exam, split))
        return [Triplet.of(question) for question in questions if question.correct]

    def _exams(self) -> list[str]:
        if self.name == RACE_PLUS and self.race_c:
            return ["race", "race-c"]
        return ["race" if self.name in distractors.CORPORA else self.name]


class Corpus(Stage):
    """The rows that generators train and are tested on, and their count after each filter."""

    name: ClassVar = "corpus"
    version: ClassVar = 1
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

        encoder = Frozen(str(self.relevance_encoder), job.device, job.runtime.budget())
        found = job.in_chunks(
            f"relevance-{split}",
            triplets,
            256,
            lambda chunk: pd.DataFrame({"scores": encoder.relevance(chunk)}),
        )["scores"]
        lowest = np.quantile(np.concatenate(list(found)), 1 - self.relevant_share, method="lower")
        threshold = summary.setdefault("relevance_threshold", float(lowest))
        scores = {
            (triplet.id, text): score
            for triplet, row in zip(triplets, found, strict=True)
            for text, score in zip(triplet.distractors, row, strict=True)
        }
        return distractors.keep(triplets, lambda t, text: scores[t.id, text] >= threshold)

    def triplets(self, job: Job, split: str) -> list[Triplet]:
        """A split, for a stage that has this one as an input."""
        rows = json.loads((job.record(self).local() / f"{split}.json").read_bytes())
        return [Triplet(i, p, tuple(s), q, a, tuple(d)) for i, p, s, q, a, d in rows]


class Annotate(Stage):
    """The tags or frozen features of every training text: a cache that is never published."""

    name: ClassVar = "annotations"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus",)
    published: ClassVar = False
    corpus: Corpus
    kind: Literal["tags", "frozen"]
    annotator: str
    mixed_precision: bool = False

    def describe(self) -> str:
        return f"annotate {self.corpus.source.title()} with {self.annotator}"

    def check(self) -> None:
        from lib.models import features

        if self.kind == "tags":
            features.tags(self.annotator, [])

    def compute(self, job: Job) -> Output:
        from lib.models import features

        def work(texts: Sequence[str]) -> pd.DataFrame:
            where = job.device, job.runtime.budget(), self.mixed_precision
            found = features.annotate(self.kind, self.annotator, texts, *where).values()
            values = [value if self.kind == "tags" else value.tobytes() for value in found]
            return pd.DataFrame({"text": texts, "value": values})

        distinct = {
            text for triplet in self.corpus.triplets(job, "train") for text in triplet.texts
        }
        texts = sorted(distinct, key=lambda text: (length(text), text))  # so that few are padded
        table = job.in_chunks("annotate", texts, 2048, work)
        return Output({"local/texts": table}, {"tokens": sum(map(length, texts))})

    def known(self, job: Job) -> dict[str, Any]:
        """Each text's annotation, for a stage that has this one as an input."""
        pairs = job.record(self).table("texts").itertuples(index=False)
        if self.kind == "tags":
            return dict(pairs)
        return {t: np.frombuffer(value, np.float16).reshape(length(t), -1) for t, value in pairs}
