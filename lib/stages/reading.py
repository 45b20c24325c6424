"""Part I's stages: measure the questions, train a reader, score it, attribute its answers."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt, field_validator

from lib import attribution
from lib.attribution import NONE, Explanation
from lib.config import Function
from lib.devices import is_main
from lib.errors import UserError
from lib.functions import resolve
from lib.models.inputs import RIGHT, Sample
from lib.models.settings import PromptSettings, ReaderSettings
from lib.records import Record
from lib.stages.job import Job
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage
from lib.training import penalty_of
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from lib.models.prompted import PromptedReader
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
    penalty: Function = "paper"
    dev: Slice | None = None  # to log the accuracy on, each epoch; it changes no weight

    @field_validator("penalty")
    @classmethod
    def _known(cls, given: Any) -> Any:
        return penalty_of(given) if isinstance(given, str) else given

    def accepts(self, record: Record) -> bool:
        return self.penalty != "margin" or "margin" in record.table("samples")

    def check(self) -> None:
        penalty_of(self.penalty)

    def describe(self) -> str:
        return f"train {self.title()} on {self.questions.describe()}"

    def title(self) -> str:
        """Which reader this is."""
        kind = "baseline"
        if self.attributions:
            notes = [f"α {self.alpha:g}"]
            notes += [f"penalty {self.penalty}"] * (self.penalty != "paper")
            notes += [f"method {self.attributions.method}"] * (
                self.attributions.method != "erasure"
            )
            notes += [f"erasing {self.erase}"] * (self.erase != "illogical")
            kind = f"retrained ({', '.join(notes)})"
        head = " + DUMA" if self.reader.head == "duma" else ""
        return f"{self.reader.encoder.split('/')[-1]}{head} {kind}, seed {self.seed}"

    def compute(self, job: Job) -> Output:
        from lib.models.reader import Reader, assembler
        from lib.training import loop, readers

        samples = self.questions.samples(assembler(self.reader))
        reader = job.place(
            Reader.new(self.reader, 1 if samples[0].option is None else 2, self.seed)
        )
        dev = self.dev.samples(reader.assembler) if self.dev else []
        indexes, summary = self._indexes(job, samples)
        how = indexes, self.alpha, penalty_of(self.penalty)
        log = readers.train(reader, samples, self.schedule, self.seed, job.runtime, *how, dev, job)
        if is_main():
            reader.save(job.local)
        end = log.tail(max(1, len(log) // 4))
        summary |= _against_chance(int(end["right"].sum()), int(end["examples"].sum()), samples)
        summary |= {
            "samples": len(samples),
            "cut": sum(sample.tokens > reader.assembler.max_tokens for sample in samples),
            "tokens": int(log["tokens"].sum()),
            "precision": str(loop.precision(reader, self.schedule, job.device)).removeprefix(
                "torch."
            ),
        }
        return Output({"steps": log}, summary)

    def _indexes(self, job: Job, samples: list[Sample]) -> tuple[list[Any], dict[str, Any]]:
        """The paragraph to erase for each logit, and how often that is the illogical one."""
        if self.attributions is None:
            return [], {}
        table = job.record(self.attributions).table("samples")
        if list(table["id"]) != [sample.question.id for sample in samples]:
            raise UserError("The attributions are of other questions than the training set.")
        margin = self.penalty == "margin"
        if margin:
            table["indexes"] = list(map(np.full_like, table["indexes"], table["margin"]))
        rng, indexes, hits = np.random.default_rng(self.seed), [], []
        for sample, illogical in zip(samples, table["indexes"], strict=True):
            count, penalised = len(sample.paragraphs), illogical != NONE
            chosen = {
                "illogical": illogical,
                "random": rng.integers(max(count, 1), size=1 if margin else len(illogical)),
                "nothing": count,  # past the last paragraph
            }[self.erase]
            indexes.append(np.where(penalised, chosen, NONE))
            hits += list((indexes[-1] == illogical)[penalised])
        return indexes, {"penalised": len(hits), "hits": int(sum(hits))}

    def load(self, job: Job, tf32: bool = False) -> "Reader":
        """The trained reader, for a stage that has this one as an input."""
        from lib.models.reader import Reader

        reader = job.place(Reader.load(job.record(self).local()))
        reader.tf32 = tf32
        return reader


class Prompted(PromptSettings):
    """A reader that needs no training. It stands wherever a trained one may."""

    bf16: bool = False  # quicker and coarser products, on a device that has them natively

    def title(self) -> str:
        """Which reader this is."""
        return Path(self.model).name + " with the options reversed" * self.reverse

    def load(self, job: Job, tf32: bool = False) -> "PromptedReader":
        """The reader, on the job's device."""
        from lib.models.kernels import round_products
        from lib.models.prompted import PromptedReader

        reader = job.place(PromptedReader(self))
        if self.bf16:
            round_products(reader.model)
        reader.tf32 = tf32
        return reader


