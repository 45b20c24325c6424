"""What illogical scores go with, and what retraining does to them: Figures 7, 8, 10, Table 3."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lib import attribution
from lib.experiments import plans, reported
from lib.experiments.frame import NOT_THE_PAPERS, Records, Result
from lib.experiments.reader_scores import answers, dataset, labels, paper_encoder
from lib.metrics.intervals import Estimate, bootstrap, mean, weighted_mean
from lib.profiles.readers import ReaderSetup

SPLITS = ("train", "test")
LABELS = {"gold label": ("score", "right"), "random label": ("random_score", "random_right")}
LENGTH_BINS = 5


def samples(lab: Records, setup: ReaderSetup, system: str, seed: int, split: str) -> Any:
    """A reader's attributed samples with each variant of the score, or None if not run."""
    table = lab.table(plans.attributions(setup, system, seed, split))
    return None if table is None else with_scores(table, seed)


def with_scores(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Attributed samples with their logical, centred and random-label scores."""
    table = answers(table)
    drawn = np.random.default_rng(seed).integers(table["logits"].map(len))

    def score(column: str, keys: Any, sign: int = 1) -> list[float]:
        pairs = zip(table[column], keys, strict=True)
        return [attribution.illogical_score(sign * a.reshape(2, -1), label) for a, label in pairs]

    return table.assign(
        logical=score("extremes", table["label"], -1),
        centred_score=score("centred", table["label"]),
        centred_logical=score("centred", table["label"], -1),
        random_score=score("extremes", drawn),
        random_right=table["prediction"] == drawn,
    )


def baselines(lab: Records, setup: ReaderSetup, split: str) -> list[pd.DataFrame]:
    """The baseline's samples, for each seed that has them."""
    seeds = plans.attributed_seeds(setup, split)
    tables = [samples(lab, setup, "baseline", seed, split) for seed in seeds]
    return [table for table in tables if table is not None]


def before_and_after(lab: Records, setup: ReaderSetup, split: str) -> list[pd.DataFrame]:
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


def ratio(tables: list[pd.DataFrame], column: str) -> Estimate | None:
    """A column's mean after retraining, over its mean before."""
    return mean(tables, f"{column}_after") / mean(tables, column) if tables else None


def share(tables: list[pd.DataFrame], suffix: str = "", centred: bool = False) -> Estimate:
    """The illogical score as a percentage of illogical and logical together."""
    prefix = "centred_" * centred
    illogical = mean(tables, f"{prefix}score{suffix}")
    return illogical / (illogical + mean(tables, f"{prefix}logical{suffix}")) * 100


def paper_ratio(setup: ReaderSetup, split: str, **where: str) -> float:
    """Table 3's value: for one encoder, or the mean of the two."""
    split = plans.held_out(setup)[-1] if split == "test" else split
    return reported.value("ju2021", table="3", dataset=dataset(setup), split=split, **where)


def gains(lab: Records, setup: ReaderSetup) -> dict[str, list[pd.DataFrame]]:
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


def negation_excess(tables: list[pd.DataFrame]) -> Estimate | None:
    """How much higher passages with negation or transition words score than others of like
    length, as a percentage of the mean score."""

    def statistic(table: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        # The slope of score on the mark, once each length bin's own rate of marks is taken out.
        bins, marked = equal_bins(table["length"], LENGTH_BINS), table["negation"].to_numpy()
        covariance = variance = np.zeros(len(weight))
        for inside in (bins == n for n in np.unique(bins)):
            yes, no = weight @ (inside & marked), weight @ (inside & ~marked)
            with_words = weighted_mean(table["score"], weight, inside & marked)
            without = weighted_mean(table["score"], weight, inside & ~marked)
            information = yes * no / (yes + no).clip(min=1)
            covariance = covariance + information * np.nan_to_num(with_words - without)
            variance = variance + information
        return 100 * covariance / variance.clip(min=1e-9) / weighted_mean(table["score"], weight)

    return bootstrap(statistic, tables) if tables and tables[0]["negation"].nunique() > 1 else None


def figure_7(about: Result, tables: list[pd.DataFrame], bins: int) -> Iterator[Result]:
    """One reader's correlation over the bins, then each bin's score and accuracy."""
    for label in LABELS:
        rho = spearman(tables, label, bins)
        yield replace(about, quantity="Spearman", estimate=rho, subset=label)
    if tables:
        points = pd.concat(curve(table, bins) for table in tables).groupby(["label", "bin"])
        for (label, n, quantity), value in points.mean().stack().items():
            name = quantity.replace("score", "illogical score")
            yield replace(about, quantity=name, estimate=value, subset=label, position=n + 1)


def _labels(setup: ReaderSetup, system: str) -> dict[str, Any]:
    """These results are of attributions, so another method marks the baseline's too."""
    papers = setup.papers_method if system == "retrained" else setup.method == "erasure"
    return labels(setup, system) | {"flag": NOT_THE_PAPERS * (not papers)}


def correlation(lab: Records, bins: int = 20) -> Iterator[Result]:
    """Figure 7 for each baseline, on train and on test."""
    for setup in plans.table_rows(lab.profile):
        for split in SPLITS:
            about = Result("", None, **_labels(setup, "baseline"), split=split)
            yield from figure_7(about, baselines(lab, setup, split), bins)


def retraining(lab: Records, bins: int = 10) -> Iterator[Result]:
    """Table 3 with its controls, and Figure 10."""
    ratios = {"illogical": "score", "logical": "logical", "centred illogical": "centred_score"}
    for setup in plans.retrained_rows(lab.profile):
        names = _labels(setup, "retrained")
        for split in SPLITS:
            tables = before_and_after(lab, setup, split)
            for name, column in ratios.items():
                theirs = paper_ratio(setup, split, encoder=paper_encoder(setup))
                ours = Result(f"{name} score ratio", ratio(tables, column), **names, split=split)
                yield replace(ours, paper=theirs if column == "score" else None)
            for system, suffix in (("baseline", ""), ("retrained", "_after")):
                part = share(tables, suffix, centred=True) if tables else None
                yield Result("centred illogical share", part, **_labels(setup, system), split=split)
        for way, tables in gains(lab, setup).items():
            gain = Result("accuracy", None, **names, versus="baseline", split="test", subset=way)
            for n in range(min(bins, len(tables[0])) if tables else 0):
                yield replace(gain, estimate=gain_in(tables, [n], bins), position=n + 1)


def case_studies(lab: Records) -> Iterator[Result]:
    """The illogical score with and without negation or transition words, by fifths of length."""
    for setup in plans.case_rows(lab.profile):
        tables, names = baselines(lab, setup, "test"), _labels(setup, "baseline")
        names["split"] = "test"
        yield Result("excess with negation (%)", negation_excess(tables), **names)
        for n in range(LENGTH_BINS if tables else 0):
            inside = equal_bins(tables[0]["length"], LENGTH_BINS) == n
            for marked, subset in ((True, "with negation"), (False, "without")):
                if (chosen := inside & (tables[0]["negation"] == marked)).any():
                    score = mean([table[chosen] for table in tables], "score")
                    yield Result("illogical score", score, **names, subset=subset, position=n + 1)
