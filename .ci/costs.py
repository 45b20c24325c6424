"""Estimates the GPU hours in book/manual/gpu.md, which explains the method: python .ci/costs.py"""

from typing import NamedTuple

import pandas as pd

from lib import experiments, profiles
from lib.experiments import plans
from lib.experiments.lab import Lab


class Card(NamedTuple):
    """The maker's peak TFLOPS without sparsity, and whether the card has bf16."""

    half: float
    single: float
    tf32: float = 0
    bf16: bool = True


CARDS = {
    "T4": Card(65, 8.1, bf16=False),
    "RTX 4090": Card(165, 83, 83),
    "H100": Card(989, 67, 495),
}
HALF_REACHED, SINGLE_REACHED = 0.3, 0.5  # of the peak
PADDING = 1.2  # padded tokens for each real one
RETRAINING = 1.7  # its tokens for each of the baseline's: 1.5 to 1.9 in the cpu profile's records
LAUNCHING = 0.05  # seconds that the host needs for any step, however small
SHAPES = {"base": (12, 768), "xxlarge": (12, 4096)}  # layers and width

# Multiplications in the forward pass of one row of RACE DG: 350 article tokens, 10 written ones.
HMD_ARTICLE, HMD_DISTRACTOR = 350 * 8e6, 10 * 3 * 45e6
ROWS_AN_ARTICLE = 4.4
T5_ROW = 450 * 105e6 + 12 * 125e6


def measured():
    """The size of each sample of each whole split, from the published records."""
    lab = Lab.open("cpu", "read")
    return {
        (row.dataset, split): lab.table(stage)
        for row in plans.table_rows(lab.profile)
        for (split, use), stage in plans.measures(row).items()
        if use == "whole"
    }


def forward(reader, questions, sizes, erasing=False, at_most=None):
    """The FLOPs of one pass over a slice, and its number of samples."""
    table = sizes[questions.dataset, questions.split]
    layers, width = SHAPES["xxlarge" if "xxlarge" in reader.encoder else "base"]
    length = table["length"].clip(upper=reader.max_tokens)
    sequences = table["options"].where(table["option"] < 0, 1)
    if erasing:  # once whole, and once for each paragraph in the window
        sequences = sequences * (1 + table["paragraphs"] * length / table["length"])
    flops = sequences * length * 2 * layers * (12 * width**2 + 2 * width * length)
    count = min(len(table), questions.rule.size or len(table), at_most or len(table))
    return PADDING * flops.mean() * count, count


def seconds(stage, card, sizes):
    """One stage's time on a card. The stages that take only minutes count as nothing."""
    half, single = card.half * HALF_REACHED * 1e12, card.single * SINGLE_REACHED * 1e12
    if stage.name == "reader":
        flops, count = forward(stage.reader, stage.questions, sizes)
        flops *= 3 * stage.schedule.epochs * (RETRAINING if stage.attributions else 1)
        speed = half if stage.schedule.mixed_precision else single
        return max(flops / speed, LAUNCHING * stage.schedule.length(count))
    if stage.name == "generator":
        schedule, speed = stage.schedule, single  # LSTMs stay in float32, and so does T5 on a T4
        if hasattr(stage.generator, "switches"):
            row = HMD_ARTICLE / (ROWS_AN_ARTICLE if stage.share_articles else 1) + HMD_DISTRACTOR
        else:
            row, speed = T5_ROW, half if card.bf16 and schedule.mixed_precision else single
        return schedule.steps * max(PADDING * 6 * row * schedule.batch / speed, LAUNCHING)
    if stage.name in ("scores", "attributions", "exam") and stage.questions.dataset != "sample":
        given = stage.model.reader, stage.questions, sizes
        flops = forward(*given, erasing=stage.name == "attributions")[0]
        if stage.name == "exam":
            flops += forward(*given, erasing=True, at_most=stage.attributed)[0]
        return flops / max(single, getattr(stage, "tf32", False) * card.tf32 * HALF_REACHED * 1e12)
    return 0.0


def hours():
    """A row for each run, and a column for each card."""
    colab = {"dataset": "dream", "encoder": "bert-base-uncased", "seeds": [0], "alphas": []}
    runs = {
        "The Colab notebook": experiments.plan(profiles.load("paper", **colab), ["main_table"]),
        "`gpu`": experiments.plan(profiles.load("gpu")),
        "`paper`": experiments.plan(profiles.load("paper")),
    }
    sizes, rows = measured(), {}
    for run, planned in runs.items():
        stages = experiments.with_inputs(planned)
        rows[run] = {
            name: sum(seconds(stage, card, sizes) for stage in stages) / 3600
            for name, card in CARDS.items()
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print(hours().map(lambda value: f"{float(f'{value:.2g}'):,g}").to_markdown(stralign="right"))
