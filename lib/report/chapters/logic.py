"""What illogical scores go with, and what retraining does to them: Figures 7, 8, 10, Table 3."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lib import attribution
from lib.experiments import plans, reported
from lib.experiments.lab import Lab
from lib.metrics.intervals import Estimate, bootstrap, weighted_mean
from lib.profiles.readers import ReaderSetup
from lib.report.chapters.accuracy import NOT_RUN, answers, dataset, title

SPLITS = ("train", "test")
LABELS = {"gold label": ("score", "right"), "random label": ("random_score", "random_right")}


def samples(lab: Lab, setup: ReaderSetup, system: str, seed: int, split: str) -> Any:
    """A reader's attributed samples with each variant of the score, or None if not run."""
    table = lab.table(plans.attributions(setup, system, seed, split))
    if table is None:
        return None
    table = answers(table)
    drawn = np.random.default_rng(seed).integers(table["logits"].map(len))

    def score(column: str, labels: Any, sign: int = 1) -> list[float]:
        pairs = zip(table[column], labels, strict=True)
        return [attribution.illogical_score(sign * a.reshape(2, -1), label) for a, label in pairs]

    return table.assign(
        logical=score("extremes", table["label"], -1),
        centred_score=score("centred", table["label"]),
        random_score=score("extremes", drawn),
        random_right=table["prediction"] == drawn,
    )


def baselines(lab: Lab, setup: ReaderSetup, split: str) -> list[pd.DataFrame]:
    """The baseline's samples, for each seed that has them."""
    found = [
        samples(lab, setup, "baseline", s, split) for s in plans.attributed_seeds(setup, split)
    ]
    return [table for table in found if table is not None]


def before_and_after(lab: Lab, setup: ReaderSetup, split: str) -> list[pd.DataFrame]:
    """For each seed, the samples of both readers. The retrained one's columns end in `_after`."""
    tables = []
    for seed in plans.attributed_seeds(setup, split):
        before, after = (samples(lab, setup, s, seed, split) for s in ("baseline", "retrained"))
        if before is not None and after is not None:
            tables.append(before.merge(after, on=["id", "option"], suffixes=("", "_after")))
    return tables


def equal_bins(values: Any, bins: int) -> np.ndarray:
    """The bin of each value, from 0 for the lowest. Bins differ in size by at most one."""
    return (
        (stats.rankdata(values, method="ordinal") - 1).astype(int)
        * min(bins, len(values))
        // len(values)
    )


def _each(lab: Lab) -> Iterator[tuple[ReaderSetup, str, dict[str, Any]]]:
    for setup in plans.table_rows(lab.profile):
        for split in SPLITS:
            yield setup, split, {"Data": title(lab, setup), "Split": split}


def curve(table: pd.DataFrame, bins: int) -> pd.DataFrame:
    """Mean score and accuracy in equal bins of one reader's samples, under both labels."""
    parts = [
        pd.DataFrame({"score": table[score], "accuracy": 100.0 * table[right]})
        .groupby(equal_bins(table[score], bins))
        .mean()
        .assign(label=label)
        for label, (score, right) in LABELS.items()
    ]
    return pd.concat(parts).reset_index(names="bin")


def curves(lab: Lab, bins: int = 20) -> pd.DataFrame:
    """Figure 7, averaged over seeds."""
    parts = [
        curve(table, bins).assign(**names)
        for setup, split, names in _each(lab)
        for table in baselines(lab, setup, split)
    ]
    keys = ["Data", "Split", "label", "bin"]
    return (
        pd.concat(parts).groupby(keys, sort=False).mean().reset_index() if parts else pd.DataFrame()
    )


