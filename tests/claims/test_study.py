"""What the study's chapter says about made-up readers whose faults are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lib import profiles
from lib.config import digest
from lib.experiments import plans, study
from lib.report.chapters import scale as scale_chapter
from lib.report.chapters import study as chapter

N = 1500
SYSTEMS = ("baseline", "retrained", "weaker", "margin", "nothing")


class MadeUp:
    """The first row of `long`'s study, in which a system is right 60% of the time by default."""

    def __init__(self, skill=None, on_dev=None, scale=None, seeds=(0, 1, 2), absent=()):
        self.profile = profiles.load("long")
        self.row = self.profile.study[0].model_copy(update={"seeds": seeds})
        self.profile = self.profile.model_copy(
            update={"study": (self.row,), "readers": (self.row,)}
        )
        self.skill = {"test": skill or {}, "dev": on_dev or skill or {}}
        self.scale, self.absent = scale or {}, absent
        self.runs = {
            plans.reader(self.row, system, seed).key: (system, seed)
            for system in SYSTEMS
            for seed in seeds
        }

    def table(self, stage, name="samples"):
        system, seed = self.runs[getattr(stage, "model", stage).key]
        if (system, seed) in self.absent:
            return None
        if name == "steps":
            penalty = 0.0 if system == "baseline" else 2.0
            log = {"step": [1, 2], "cross_entropy": [1.0, seed / 10], "penalty": penalty}
            return pd.DataFrame(log).assign(loss=9.0)
        split = stage.questions.split
        rng = np.random.default_rng(int(digest([system, seed, split]), 16))
        right = rng.random(N) < self.skill[split].get(system, 0.6)
        logits = np.eye(3)[np.where(right, 0, 1)] * self.scale.get(system, 1) + rng.random((N, 1))
        names = [str(n) for n in range(N)]
        fixed = {"id": names, "passage": names, "option": -1, "label": 0, "length": 100}
        return pd.DataFrame(fixed).assign(logits=list(logits))


def line(lab, about):
    (found,) = [one for one in chapter.causes(lab).splitlines() if about in one]
    return found


@pytest.mark.parametrize(
    ("skill", "seeds", "effect"),
    [
        (0.5, (0, 1, 2), "clearly hurts"),
        (0.7, (0, 1, 2), "clearly helps"),
        (0.6, (0, 1, 2), "has no clear effect"),
        (0.5, (0,), "one run can't settle this"),
    ],
)
def test_harm_needs_a_clear_change_on_several_seeds(skill, seeds, effect):
    assert effect in chapter.harm(MadeUp({"retrained": skill}, seeds=seeds))


def test_each_question_gets_the_answer_of_its_own_comparison():
    lab = MadeUp({"retrained": 0.5, "weaker": 0.6, "margin": 0.4, "nothing": 0.5})
    assert "Yes." in line(lab, "α = 0.01")
    assert "wins back" in line(lab, "α = 0.01")
    assert "No, it is worse." in line(lab, "`margin`")
    assert "Yes." in line(lab, "nothing is erased")  # like the method, but below the baseline
    assert chapter.causes(lab).count("wins back") == 1


def test_nothing_is_won_back_where_there_is_no_drop():
    lab = MadeUp({"margin": 0.7})
    assert "Yes." in line(lab, "`margin`")
    assert "can't tell" in line(lab, "nothing is erased")
    assert " So " not in chapter.causes(lab)


def test_the_choice_goes_by_dev_and_not_by_test():
    on_test = {"retrained": 0.8, "margin": 0.9}
    text = chapter.choice(MadeUp(on_test, on_dev={"weaker": 0.7, "baseline": 0.9}))
    assert "highest with α = 0.01." in text
    assert "“Margin (α 0.1)” is no higher" in text
    assert text.endswith("The main table uses α = 0.1.")
    text = chapter.choice(MadeUp({"weaker": 0.9}, on_dev=on_test))
    assert "highest with α = 0.1." in text
    assert "“Margin (α 0.1)” is higher" in text


def test_missing_runs_are_named_and_decide_nothing():
    assert chapter.choice(MadeUp(absent=[("margin", 2)])).startswith("No choice is made")
    assert "not been run" in line(MadeUp(absent=[("margin", n) for n in range(3)]), "`margin`")


def test_the_spread_is_taken_within_each_question():
    lab = MadeUp(scale={"retrained": 0.25})  # each question also has an offset of its own
    before, after = study.spreads(lab, lab.row, "baseline", "retrained")
    assert (before.value, after.value) == pytest.approx((2**0.5 / 3, 2**0.5 / 12))
    assert study.spread_ratio(lab, lab.row, "retrained").value == pytest.approx(0.25)
    assert "from 0.47 to 0.12" in chapter.flattening(lab)


def test_curves_are_means_over_seeds_and_the_baseline_has_no_penalty():
    curves = chapter.curves(MadeUp()).set_index(["model", "quantity", "step"])["value"].sort_index()
    assert curves["Baseline", "cross_entropy", 2] == pytest.approx(0.1)
    assert curves["Retrained (α 0.1)", "penalty", 1] == 2
    assert set(curves["Baseline"].index.get_level_values("quantity")) == {"cross_entropy"}


def test_a_caption_names_a_shared_slice_once_even_if_only_one_of_its_rows_has_run():
    rows = profiles.load("long").study
    done = {plans.reader(rows[0], "baseline", 0).key: SimpleNamespace(summary={"samples": 7})}
    lab = SimpleNamespace(record=lambda stage: done.get(stage.key))
    for order in rows, rows[::-1]:
        assert scale_chapter.slice_note(lab, "train", order) == (
            "Samples trained on: DREAM, all that fit in 128 tokens (7 from the train set)."
        )
    done[plans.reader(rows[1], "baseline", 0).key] = SimpleNamespace(summary={"samples": 8})
    both = scale_chapter.slice_note(lab, "train", rows)
    assert "(7 from" in both and "(8 from" in both


def test_a_caption_names_the_encoders_where_their_slices_of_a_dataset_differ():
    lab = SimpleNamespace(profile=profiles.load("long"), record=lambda stage: None)
    note = scale_chapter.slice_note(lab, "attribute")
    assert "DREAM with ms-marco-MiniLM-L6-v2, all; RACE, 200 " in note
    assert note.endswith("; DREAM with bert-base-uncased, 600.")
    assert scale_chapter.slice_note(lab, "score").startswith("Samples scored: DREAM, all; RACE, ")
