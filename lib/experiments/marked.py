"""How often an option's strongest attribution falls on a sentence that people marked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from lib import data
from lib.data.evidence import TEMPTING
from lib.experiments import prompted_plans
from lib.experiments.frame import Records, Result
from lib.metrics.intervals import mean_where
from lib.models.inputs import RIGHT, WRONG
from lib.stages.marks import Marks
from lib.stages.reading import Attribute

CHANCE, PERSON = "chance", "the other person"
OVERLAPS = {"word overlap": "overlap", "word overlap, option only": "option_overlap"}
UNCUED = f"{TEMPTING}, where word overlap misses"


def hit(scores: np.ndarray, marked: np.ndarray) -> float:
    """100 if the best sentence is marked, and else 0. Sentences that tie share the credit."""
    return 100 * float(marked[scores == scores.max()].mean())


def rule_hits(marks: pd.DataFrame) -> dict[str, pd.Series]:
    """Each mark's hit under the rules that need no model, and by a second person if it has one."""
    hits = {CHANCE: 100 * marks["marked"].map(np.mean)}
    for name, column in OVERLAPS.items():
        hits[name] = pd.Series(map(hit, marks[column], marks["marked"]))
    same = marks.groupby(["id", "kind", "option"])["marked"]
    others = zip(same.shift(1).combine_first(same.shift(-1)), marks["marked"], strict=True)
    hits[PERSON] = pd.Series(hit(a, b) if np.ndim(a) else np.nan for a, b in others)
    return hits


def reader_hits(lab: Records, stage: Attribute, marks: pd.DataFrame) -> pd.Series | None:
    """Each mark's hit under a reader's attributions. None if they have not been run."""
    if (table := lab.table(stage, "attributions")) is None:
        return None
    flat = table.set_index(["id", "option"])["attributions"].to_dict()

    def one(name: str, option: int, marked: np.ndarray) -> float:
        if (name, option) in flat:  # it was judged alone, so its support is for true over false
            a = flat[name, option].reshape(len(marked), -1)
            return hit(a[:, RIGHT] - a[:, WRONG], marked)
        if (name, -1) in flat:
            return hit(flat[name, -1].reshape(len(marked), -1)[:, option], marked)
        return np.nan  # outside this reader's sample

    return pd.Series(map(one, marks["id"], marks["option"], marks["marked"]))


def evidence(lab: Records) -> Iterator[Result]:
    """Hits for each kind of mark; their lead over word overlap; and what retraining changes."""
    for dataset, size in lab.profile.prompted.marked.items():
        questions = prompted_plans.sliced(dataset, size)
        result = Result("hits (%)", None, data.title(dataset), split="test")
        if (marks := lab.table(Marks(questions=questions), "marks")) is None:
            yield result
            continue
        rules = rule_hits(marks)
        subsets = {kind: marks["kind"] == kind for kind in marks["kind"].unique()}
        if TEMPTING in subsets:
            missed = [rules[name] == 0 for name in OVERLAPS]
            subsets[UNCUED] = subsets[TEMPTING] & np.all(missed, axis=0)
        values = [(replace(result, system=name), hits) for name, hits in rules.items()]
        for method in lab.profile.prompted.methods:
            before = None
            for reader in prompted_plans.readers(lab.profile, dataset):
                stage = prompted_plans.attributions(lab.profile, reader, dataset, method)
                name = f"{reader.encoder}, {reader.system}".removesuffix(", prompted")
                own = replace(result, encoder=name, system=str(method))
                if (hits := reader_hits(lab, stage, marks)) is None:
                    yield own
                    continue
                others = {rule: rules[rule] for rule in (CHANCE, *OVERLAPS)}
                if reader.system == "retrained" and before is not None:
                    others["baseline"] = before
                values += [(own, hits)]
                values += [(replace(own, versus=who), hits - x) for who, x in others.items()]
                before = hits if reader.system == "baseline" else None
        for subset, among in subsets.items():
            for own, hits in values:
                if estimate := mean_where(marks, hits, among):
                    yield replace(own, estimate=estimate, subset=subset)