def spearman(tables: list[pd.DataFrame], label: str, bins: int) -> Estimate | None:
    """The rank correlation between a bin's place and its accuracy; 0 if all bins are alike."""
    score, right = LABELS[label]

    def statistic(table: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        member = np.eye(bins)[equal_bins(table[score], bins)][:, : len(table)]  # [samples, bins]
        drawn, hits = weight @ member, weight @ (member * table[[right]].to_numpy())
        overall = weighted_mean(table[right], weight)[:, None]  # for a bin that a draw misses
        accuracy = np.where(drawn > 0, hits / drawn.clip(min=1), overall)
        ranks = stats.rankdata(accuracy, axis=1) - (member.shape[1] + 1) / 2
        place = np.arange(member.shape[1]) - (member.shape[1] - 1) / 2
        rho = ranks @ place / (np.linalg.norm(ranks, axis=1) * np.linalg.norm(place)).clip(1e-9)
        # Resampling adds noise to bins that have their own, which pulls every draw towards 0.
        return np.r_[rho[0], rho[1:] + rho[0] - np.median(rho[1:])].clip(-1, 1)

    return bootstrap(statistic, tables) if tables else None


def correlations(lab: Lab, bins: int = 20) -> pd.DataFrame:
    """Three coefficients between the bins' scores and accuracies, averaged over seeds."""
    tests = {"Spearman": stats.spearmanr, "Pearson": stats.pearsonr, "Kendall": stats.kendalltau}
    rows = []
    for setup, split, names in _each(lab):
        tables = baselines(lab, setup, split)
        row = names | {"Samples": len(tables[0]) if tables else NOT_RUN}
        for name, test in tests.items() if tables else ():
            for label in LABELS:
                points = [curve(table, bins).set_index("label").loc[[label]] for table in tables]
                found = [
                    test(one["score"], one["accuracy"]).statistic
                    for one in points
                    if one["score"].nunique() > 1 < one["accuracy"].nunique()
                ]
                row[f"{name}, {label.split()[0]}"] = np.mean(found) if found else np.nan
        rows.append(row)
    return pd.DataFrame(rows)


def _mean(tables: list[pd.DataFrame], column: str) -> Estimate:
    return bootstrap(lambda table, weight: weighted_mean(table[column], weight), tables)


def ratio(tables: list[pd.DataFrame], column: str) -> Estimate | None:
    """A column's mean after retraining, over its mean before."""
    return _mean(tables, f"{column}_after") / _mean(tables, column) if tables else None


def share(tables: list[pd.DataFrame], suffix: str = "") -> Estimate:
    """The illogical score as a percentage of illogical and logical together."""
    illogical = _mean(tables, f"score{suffix}")
    return illogical / (illogical + _mean(tables, f"logical{suffix}")) * 100


def paper_ratio(setup: ReaderSetup, split: str, **where: str) -> float:
    """Table 3's value: for one encoder, or the mean of the two."""
    split = plans.held_out(setup)[-1] if split == "test" else split
    return reported.value("ju2021", table="3", dataset=dataset(setup), split=split, **where)


def shrinkage(lab: Lab) -> pd.DataFrame:
    """Table 3, with the same ratio for logical and for centred attributions."""
    rows = []
    for setup, split, row in _each(lab):
        tables = before_and_after(lab, setup, split)
        row |= {
            "Samples": len(tables[0]) if tables else NOT_RUN,
            "Illogical": ratio(tables, "score") or NOT_RUN,
            "Paper, BERT": paper_ratio(setup, split, encoder="BERT-base"),
            "Paper, ALBERT": paper_ratio(setup, split, encoder="ALBERT-xxlarge"),
            "Logical": ratio(tables, "logical") or NOT_RUN,
            "Illogical, centred": ratio(tables, "centred_score") or NOT_RUN,
        }
        for when, suffix in (("before", ""), ("after", "_after")):
            row[f"Share {when} (%)"] = round(share(tables, suffix).value) if tables else NOT_RUN
        rows.append(row)
    return pd.DataFrame(rows)


def cuts(lab: Lab) -> str:
    """Each dataset's cut in the held-out scores, which the verdict's mean would hide."""
    found = [
        f"{title(lab, setup)} {1 - illogical.value:z.0%} ({1 - logical.value:z.0%})"
        for setup in plans.table_rows(lab.profile)
        if (tables := before_and_after(lab, setup, "test"))
        and (illogical := ratio(tables, "score"))
        and (logical := ratio(tables, "logical"))
    ]
    if not found:
        return ""
    return (
        "The cut in the illogical score on each dataset, with the cut in the logical score in "
        f"brackets: {'; '.join(found)}."
    )


def overview(lab: Lab, setup: ReaderSetup) -> pd.DataFrame:
    """The first seed's two readers on the attributed test questions."""
    return pd.DataFrame(
        {
            "Reader": name,
            "Questions": len(table),
            "Accuracy (%)": 100 * table[f"right{suffix}"].mean(),
            "Illogical score": table[f"score{suffix}"].mean(),
            "Logical score": table[f"logical{suffix}"].mean(),
        }
        for table in before_and_after(lab, setup, "test")[:1]
        for name, suffix in (("Baseline", ""), ("Retrained", "_after"))
    )


def distributions(lab: Lab) -> pd.DataFrame:
    """Figure 8: each sample's illogical score before and after, with the first seed."""
    parts = [
        table[["score", "score_after"]].assign(**names)
        for setup, split, names in _each(lab)
        for table in before_and_after(lab, setup, split)[:1]
    ]
    return pd.concat(parts) if parts else pd.DataFrame()


def gains(lab: Lab, setup: ReaderSetup) -> dict[str, list[pd.DataFrame]]:
    """Each test sample's `gain` in points, and the `score` to bin it by, three ways."""
    tables = before_and_after(lab, setup, "test")
    pairs = list(zip(tables, tables[1:] + tables[:1], strict=True)) if len(tables) > 1 else []

    def way(binned: pd.DataFrame, new: pd.Series, old: pd.Series) -> pd.DataFrame:
        return binned[["passage", "score"]].assign(gain=100.0 * new - 100.0 * old)

    return {
        "as in the paper": [way(a, a["right_after"], a["right"]) for a in tables],
        "binned by another seed": [way(a, b["right_after"], b["right"]) for a, b in pairs],
        "no retraining, only a new seed": [way(a, b["right"], a["right"]) for a, b in pairs],
    }


def gain_in(tables: list[pd.DataFrame], chosen: Any, bins: int = 10) -> Estimate | None:
    """The mean gain over some of the bins."""

    def statistic(table: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        return weighted_mean(
            table["gain"], weight, np.isin(equal_bins(table["score"], bins), chosen)
        )

    return bootstrap(statistic, tables) if tables else None


def gains_by_bin(lab: Lab, bins: int = 10) -> pd.DataFrame:
    """Figure 10 and its controls."""
    return pd.DataFrame(
        {"Data": title(lab, setup), "way": way, "bin": n + 1, "gain": gain_in(tables, [n], bins)}
        for setup in plans.table_rows(lab.profile)
        for way, tables in gains(lab, setup).items()
        for n in range(min(bins, len(tables[0])) if tables else 0)
    )
