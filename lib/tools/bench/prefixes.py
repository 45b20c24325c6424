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
    whole_passages: bool = False  # add every other question about the slice's passages

    @classmethod
    def of(cls, profile: Profile, questions: int = 40, rounds: int = 3) -> list["Prefixes"]:
        """If there is a model: a tenth of the benchmark's number of questions, and then all the
        questions about the passages of half of those."""
        names = [row.dataset for row in profile.readers]
        dataset, few = "race" if "race" in names else names[0], questions // 10
        return [
            cls(
                model=Prompted(model=name),
                questions=Slice(dataset=dataset, split="dev", rule=Rule(size=size)),
                rounds=rounds,
                whole_passages=whole,
            )
            for name in filter(None, [profile.prompted.timed])
            for size, whole in ((few, False), (max(1, few // 2), True))
        ]

    def describe(self) -> str:
        whole = "the whole passages of " * self.whole_passages
        return f"time {self.model.title()} on {whole}{self.questions.describe()}"

    def compute(self, job: "Job") -> Output:
        from lib.tools.bench import peers, trials

        reader: Any = self.model.load(job)
        prompts: Any = self.questions.samples(reader.assembler)
        passages = {prompt.question.paragraphs for prompt in prompts}
        if self.whole_passages:
            asked = [one for one in self.questions.questions() if one.paragraphs in passages]
            prompts = [prompt for one in asked for prompt in reader.samples_of(one)]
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
        sizes = {"questions": len(prompts), "passages": len(passages), "mean_length": length}
        return Output({"trials": pd.DataFrame(rows)}, sizes | {"gap": gap})


def ratios(record: Record) -> pd.Series:
    """Captum's time over ours, in each round."""
    seconds = record.table("trials").pivot(index="round", columns="trial")["seconds"]
    return seconds["captum"] / seconds["ours"]


def answer(record: Record) -> str:
    """The result and its conditions."""
    ratio, summary, machine = ratios(record), record.summary, record.info["hardware"]
    config, prompts = record.info["config"], f"{summary['questions']} prompts"
    speed = (
        f"erasure is {ratio.median():.2f} times as fast as Captum's ({ratio.min():.2f} to "
        f"{ratio.max():.2f} over the rounds)"
    )
    if config.get("whole_passages"):
        finding = f"When all the questions about a passage are explained together, {speed}."
        prompts += f" about {summary['passages']} passage" + "s" * (summary["passages"] > 1)
    else:
        doubt = ", though not in every round" * bool(ratio.min() < GOAL <= ratio.max())
        finding = (
            f"With {config['model']['model']} and questions that are drawn one by one, {speed}, "
            f"which {'meets' if ratio.median() >= GOAL else 'misses'} our goal of {GOAL}{doubt}."
        )
    return (
        f"{finding} That is on {prompts}, of {summary['mean_length']:.0f} tokens on average, on "
        f"{machine['name']} with {machine['threads']} threads. The two sides' attributions differ "
        f"by at most {summary['gap']:.0e} of their largest value."
    )
