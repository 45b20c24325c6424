import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from lib import profiles
from lib.models.hmd.batch import lay_out
from lib.models.hmd.generator import HmdGenerator
from lib.stages.store import Store
from lib.tools import bench
from lib.tools.bench import Bench, prefixes
from tests.support import calls_of, mcqbook

pytest.importorskip("captum", reason="needs the bench extra")
from lib.tools.bench import peers

SMALL = ["bench", "--profile=smoke", "--questions=10", "--set=max_tokens=128"]


def test_both_sides_agree_and_are_timed_in_turn(capsys, monkeypatch):
    articles = calls_of(monkeypatch, HmdGenerator, "batch")
    assert mcqbook(*SMALL, "--rounds=2", "--json") == 0
    ratios = json.loads(capsys.readouterr().out)
    record = Store().find(Bench.of(profiles.load("smoke", max_tokens=128), 10, 2))
    table = bench.results(record).set_index("name")
    assert list(ratios) == ["train", "attribute", "distractor", "prompted", "prompted_passages"]
    causal, whole = map(Store().find, prefixes.Prefixes.of(profiles.load("smoke"), 10, 2))
    assert ratios.pop("prompted") == pytest.approx(prefixes.ratios(causal).median(), abs=1e-3)
    assert ratios.pop("prompted_passages") == pytest.approx(
        prefixes.ratios(whole).median(), abs=1e-3
    )
    assert max(causal.summary["gap"], whole.summary["gap"]) < 1e-4
    assert (causal.summary["questions"], whole.summary["questions"]) == (1, 3)
    assert "our goal" in prefixes.answer(causal)
    assert "That is on 3 prompts about 1 passage, " in prefixes.answer(whole)
    assert ratios == pytest.approx(table["ratio"][list(ratios)].to_dict(), abs=1e-3)
    assert table["ratio"].notna().all()
    assert max(record.summary["gaps"].values()) < 1e-4
    order = list(record.table("trials")["trial"][2:])
    assert order[:8] == order[8:][::-1]
    shared, unshared = (len(lay_out(triplets)[1]) for _, triplets in articles[:2])
    assert (shared, unshared) == (2, 18)  # articles of three questions with three distractors


def test_nothing_is_timed_when_the_peer_computes_something_else(monkeypatch):
    captum = peers.captum
    monkeypatch.setattr(peers, "captum", lambda *given: [a * 1.01 for a in captum(*given)])
    assert "differ by 0.01 in attribute" in mcqbook(*SMALL)


def test_a_ratio_is_the_median_of_each_rounds_own():
    names = {name for row in bench.ROWS.values() for name in (row.over, row.under)}
    seconds = dict.fromkeys(names, (1, 2, 4)) | {"trainer": (5, 8, 12), "retrain": (2, 4, 8)}
    table = pd.DataFrame(
        {"trial": name, "round": turn, "seconds": value, "megabytes": 1}
        for name in names
        for turn, value in enumerate(seconds[name])
    )
    record = SimpleNamespace(table=lambda _: table)
    found = bench.results(record).set_index("name")
    assert list(found.loc["train", ["lowest", "ratio", "highest"]]) == [3, 4, 5]
    assert list(found["met"][["train", "attribute", "retrain", "scale_time"]]) == [1, 0, 0, 1]
    assert "Training is **4.0** times" in bench.answer(record)
    assert bench.answer(record).endswith("6 goals that we set ourselves, and we meet 3.")


def test_without_captum_the_message_says_how_to_get_it(monkeypatch, runs):
    monkeypatch.setitem(sys.modules, "captum.attr", None)
    monkeypatch.delitem(sys.modules, "lib.tools.bench.peers")
    assert "pip install captum" in mcqbook(*SMALL)
    assert not runs.exists()


@pytest.mark.parametrize(
    ("captum", "verdict"),
    [
        ([1.5, 1.6, 1.7], "meets our goal of 1.5."),
        ([1.4, 1.6, 1.7], "meets our goal of 1.5, though not in every round."),
        ([1.3, 1.4, 1.6], "misses our goal of 1.5, though not in every round."),
        ([1.2, 1.3, 1.4], "misses our goal of 1.5."),
    ],
)
def test_rounds_on_both_sides_of_the_goal_are_mentioned(monkeypatch, captum, verdict):
    record = SimpleNamespace(
        summary={"questions": 4, "mean_length": 400, "gap": 1e-5},
        info={"hardware": {"name": "a CPU", "threads": 2}, "config": {"model": {"model": "m"}}},
    )
    monkeypatch.setattr(prefixes, "ratios", lambda _: pd.Series(captum))
    assert verdict in prefixes.answer(record)
