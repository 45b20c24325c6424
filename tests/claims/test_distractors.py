"""The rules for H1 to H6, on made-up records."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lib import records
from lib.data.triplet import Triplet
from lib.experiments import generator_scores
from lib.experiments.generator_scores import Row
from lib.experiments.lab import Lab
from lib.experiments.verdicts import EXPLAINED, INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTED, SUPPORTED
from lib.models.hmd.switches import ABLATIONS, SYSTEMS
from lib.report import claims
from lib.report.chapters import generators
from lib.stages.judging import sentence_ends

QUESTIONS = pd.DataFrame({"id": range(40), "passage": [f"p{n // 2}" for n in range(40)]})
EASE = np.random.default_rng(0).integers(0, 1000, 20).repeat(2)  # shared by all systems


def tables(bleu, selected, unselected):
    """Records in which every BLEU is `bleu`, plus up to 10 for an easy passage."""
    counts = dict.fromkeys(["length", "reference_length"], 10_000)
    for n in range(1, 5):
        counts |= {f"matches_{n}": round(100 * bleu) + EASE, f"ngrams_{n}": 10_000}
    positions = [QUESTIONS.assign(selection="jaccard", position=p, **counts) for p in (1, 2, 3)]
    pairs = [
        QUESTIONS.assign(
            selection=name, **dict.fromkeys(generator_scores.SIMILARITY.metrics, float(value))
        )
        for name, value in (("jaccard", selected), ("rank", unselected))
    ]
    return {"positions": pd.concat(positions), "pairs": pd.concat(pairs)}


@pytest.fixture
def planted(runs):
    def plant(bleu, seeds=(-0.01, 0, 0.01), released=None, similarity=(20, 20)):
        """A lab whose systems score `bleu`, or else 10. HMD-Net's `seeds` add to its score."""
        lab, scores = Lab.open("cpu", "read"), {}
        lab.store.published = None
        for name in (*ABLATIONS, *SYSTEMS):
            offsets = seeds if name == "HMD-Net" else [0]
            for run, offset in zip(generator_scores.runs(lab, Row(name)), offsets, strict=False):
                scores[run.metrics.key] = bleu.get(name, 10) + offset
        if released:
            scores[
                generator_scores.runs(lab, Row("HMD-Net", variant="released"))[0].metrics.key
            ] = released
        for key, score in scores.items():
            (runs / "draft").mkdir(parents=True)
            info = {"stage": "metrics", "key": key, "created": 0, "about": "", "seconds": 0}
            info |= {"config": {}, "inputs": {}, "summary": {}}
            records.write(runs / "draft", runs / f"metrics-{key}", tables(score, *similarity), info)
        return lab

    return plant


EFFECT = {"HMD-Net": 12, "HMD-Net+LF": 13, "HMD-Net+BERT": 14}


def test_planted_effects_are_supported(planted):
    found = claims.distractors(planted(EFFECT))
    assert [claim.id for claim in found] == ["H1", "H2", "H3", "H4", "H5", "H6"]
    assert [claim.verdict for claim in found] == [SUPPORTED] * 5 + [NOT_TESTED]
    assert [c.checks[0].estimate.value for c in found[:5]] == pytest.approx([2, 2, 2, 2, 80])
    assert "the same run as SMD" in found[3].checks[1].text


def test_four_passages_decide_nothing(planted, monkeypatch):
    few = QUESTIONS.assign(passage=[f"p{n % 4}" for n in range(40)])
    monkeypatch.setitem(globals(), "QUESTIONS", few)
    claim = claims.h1(planted(EFFECT))
    assert (claim.verdict, claim.checks[0].shortage) == (INCONCLUSIVE, "passages")


def test_no_effect_is_not_supported(planted):
    found = claims.distractors(planted({}, similarity=(70, 70)))
    assert [claim.verdict for claim in found[:5]] == [NOT_SUPPORTED] * 5