class Score(Stage):
    """A reader's logits for each sample of a slice."""

    name: ClassVar = "scores"
    version: ClassVar = 1
    needs_local: ClassVar = ("model",)
    model: TrainReader | Prompted
    questions: Slice
    tf32: bool = False  # keyed, since it rounds as coarsely as float16 does

    def describe(self) -> str:
        return f"score {self.model.title()} on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        reader: Any = self.model.load(job, self.tf32)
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
    model: TrainReader | Prompted
    questions: Slice
    method: Function = "erasure"
    tf32: bool = False

    @field_validator("method")
    @classmethod
    def _known(cls, given: Any) -> Any:
        return _method_of(given) if isinstance(given, str) else given

    def check(self) -> None:
        _method_of(self.method)

    def describe(self) -> str:
        method = f" by {self.method}" * (self.method != "erasure")
        return f"attribute {self.model.title()}{method} on {self.questions.describe()}"

    def compute(self, job: Job) -> Output:
        reader: Any = self.model.load(job, self.tf32)
        samples, method = self.questions.samples(reader.assembler), _method_of(self.method)

        def work(chunk: list[Sample]) -> pd.DataFrame:
            reader.tokens = 0
            explanations = self._explain(method, reader, chunk)
            rows = [_describe(s, *one) for s, one in zip(chunk, explanations, strict=True)]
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

    def _explain(self, method: Any, reader: Any, samples: list[Sample]) -> list[Explanation]:
        """A user's method is given whole questions, though a chunk may end among one's options."""
        from lib.training.readers import explained

        if isinstance(method, str):
            return attribution.METHODS[method](reader, samples)
        questions = list({id(sample.question): sample.question for sample in samples}.values())
        grouped = [reader.samples_of(question) for question in questions]
        explanations = explained(method(reader, questions), grouped, f"The method {self.method}")
        return explanations[samples[0].option or 0 :][: len(samples)]


TrainReader.model_rebuild()


def _method_of(given: Any) -> Any:
    return resolve("method", given, attribution.METHODS, ("reader", "questions"))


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
    from lib.training.readers import to_erase

    assert sample.label is not None
    outside = len(sample.question.paragraphs) - len(a)
    return {
        "logits": logits,
        "indexes": to_erase(sample, Explanation(logits, a)),
        "margin": to_erase(sample, Explanation(logits, a), "margin")[0],  # the same for all logits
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
        chance = float(np.mean([1 / len(sample.question.options) for sample in samples]))
    else:  # always saying the commoner of true and false
        true = float(np.mean([sample.label == RIGHT for sample in samples]))
        chance = max(true, 1 - true)
    margin = 1.645 * (chance * (1 - chance) / total) ** 0.5
    at_chance = right / total <= chance + margin
    return {"accuracy": 100 * right / total, "chance": 100 * chance, "at_chance": at_chance}
