"""Part I's stages: measure the questions, train a reader, score it, attribute its answers."""

import re
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt

from lib import attribution
from lib.attribution import NONE
from lib.devices import is_main
from lib.errors import UserError
from lib.models.inputs import RIGHT, Sample
from lib.models.settings import ReaderSettings
from lib.stages.job import Job
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from lib.models.reader import Reader

NEGATION = re.compile(
    r"\b(no|not|never|none|nothing|nobody|neither|nor|cannot|hardly"
    r"|but|however|instead|although|though|yet)\b|n['’]t\b",
    re.IGNORECASE,
)


class Measure(Stage):
    """The size of each sample of a slice, as one reader would see it."""

    name: ClassVar = "measure"
    version: ClassVar = 1
    reader: ReaderSettings
    questions: Slice

    def describe(self) -> str:
        return f"measure {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        from lib.models.reader import assembler

        layout = assembler(self.reader)
        samples = self.questions.samples(layout)
        table = _identify(samples)[["passage", "option", "label", "length"]].assign(
            options=[len(sample.question.options) for sample in samples],
            paragraphs=[len(sample.question.paragraphs) for sample in samples],
            words=[len(" ".join(sample.question.paragraphs).split()) for sample in samples],
            cut=[sample.tokens > layout.max_tokens for sample in samples],
        )
        return Output({"samples": table}, {"samples": len(table), "cut": int(table["cut"].sum())})


