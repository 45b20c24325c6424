"""Single questions and their attributions, and what marks the illogical ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lib import attribution, data
from lib.attribution import Explanation
from lib.data import Question
from lib.errors import UserError
from lib.experiments import illogical, plans
from lib.experiments.lab import Lab
from lib.profiles.readers import ReaderSetup
from lib.report import pictures
from lib.report.chapters.accuracy import SYSTEMS, title
from lib.stages.reading import Attribute


class Case(NamedTuple):
    """A question, and each reader's explanation of it. `option` is set if it was judged alone."""

    question: Question
    explanations: dict[str, Explanation]
    option: int | None = None

    @property
    def label(self) -> int:
        """The index of the correct logit."""
        correct = self.question.correct
        return correct[0] if self.option is None else int(self.option not in correct)


def readable_split(setup: ReaderSetup) -> str:
    """ "test" if the benchmark's text is on this machine, else the bundled "sample"."""
    return "test" if data.available(setup.dataset) else "sample"


def cases(lab: Lab, setup: ReaderSetup, split: str, seed: int | None = None) -> list[Case]:
    """The attributed questions of "test" or the "sample", the baseline's most illogical first."""
    seed = setup.seeds[0] if seed is None else seed
    systems = "baseline", "retrained"
    return stored(lab, {SYSTEMS[s]: plans.attributions(setup, s, seed, split) for s in systems})


def stored(lab: Lab, stages: dict[str, Attribute]) -> list[Case]:
    """One slice as each named reader explains it, the first reader's most illogical first."""
    explained: dict[tuple[str, int], dict[str, Explanation]] = {}
    for reader, stage in stages.items():
        samples, whole = lab.table(stage), lab.table(stage, "attributions")
        if samples is None or whole is None:
            continue
        table = samples.assign(a=whole["attributions"]).sort_values("score", ascending=False)
        for name, option, logits, a in table[["id", "option", "logits", "a"]].to_numpy():
            explanation = Explanation(logits, a.reshape(-1, len(logits)))
            explained.setdefault((name, option), {})[reader] = explanation
    if not explained:
        return []
    questions = {q.id: q for q in stage.questions.questions()}
    return [
        Case(questions[name], explanations, None if option < 0 else option)
        for (name, option), explanations in explained.items()
    ]


def example(lab: Lab, setup: ReaderSetup, position: int, readers: list[str]) -> list[Case]:
    """The test question at a position, as these readers explain it; [] if they are not run."""
    questions = data.load(setup.dataset, plans.held_out(setup)[-1])
    if position >= len(questions):
        raise UserError(f"example can't be {position}: there are {len(questions)} test questions.")
    order = [case.question for case in cases(lab, setup, "test")]
    if questions[position] not in order:
        return []
    return ranked(lab, setup, "test", order.index(questions[position]), readers)


def ranked(lab: Lab, setup: ReaderSetup, split: str, rank: int, readers: list[str]) -> list[Case]:
    """The baseline's most illogical question, or a later one, as these readers explain it."""
    if (found := cases(lab, setup, split)) and rank >= len(found):
        raise UserError(f"example can't be {rank}: there are {len(found)} questions.")
    return [
        case._replace(explanations={name: case.explanations[name] for name in readers})
        for case in found[rank : rank + 1]
        if case.explanations.keys() >= set(readers)
    ]


def summary(case: Case) -> str:
    """Each reader's answer and illogical score, in words."""
    return " ".join(
        f"{name}: the answer is {'right' if logits.argmax() == case.label else 'wrong'}, "
        f"and the illogical score is {attribution.illogical_score(a, case.label):.2f}."
        for name, (logits, a) in case.explanations.items()
    )


def reading(case: Case) -> str:
    """How to read the first reader's most illogical cell, and what it does to the answer."""
    logits, a = next(iter(case.explanations.values()))
    wrong = attribution.illogical(a, case.label)
    if not wrong.any():
        return "Here every paragraph pushes the right way."
    i, j = np.unravel_index(wrong.argmax(), a.shape)
    names = (
        [*map(pictures.letter, range(len(logits)))] if case.option is None else ["true", "false"]
    )
    push = "opposes the right option" if j == case.label else "supports a wrong option"
    chosen, instead = logits.argmax(), (logits - a[i]).argmax()
    return (
        f"Here, erasing paragraph {i + 1} {'raises' if j == case.label else 'lowers'} the score of "
        f"{names[j]} by {wrong[i, j]:.{pictures.decimals(np.abs(a).max())}f}, so that paragraph "
        f"{push}. The reader chooses {names[chosen]}, which is "
        f"{'right' if chosen == case.label else 'wrong'}."
    ) + f" Without that paragraph it would choose {names[instead]}." * bool(instead != chosen)


def change(case: Case) -> str:
    """What became of the answer between the first reader and the last, if it changed."""
    before, *_, after = (x.logits.argmax() == case.label for x in case.explanations.values())
    if before == after:
        return ""
    return (
        "The retrained reader gets this question right, although the baseline did not."
        if after
        else "The retrained reader gets this question wrong, although the baseline got it right. "
        "The penalty asks only for smaller attributions, and those need not give a better answer."
    )


def negation(lab: Lab) -> pd.DataFrame:
    """The baseline's mean illogical score by length, with and without such words."""
    rows = []
    for setup in plans.case_rows(lab.profile):
        tables = illogical.baselines(lab, setup, "test")
        if not tables:
            continue
        table = tables[0].assign(score=np.mean([one["score"] for one in tables], axis=0))
        for _, part in table.groupby(illogical.equal_bins(table["length"], illogical.LENGTH_BINS)):
            marked, others = part[part["negation"]], part[~part["negation"]]
            rows.append(
                {
                    "Data": title(lab, setup),
                    "Tokens": f"{part['length'].min()} to {part['length'].max()}",
                    "Questions with": len(marked),
                    "Questions without": len(others),
                    "Score with": marked["score"].mean(),
                    "Score without": others["score"].mean(),
                }
            )
    return pd.DataFrame(rows)
