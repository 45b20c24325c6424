"""The tables and sentences about illogical scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lib.experiments import plans
from lib.experiments.illogical import (
    LABELS,
    SPLITS,
    baselines,
    before_and_after,
    curve,
    gain_in,
    gains,
    paper_ratio,
    ratio,
    share,
)
from lib.experiments.lab import Lab
from lib.profiles.readers import ReaderSetup
from lib.report.chapters.accuracy import title
from lib.report.tables import NOT_RUN


def _each(lab: Lab, retrained: bool = False) -> Iterator[tuple[ReaderSetup, str, dict[str, Any]]]:
    for setup in (plans.retrained_rows if retrained else plans.table_rows)(lab.profile):
        for split in SPLITS:
            yield setup, split, {"Data": title(lab, setup), "Split": split}


def by_bin(results: pd.DataFrame) -> pd.DataFrame:
    """Figure 7 from the correlation's results: each bin's mean score and accuracy."""
    bins = results[results["position"].notna()]
    name = bins["dataset"] + (", " + bins["encoder"] if results["encoder"].nunique() > 1 else "")
    keys = {
        "Data": name,
        "Split": bins["split"],
        "label": bins["subset"],
        "bin": bins["position"] - 1,
    }
    table = bins.assign(**keys).pivot_table("value", list(keys), "quantity", sort=False)
    return table.rename(columns={"illogical score": "score"}).reset_index()


def curves(lab: Lab, bins: int = 20) -> pd.DataFrame:
    """Figure 7, averaged over seeds."""
    return by_bin(lab.results("correlation", bins=bins))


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
                values = [
                    test(one["score"], one["accuracy"]).statistic
                    for one in points
                    if one["score"].nunique() > 1 < one["accuracy"].nunique()
                ]
                row[f"{name}, {label.split()[0]}"] = np.mean(values) if values else np.nan
        rows.append(row)
    return pd.DataFrame(rows)


def shrinkage(lab: Lab) -> pd.DataFrame:
    """Table 3, with the same ratio for logical and for centred attributions."""
    rows = []
    for setup, split, row in _each(lab, retrained=True):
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
            row[f"Share {when} (%)"] = share(tables, suffix, True).value if tables else NOT_RUN
        rows.append(row)
    return pd.DataFrame(rows)


def cuts(lab: Lab) -> str:
    """Each dataset's cut in the held-out scores."""
    parts = [
        f"{1 - illogical.value:z.0%} and {1 - logical.value:z.0%} on {title(lab, setup)}"
        for setup in plans.retrained_rows(lab.profile)
        if (tables := before_and_after(lab, setup, "test"))
        and (illogical := ratio(tables, "score"))
        and (logical := ratio(tables, "logical"))
    ]
    if not parts:
        return ""
    return f"The illogical and the logical score fall, in that order, by {'; '.join(parts)}."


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
        for setup, split, names in _each(lab, retrained=True)
        for table in before_and_after(lab, setup, split)[:1]
    ]
    return pd.concat(parts) if parts else pd.DataFrame()


def gains_by_bin(lab: Lab, bins: int = 10) -> pd.DataFrame:
    """Figure 10 and its controls."""
    return pd.DataFrame(
        {"Data": title(lab, setup), "way": way, "bin": n + 1, "gain": gain_in(tables, [n], bins)}
        for setup in plans.retrained_rows(lab.profile)
        for way, tables in gains(lab, setup).items()
        for n in range(min(bins, len(tables[0])) if tables else 0)
    )