def test_a_lead_within_seed_noise_is_inconclusive(planted):
    """Paired by passage, the lead of +LF over HMD-Net is exactly 1 in every draw."""
    claim = claims.h3(planted(EFFECT, seeds=(-0.3, 0, 0.3)))
    lead = claim.checks[1].estimate
    assert claim.verdict == INCONCLUSIVE
    # Student's interval for one run against the mean of three: 4.30 × 0.3 × √(1 + 1/3)
    assert (lead.value, (lead.high - lead.low) / 2) == pytest.approx((1, 1.49), rel=0.1)


def test_nothing_is_supported_until_the_noise_is_measured(planted):
    assert claims.h2(planted(EFFECT, seeds=[0])).verdict == INCONCLUSIVE
    assert claims.h2(planted({"HMD-Net": 1}, seeds=[0])).verdict == INCONCLUSIVE


def test_h1_needs_all_four_leads_and_judges_each_variant_by_itself(planted):
    lab = planted(EFFECT | {"HCA": 13}, released=14)
    assert claims.h1(lab).checks[0].verdict == SUPPORTED
    assert claims.h1(lab).verdict == NOT_SUPPORTED
    released = claims.h1(lab, "released").checks[0]
    assert (released.estimate.value, released.shortage) == (pytest.approx(3.25), "seeds")


def test_variety_that_only_the_selection_makes_fails_its_control(planted):
    claim = claims.h5(planted({}, similarity=(20, 90)))
    assert (claim.checks[0].verdict, claim.verdict) == (SUPPORTED, EXPLAINED)


def test_without_records_nothing_is_tested_and_the_slides_values_stand():
    lab = Lab.open("paper", "read")
    lab.store.published = None
    found = claims.distractors(lab)
    assert {claim.verdict for claim in found} == {NOT_TESTED}
    without_eel = (29.26 + 16.16 + 10.16 + 7.66 - 28.60 - 15.17 - 9.68 - 6.90) / 4
    assert found[3].checks[1].paper == pytest.approx(without_eel)
    assert found[4].checks[0].paper == pytest.approx(100 - (22.1 + 21.0 + 23.6) / 3)
    assert all(c.paper > 0 for claim in found for c in claim.checks if c.role == "claim")


def test_tables_hold_the_planted_scores_beside_the_slides(planted):
    lab = planted(EFFECT)
    table = generators.scores(
        lab, generator_scores.systems(lab, "race-dg"), generator_scores.WORDS, 2
    )
    cells = table.set_index("System")["BLEU-1"]
    assert cells["HMD-Net"] == pytest.approx((12 + EASE.mean() / 100, 28.84))
    assert list(cells[["T5", "Copy the answer", "Commonest distractors"]]) == ["not run"] * 3


def test_unlike_precision_is_named(monkeypatch):
    lab, rows = Lab.open("cpu", "read"), [Row("HSA"), Row("HMD-Net"), Row("copy the answer")]
    old = generator_scores.runs(lab, rows[0])[0].model

    def record(stage):
        return SimpleNamespace(summary={"precision": "float32" if stage == old else "bfloat16"})

    monkeypatch.setattr(lab, "record", record)
    assert generators.precisions(lab, rows).endswith("HSA in float32; HMD-Net in bfloat16.")
    assert generators.precisions(lab, rows[1:]) == ""


def test_seed_noise_is_pooled_over_the_systems_that_have_several(monkeypatch):
    values = {"HSA": [1, 2, 3], "EHMD+DHSA": [5], "HMD-Net": [7, 10, 13]}
    monkeypatch.setattr(generator_scores, "records", lambda _, row: values[row.system])
    monkeypatch.setattr(generator_scores, "draws", lambda value, _: [value])
    spread = generator_scores.spread(Lab.open("long", "read"), generator_scores.MEAN_BLEU)
    assert spread == pytest.approx(5**0.5 * 2.776 / 1.96, rel=1e-3)  # Student's t for 4


def test_the_rule_with_no_model_takes_the_ends_of_the_closest_sentences():
    sentences = "Rain fell .", "Long ago , in a wet year , Ann sold the old mill .", "Who knows ?"
    triplet = Triplet("1", "p", (*sentences, "Ann sold hay ."), "Who sold the mill", "Ann")
    assert sentence_ends(triplet) == [
        "year , ann sold the old mill .",
        "who knows ?",
        "ann sold hay .",
    ]
