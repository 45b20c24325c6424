"""The rules of J1 to J8 on made-up records, with a planted effect and with none."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lib import attribution, profiles
from lib.config import digest
from lib.experiments import costs, illogical, plans, reader_scores
from lib.experiments.reader_scores import Column
from lib.experiments.verdicts import EXPLAINED, INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTED, SUPPORTED
from lib.report import claims as reading
from lib.report.chapters import accuracy, attributions, scale
from lib.stages.store import Store

N = 1500
HARDNESS, NEGATION = np.random.default_rng(0).random(N), np.arange(N) % 2 == 0
LENGTH = np.random.default_rng(1).integers(30, 128, N)


class MadeUp:
    """A lab whose records are drawn by `skill` (chance of a right answer) and `attributions`."""

    store = Store(Path("nowhere"))  # for the published benchmark
    tokens, samples = 190, 2000  # of retraining, where the baseline reads 100; and of training
    moved = ()  # the seeds that were retrained on a machine ten times slower

    def __init__(self, skill=lambda run: 0.6, attributions=None, seconds=1.0, **changes):
        self.profile = profiles.load(changes.pop("profile", "cpu"), dataset="dream", **changes)
        self.skill, self.seconds, self.negation = skill, seconds, NEGATION
        self.attributions = attributions or (lambda run, rng: rng.normal(size=(N, 3, 3)))

    def run(self, stage):
        model = getattr(stage, "model", stage)
        return SimpleNamespace(
            retrained=model.attributions is not None,
            seed=model.seed,
            duma=model.reader.head == "duma",
            strong="albert" in model.reader.encoder,
            train=stage.questions.split == "train",
        )

    def table(self, stage, name="samples"):
        run = self.run(stage)
        rng = np.random.default_rng(int(digest([stage.model.key, stage.questions.split]), 16))
        a, skill = self.attributions(run, rng), self.skill(run)
        if skill is None:  # the logits are the sum of the attributions
            logits = a.sum(axis=1)
        else:
            logits = np.eye(3)[np.where(rng.random(N) < skill, 0, rng.integers(1, 3, N))]
        names = [str(n) for n in range(N)]
        fixed = {"id": names, "passage": names, "option": -1, "label": 0, "length": LENGTH}
        return pd.DataFrame(fixed).assign(
            negation=self.negation,
            logits=list(logits),
            score=[attribution.illogical_score(one, 0) for one in a],
            extremes=[attribution.extremes(one).ravel() for one in a],
            centred=[attribution.extremes(attribution.centred(one)).ravel() for one in a],
        )

    def record(self, stage):
        run = self.run(stage)
        moved = run.retrained and run.seed in self.moved
        machine = {"device": "cuda", "name": "slow" if moved else "fast", "instructions": "AVX2"}
        seconds = self.seconds * (10 if moved else 1) if run.retrained else 1
        info = {
            "seconds": seconds,
            "tokens": self.tokens if run.retrained else 100,
            "hardware": machine | {"threads": 1, "processes": 1},
        }
        summary = {"accuracy": 60 + run.strong, "chance": 100 / 3, "at_chance": True}
        return SimpleNamespace(info=info, summary=summary | {"samples": self.samples})


def graded(size):
    """Attributions whose only illogical part is support for one wrong option, of this size."""
    a = np.zeros((N, 3, 3))
    a[:, 0, 0], a[:, 1, 1] = 1, size
    return a


def test_j1():
    assert reading.j1(MadeUp(lambda run: 0.6 + 0.1 * run.retrained)).verdict == SUPPORTED
    assert reading.j1(MadeUp()).verdict == INCONCLUSIVE
    assert reading.j1(MadeUp(lambda run: 0.6 - 0.1 * run.retrained)).verdict == NOT_SUPPORTED
    assert reading.j1(MadeUp()).checks[0].paper == pytest.approx(0.5)  # BERT-base's, on DREAM
    large = MadeUp(profile="paper", encoder="albert-xxlarge-v2")
    assert reading.j1(large).checks[0].paper == pytest.approx(1.5)


def test_j2_needs_both_of_its_parts():
    both = MadeUp(lambda run: 0.5 + 0.1 * run.retrained + 0.1 * run.duma, seeds=[0, 1, 2])
    assert reading.j2(both).verdict == SUPPORTED
    assert (
        reading.j2(MadeUp(lambda run: 0.5 + 0.1 * run.retrained, seeds=[0, 1, 2])).verdict
        != SUPPORTED
    )


def test_j3_is_not_fooled_by_a_fall_that_holds_by_construction():
    planted = MadeUp(lambda run: 0.9 if run.train else 1 - HARDNESS, lambda *_: graded(HARDNESS))
    assert reading.j3(planted).checks[0].verdict == SUPPORTED
    assert reading.j3(planted).checks[1].verdict == SUPPORTED
    noise = reading.j3(MadeUp(lambda run: None))
    assert noise.checks[0].verdict == SUPPORTED
    assert noise.checks[2].verdict == noise.verdict == NOT_SUPPORTED
    assert reading.j3(MadeUp()).checks[0].verdict == NOT_SUPPORTED


def test_j4_is_not_fooled_by_shrinking_everything():
    planted = MadeUp(attributions=lambda run, _: graded(HARDNESS / (1 + 3 * run.retrained)))
    assert reading.j4(planted).verdict == SUPPORTED
    assert reading.j4(planted).checks[0].estimate.value == pytest.approx(75)
    shrunk = MadeUp(attributions=lambda run, g: g.normal(size=(N, 3, 3)) / (1 + run.retrained))
    assert reading.j4(shrunk).checks[0].verdict == SUPPORTED
    assert reading.j4(shrunk).verdict == EXPLAINED
    assert reading.j4(MadeUp()).verdict == NOT_SUPPORTED


def test_j5_is_not_fooled_by_regression_to_the_mean():
    planted = MadeUp(
        lambda run: 0.5 if run.retrained else 1 - HARDNESS, lambda *_: graded(HARDNESS)
    )
    assert reading.j5(planted).verdict == SUPPORTED
    noise = reading.j5(MadeUp(lambda run: None))
    assert noise.checks[0].verdict == noise.checks[3].verdict == SUPPORTED
    assert noise.verdict != SUPPORTED


@pytest.mark.parametrize(
    ("tokens", "samples", "verdict"),
    [(190, 2000, SUPPORTED), (100, 2000, NOT_SUPPORTED), (190, 24, INCONCLUSIVE)],
)
def test_j6_goes_by_tokens_and_not_by_the_runs_times(tokens, samples, verdict):
    lab = MadeUp(seconds=9)
    lab.tokens, lab.samples = tokens, samples
    assert reading.j6(lab).verdict == verdict


def test_j6_needs_the_benchmark_of_its_own_reader():
    assert reading.j6(MadeUp(encoder="other")).checks[1].verdict == NOT_TESTED


def test_times_are_compared_only_within_one_machine():
    lab = MadeUp(seconds=1.9)
    lab.moved = (1,)
    assert costs.time_ratio(lab, lab.profile.readers[0]).high == pytest.approx(1.9)
    cost = scale.cost(lab).set_index("Machine")
    assert list(cost["Retrain ÷ train, tokens"]) == [1.9, 1.9]
    assert cost["Retrain ÷ train, time"].dropna().to_dict() == {"fast": pytest.approx(1.9)}
    assert cost["All three ÷ train"].dropna().to_dict() == {"fast": pytest.approx(3.9)}
    lab.moved = (0, 1, 2)
    assert costs.time_ratio(lab, lab.profile.readers[0]) is None


@pytest.mark.parametrize(
    ("device", "threads", "processes", "rows"),
    [
        ("cpu", 1, 2, {"fast (AVX2), 2 cores": 1, "fast (AVX2)": 2}),
        ("cpu", 2, 1, {"fast (AVX2), 2 cores": 1, "fast (AVX2)": 2}),
        ("cuda", 8, 2, {"fast, 2 GPUs": 1, "fast": 2}),
    ],
)
def test_a_seed_that_ran_in_parallel_has_its_own_row_of_times(device, threads, processes, rows):
    class Parallel(MadeUp):
        def record(self, stage):
            record, parallel = super().record(stage), self.run(stage).seed == 0
            record.info |= dict.fromkeys(["seconds", "processor_seconds"], 60 if parallel else 120)
            record.info["hardware"]["device"] = device
            if parallel:
                record.info["hardware"] |= {"threads": threads, "processes": processes}
            return record

    assert scale.cost(Parallel()).set_index("Machine")["Train (min)"].to_dict() == rows


def test_the_table_of_costs_averages_each_seeds_ratio():
    class Uneven(MadeUp):
        def record(self, stage):
            record, run = super().record(stage), self.run(stage)
            record.info["seconds"] = [(10, 15), (1, 2), (1, 2.5)][run.seed][run.retrained]
            return record

    assert list(scale.cost(Uneven())["Retrain ÷ train, time"]) == [pytest.approx(2)]


def test_the_baseline_is_set_beside_guessing():
    (row,) = accuracy.against_guessing(MadeUp(lambda run: not run.retrained)).itertuples()
    assert (row.Benchmark, row.Baseline.value, row.Guessing) == ("DREAM test", 100, 100 / 3)


def test_each_datasets_gain_is_stated():
    lab = MadeUp(lambda run: run.retrained)
    assert "DREAM +100.0" in accuracy.headline_gains(lab)


def test_one_seed_or_a_demonstration_decides_nothing():
    def harm(run):
        return 0.6 - 0.1 * run.retrained

    assert reading.j1(MadeUp(harm)).verdict == NOT_SUPPORTED
    assert reading.j1(MadeUp(harm, seeds=[0])).verdict == INCONCLUSIVE
    shown = MadeUp(harm, demonstration=True, seeds=[0, 1, 2])
    assert {claim.verdict for claim in reading.reading(shown)} == {NOT_TESTED}


@pytest.mark.parametrize(
    ("change", "flagged"),
    [
        ({}, set()),
        ({"penalty": "margin"}, {"retrained"}),
        ({"method": "gradient"}, {"baseline", "retrained"}),
    ],
)
def test_attributions_that_are_not_the_papers_are_flagged(change, flagged):
    lab = MadeUp(seeds=[0], **change)
    experiments = illogical.correlation, illogical.retraining, illogical.case_studies
    results = [result for experiment in experiments for result in experiment(lab)]
    assert all(bool(result.flag) == (result.system in flagged) for result in results)


def test_each_datasets_cut_is_stated():
    planted = MadeUp(attributions=lambda run, _: graded(HARDNESS / (1 + 3 * run.retrained)))
    assert attributions.cuts(planted).endswith("75% and 0% on DREAM.")


def test_models_are_counted_by_machine_and_precision():
    def trained(device, instructions, precision):
        machine = {"device": device, "name": "X", "instructions": instructions}
        return SimpleNamespace(info={"hardware": machine}, summary={"precision": precision})

    old, new = trained("cpu", "AVX2", "float32"), trained("cpu", "AVX512", "bfloat16")
    assert scale.machines([old, new, new, trained("cuda", "AVX2", "float16")]) == (
        "2 on X (AVX512) in bfloat16; 1 on X (AVX2) in float32; 1 on X in float16"
    )


def test_j7_is_not_fooled_by_length():
    planted = MadeUp(attributions=lambda *_: graded(HARDNESS + 0.2 * NEGATION))
    assert reading.j7(planted).verdict == SUPPORTED
    longer = MadeUp(attributions=lambda *_: graded(LENGTH / 100))
    longer.negation = (LENGTH - 30) / 100 > HARDNESS
    assert LENGTH[longer.negation].mean() > 1.3 * LENGTH[~longer.negation].mean()
    assert reading.j7(longer).checks[0].estimate.high < 5


def test_j8_needs_two_encoders():
    def skill(run):
        if run.train:
            return 1 - HARDNESS if run.strong else 0.9
        return 0.5 + 0.1 * (run.retrained and run.strong)

    two = {"profile": "paper"}
    assert reading.j8(MadeUp(skill, lambda *_: graded(HARDNESS), **two)).verdict == SUPPORTED
    weak = MadeUp(lambda run: 0.5 + 0.2 * (run.retrained and not run.strong), **two)
    assert reading.j8(weak).verdict == NOT_SUPPORTED
    assert reading.j8(MadeUp()).verdict == NOT_TESTED


def test_a_run_at_chance_is_flagged_in_the_table():
    assert accuracy.main_table(MadeUp(seeds=[0]))["Baseline"].str.endswith("(at chance)").all()


def test_the_paper_profile_fills_all_eleven_columns():
    rows = plans.table_rows(profiles.load("paper"))
    gains = {
        column: reader_scores.paper_gain(column, encoder="BERT-base")
        for row in rows
        for column in reader_scores.columns(row)
    }
    assert len(gains) == 11
    assert np.mean(list(gains.values())) == pytest.approx(1.62, abs=0.005)


def test_race_weights_its_levels_as_the_official_set_does():
    ids = ["middle1", "middle2", "high1", "high2"]
    table = pd.DataFrame({"id": ids, "passage": ids, "label": [0, 0, 1, 1], "logits": [[1, 0]] * 4})
    assert reader_scores.measure([table], Column("RACE", "test")).value == pytest.approx(
        143600 / 4934
    )


def test_multirc_is_scored_by_question():
    true, false = [1, 0], [0, 1]
    table = pd.DataFrame({"id": list("aabb"), "passage": "p", "label": [0, 1, 0, 0]})
    table["logits"] = [true, false, true, false]
    found = [
        reader_scores.measure([table], Column("MultiRC", "dev", m)).value
        for m in reader_scores.MULTIRC
    ]
    assert found == pytest.approx([600 / 7, 80, 50])


def test_j3_is_not_decided_by_the_size_of_the_splits():
    lab = MadeUp(lambda run: 0.8 - 0.25 * HARDNESS, lambda *_: graded(HARDNESS))
    whole = lab.table
    lab.table = lambda stage: whole(stage)[: N if stage.questions.split == "train" else 150]
    fall, steeper, _ = (check.estimate for check in reading.j3(lab).checks)
    assert steeper.low < 0 < steeper.high
    assert np.median(fall.draws) == pytest.approx(fall.value, abs=0.05)


def test_one_passage_decides_nothing():
    lab = MadeUp(lambda run: 0.9 - 0.5 * run.retrained)
    whole = lab.table
    lab.table = lambda stage: whole(stage).assign(passage="one")
    assert reading.j1(lab).verdict == INCONCLUSIVE
    assert "too few passages" in reading.j1(lab).reason
