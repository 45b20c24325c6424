"""Our speed beside the peers'. The measurement is a record, which can be read without torch."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import pandas as pd
from pydantic import PositiveInt

from lib.experiments import distractor_plans, plans
from lib.models.hmd.switches import HmdSettings
from lib.models.settings import ReaderSettings
from lib.profiles import Profile
from lib.records import Record
from lib.stages.corpus import Corpus
from lib.stages.slices import Slice
from lib.stages.stage import Output, Stage
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from lib.stages.job import Job


class Row(NamedTuple):
    """The ratio of two trials' measurements, and the bound that it should keep."""

    work: str
    against: str
    over: str
    under: str
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "seconds"


ROWS = {
    "train": Row("Training", "Transformers Trainer", "trainer", "train", at_least=3.5),
    "train_grouped": Row("Training", "Trainer, grouped by length", "grouped", "train"),
    "attribute": Row("Attribution", "Captum FeatureAblation", "captum", "attribute", at_least=1.15),
    "distractor": Row("HMD-Net training", "An article per row", "unshared", "shared", at_least=1.5),
    "retrain": Row("Retraining", "Baseline training", "retrain", "train", at_most=1.9),
    "scale_time": Row("Ten times the questions", "Time for a tenth", "all", "tenth", at_most=11),
    "scale_memory": Row(
        "Ten times the questions", "Memory for a tenth", "all", "tenth", None, 1.25, "megabytes"
    ),
}
HEADLINES = ("train", "attribute", "distractor")


class Bench(Stage):
    """Times a profile's first reader and its HMD-Net. The key says what, and not where."""

    name: ClassVar = "bench"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus",)
    reader: ReaderSettings
    questions: Slice
    count: PositiveInt  # taken at even steps through the questions' lengths
    schedule: Schedule
    alpha: float
    generator: HmdSettings
    corpus: Corpus
    generator_schedule: Schedule
    rounds: PositiveInt

    @classmethod
    def of(cls, profile: Profile, questions: int = 40, rounds: int = 3) -> "Bench":
        """The benchmark for a profile, on questions of all lengths."""
        row, setup = profile.readers[0], profile.distractors
        hmd = distractor_plans.run(setup, (*setup.corpora, "sample")[0], "HMD-Net").model
        steps = {"steps": max(1, questions // 3), "validate_every": None}
        return cls(
            reader=plans.settings(row),
            questions=plans.slice_of(row, "train"),
            count=questions,
            schedule=Schedule(lr=row.lr, batch=8, mixed_precision=row.mixed_precision),
            alpha=0.5,  # any positive weight costs the same
            generator=hmd.generator,
            corpus=hmd.corpus,
            generator_schedule=hmd.schedule.model_copy(update=steps),
            rounds=rounds,
        )

    def describe(self) -> str:
        encoder = self.reader.encoder.split("/")[-1]
        return f"time {encoder} on {self.count} of {self.questions.describe()}"

    def compute(self, job: "Job") -> Output:
        from lib.tools.bench import trials

        return trials.run(self, job)


def results(record: Record) -> pd.DataFrame:
    """A row for each of `ROWS`: the median ratio over the rounds, its range, and its bound.

    The machine is `record.info["hardware"]`, and the precision and checks are in `record.summary`.
    """
    table, rows = record.table("trials").pivot(index="round", columns="trial"), []
    for name, row in ROWS.items():
        over, under = table[row.unit, row.over], table[row.unit, row.under]
        ratios = (over / under).dropna()
        ratio = ratios.median()
        rows.append(
            {"name": name, **row._asdict(), "over": over.median(), "under": under.median()}
            | {"ratio": ratio, "lowest": ratios.min(), "highest": ratios.max()}
            | {"met": (row.at_least or 0) <= ratio <= (row.at_most or ratio)}
        )
    return pd.DataFrame(rows)


def readable(record: Record) -> pd.DataFrame:
    """The results in words, for the book."""
    rows = []
    for row in results(record).to_dict("records"):
        known = ROWS[row["name"]]
        faster = known.at_most is None
        goal = f"at least {known.at_least}" if faster else f"at most {known.at_most}"
        spread = f"{row['lowest']:.2f} to {row['highest']:.2f}"
        rows.append(
            {
                "Work": known.work,
                "Against": known.against,
                "Ratio": row["ratio"],
                "Meaning": "times as fast" if faster else "times as much",
                "Range": spread if row["lowest"] < row["highest"] else "",
                "Goal": f"{goal}: {'met' if row['met'] else 'missed'}" * ("None" not in goal),
            }
        )
    return pd.DataFrame(rows)


def answer(record: Record) -> str:
    """The chapter's question, answered in a sentence or two."""
    table = results(record).set_index("name")
    goals = table[table["at_least"].notna() | table["at_most"].notna()]
    return (
        f"Training is **{table['ratio']['train']:.1f}** times as fast as Transformers' `Trainer` "
        f"with its defaults, and attribution **{table['ratio']['attribute']:.2f}** times as fast "
        "as Captum's. "
        f"The table has {len(goals)} goals that we set ourselves, and we meet {goals['met'].sum()}."
    )


def conditions(record: Record) -> str:
    """The machine and the work, in a few sentences."""
    machine, summary = record.info["hardware"], record.summary
    return (
        f"Measured on {machine['name']} ({machine['instructions']}) with {machine['threads']} "
        f"threads and torch {record.info['packages']['torch']}. Training is in "
        f"{summary['precision']}, on {summary['questions']} questions of all lengths (mean "
        f"{summary['mean_length']:.0f} tokens); attribution is in float32, on "
        f"{summary['attributed']} of them. Our gradients and attributions differed from the peers' "
        f"by at most {max(summary['gaps'].values()):.1e} of their largest value."
    )