class TrainReader(Stage):
    """Step 1, or step 3 when it is given step 2's `attributions`."""

    name: ClassVar = "reader"
    version: ClassVar = 1
    trains: ClassVar = True
    reader: ReaderSettings
    questions: Slice
    schedule: Schedule
    seed: NonNegativeInt = 0
    attributions: "Attribute | None" = None
    alpha: NonNegativeFloat = 0.0
    erase: Literal["illogical", "random", "nothing"] = "illogical"  # the last two are controls

    def describe(self) -> str:
        return f"train {self.title()} on {self.questions.describe()}"

    def title(self) -> str:
        """Which reader this is."""
        control = "" if self.erase == "illogical" else f", erasing {self.erase}"
        kind = f"retrained (α {self.alpha:g}{control})" if self.attributions else "baseline"
        head = " + DUMA" if self.reader.head == "duma" else ""
        return f"{self.reader.encoder.split('/')[-1]}{head} {kind}, seed {self.seed}"

    def compute(self, job: Job) -> Output:
        from lib.models.reader import Reader, assembler
        from lib.training import loop as training
        from lib.training.objectives import ReaderObjective

        samples = self.questions.samples(assembler(self.reader))
        reader = Reader.new(self.reader, 1 if samples[0].option is None else 2, self.seed)
        reader.budget = job.runtime.budget()
        indexes, summary = self._indexes(job, samples)
        objective = ReaderObjective(reader, samples, indexes, self.alpha)
        log = training.train(reader, objective, self.schedule, self.seed, job)
        if is_main():
            reader.save(job.local)
        end = log.tail(max(1, len(log) // 4))
        summary |= _against_chance(int(end["right"].sum()), int(end["examples"].sum()), samples)
        summary |= {
            "samples": len(samples),
            "cut": sum(sample.tokens > reader.assembler.max_tokens for sample in samples),
            "tokens": int(log["tokens"].sum()),
            "precision": str(training.precision(self.schedule, job)).removeprefix("torch."),
        }
        return Output({"steps": log}, summary)

    def _indexes(self, job: Job, samples: list[Sample]) -> tuple[list[Any], dict[str, Any]]:
        """The paragraph to erase for each logit, and how often that is the illogical one."""
        if self.attributions is None:
            return [], {}
        table = job.record(self.attributions).table("samples")
        if list(table["id"]) != [sample.question.id for sample in samples]:
            raise UserError("The attributions are of other questions than the training set.")
        rng, indexes, hits = np.random.default_rng(self.seed), [], []
        for sample, illogical in zip(samples, table["indexes"], strict=True):
            count, penalised = len(sample.paragraphs), illogical != NONE
            chosen = {
                "illogical": illogical,
                "random": rng.integers(max(count, 1), size=len(illogical)),
                "nothing": count,  # past the last paragraph
            }[self.erase]
            indexes.append(np.where(penalised, chosen, NONE))
            hits += list((indexes[-1] == illogical)[penalised])
        return indexes, {"penalised": len(hits), "hits": int(sum(hits))}

    def load(self, job: Job) -> "Reader":
        """The trained reader, for a stage that has this one as an input."""
        from lib.models.reader import Reader

        reader = Reader.load(job.record(self).local()).to(job.device)
        reader.budget = job.runtime.budget()
        return reader


class Score(Stage):
    """A reader's logits for each sample of a slice."""

    name: ClassVar = "scores"
    version: ClassVar = 1
    needs_local: ClassVar = ("model",)
    model: TrainReader
    questions: Slice

    def describe(self) -> str:
        return f"score {self.model.title()} on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        reader = self.model.load(job)
        samples = self.questions.samples(reader.assembler)

        def work(chunk: list[Sample]) -> pd.DataFrame:
            reader.tokens = 0
            return _identify(chunk).assign(
                logits=reader.score(chunk), spent=reader.tokens / len(chunk)
            )

        table = job.in_chunks("score", samples, 256, work)
        right = int((table["logits"].map(np.argmax) == table["label"]).sum())
        summary = _against_chance(right, len(table), samples) | {
            "samples": len(table),
            "cut": int((table["length"] > reader.assembler.max_tokens).sum()),
            "tokens": round(table.pop("spent").sum()),
        }
        return Output({"samples": table}, summary)


class Attribute(Stage):
    """Steps 1 and 2: each paragraph's attribution to each logit, and the illogical ones."""

    name: ClassVar = "attributions"
    version: ClassVar = 1
    needs_local: ClassVar = ("model",)
    model: TrainReader
    questions: Slice

    def describe(self) -> str:
        return f"attribute {self.model.title()} on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        reader = self.model.load(job)
        samples = self.questions.samples(reader.assembler)

        def work(chunk: list[Sample]) -> pd.DataFrame:
            reader.tokens = 0
            explanations = attribution.leave_one_out(reader.score, chunk)
            rows = [_describe(s, *found) for s, found in zip(chunk, explanations, strict=True)]
            return (
                _identify(chunk).join(pd.DataFrame(rows)).assign(spent=reader.tokens / len(chunk))
            )

        table = job.in_chunks("attribute", samples, 32, work)
        whole = table[["id", "option"]].assign(attributions=table.pop("attributions"))
        summary = {
            "samples": len(table),
            "mean_score": float(table["score"].mean()),
            "tokens": round(table.pop("spent").sum()),
        }
        place = "local/" if self.questions.split == "train" else ""
        return Output({"samples": table, f"{place}attributions": whole}, summary)


TrainReader.model_rebuild()


def _identify(samples: list[Sample]) -> pd.DataFrame:
    """The columns that say which sample a row is. `option` is -1 for a whole question."""
    return pd.DataFrame(
        {
            "id": sample.question.id,
            "option": -1 if sample.option is None else sample.option,
            "passage": sample.question.passage_id,
            "label": sample.label,
            "length": sample.tokens,
        }
        for sample in samples
    )


def _describe(sample: Sample, logits: np.ndarray, a: np.ndarray) -> dict[str, Any]:
    """A sample's row. Arrays [paragraphs, logits] are stored flat, paragraph by paragraph."""
    assert sample.label is not None
    indexes = attribution.illogical_indexes(a, sample.label)
    if sample.option is not None:
        indexes[RIGHT] = NONE  # MultiRC keeps only the index of the *wrong* logit
    outside = len(sample.question.paragraphs) - len(a)
    return {
        "logits": logits,
        "indexes": indexes,
        "score": np.float32(attribution.illogical_score(a, sample.label)),
        "extremes": attribution.extremes(a).ravel(),
        "centred": attribution.extremes(attribution.centred(a)).ravel(),
        "paragraphs": len(a),
        "negation": bool(NEGATION.search(" ".join(sample.question.paragraphs[: len(a)]))),
        "attributions": np.pad(a, ((0, outside), (0, 0))).ravel(),
    }


def _against_chance(right: int, total: int, samples: list[Sample]) -> dict[str, Any]:
    """Accuracy, and whether it is within 1.645 standard errors of guessing (one-sided 5%)."""
    if samples[0].option is None:
        chance = float(np.mean([1 / len(sample.queries) for sample in samples]))
    else:  # always saying the commoner of true and false
        true = float(np.mean([sample.label == RIGHT for sample in samples]))
        chance = max(true, 1 - true)
    margin = 1.645 * (chance * (1 - chance) / total) ** 0.5
    at_chance = right / total <= chance + margin
    return {"accuracy": 100 * right / total, "chance": 100 * chance, "at_chance": at_chance}
