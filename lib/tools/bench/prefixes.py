"""What a causal model saves by reading a shared prefix once, beside batched Captum."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from lib import attribution
from lib.errors import UserError
from lib.profiles import Profile
from lib.records import Record
from lib.stages.reading import Prompted
from lib.stages.slices import Rule, Slice
from lib.stages.stage import Output, Stage

if TYPE_CHECKING:
    from lib.stages.job import Job

GOAL = 1.5


class Prefixes(Stage):
    """Times erasure with a causal model, on RACE if the profile has it."""

    name: ClassVar = "prefixes"
    version: ClassVar = 1
    model: Prompted
    questions: Slice
    rounds: PositiveInt

    @classmethod
    def of(cls, profile: Profile, questions: int = 40, rounds: int = 3) -> list["Prefixes"]:
        """The trial, on a tenth of the benchmark's number of questions, if there is a model."""
        names = [row.dataset for row in profile.readers]
        dataset, rule = "race" if "race" in names else names[0], Rule(size=questions // 10)
        few = Slice(dataset=dataset, split="dev", rule=rule)
        timed = filter(None, [profile.prompted.timed])
        return [cls(model=Prompted(model=name), questions=few, rounds=rounds) for name in timed]

    def describe(self) -> str:
        return f"time {self.model.title()} on {self.questions.describe()}"

    def compute(self, job: "Job") -> Output:
        from lib.tools.bench import peers, trials

        reader: Any = self.model.load(job)
        prompts: Any = self.questions.samples(reader.assembler)
        if not reader.causal:
            raise UserError(f"Only a causal model shares prefixes, and {reader.name} is not one.")
        sides: trials.Trials = {
            "ours": lambda: [a for _, a in attribution.erasure(reader, prompts)],
            "captum": partial(peers.prompted_captum, reader, prompts),
        }
        rows, values = [], {}
        for turn in range(self.rounds):
            for name in reversed(sides) if turn % 2 else sides:
                values[name], cost = trials.measure(sides[name], job)
                rows.append({"trial": name, "round": turn} | cost)
            if not (gap := trials.gap(*values.values())) <= trials.SAME:
                raise UserError(f"We and Captum differ by {gap:.2g}, so no time is kept.")
        length = float(np.mean([prompt.tokens for prompt in prompts]))
        summary = {"questions": len(prompts), "mean_length": length, "gap": gap}
        return Output({"trials": pd.DataFrame(rows)}, summary)


def ratios(record: Record) -> pd.Series:
    """Captum's time over ours, in each round."""
    seconds = record.table("trials").pivot(index="round", columns="trial")["seconds"]
    return seconds["captum"] / seconds["ours"]


def answer(record: Record) -> str:
    """The result and its conditions."""
    ratio, summary, machine = ratios(record), record.summary, record.info["hardware"]
    return (
        f"With {record.info['config']['model']['model']}, erasure is {ratio.median():.2f} times as "
        f"fast as Captum's ({ratio.min():.2f} to {ratio.max():.2f} over the rounds), which "
        f"{'meets' if ratio.median() >= GOAL else 'misses'} our goal of {GOAL}. That is on "
        f"{summary['questions']} prompts of {summary['mean_length']:.0f} tokens on average, on "
        f"{machine['name']} with {machine['threads']} threads. The two sides' attributions differ "
        f"by at most {summary['gap']:.0e} of their largest value."
    )
