"""Part II from a profile to its records, on the bundled sample."""

from dataclasses import replace

import pandas as pd
import pytest

from lib import data, experiments, metrics, profiles
from lib.data.distractors import RACE_PLUS
from lib.data.triplet import Triplet
from lib.errors import UserError
from lib.experiments import distractor_plans as plans
from lib.metrics.generation import corpus_scores
from lib.models.generator import Generator
from lib.stages.corpus import Corpus, Source
from lib.stages.job import Job
from lib.stages.store import Store

PART = ("distractor_data", "distractor_results", "ablations")
SMOKE = profiles.load("smoke").distractors
TEST = [Triplet.of(question) for question in data.load("sample", "test")]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("records"), None)


def done(store, stage):
    store.run([stage])
    return store.find(stage)


@pytest.mark.parametrize("system", ["HMD-Net+LF", "EHMD+DHSA+BERT", "T5"])
def test_records_give_the_scores_of_the_generators_own_output(store, system):
    run = plans.run(SMOKE, "sample", system)
    positions = done(store, run.metrics).table("positions")
    written = store.find(run.outputs).table("questions")
    assert list(written["id"]) == [t.id for t in sorted(TEST, key=lambda t: t.passage_id)]
    golds = [[d.lower() for t in TEST if t.id == i for d in t.distractors] for i in written["id"]]
    for (selection, position), table in positions.groupby(["selection", "position"]):
        texts, scores = list(written[selection].str[position - 1]), corpus_scores(table)
        assert scores["BLEU-1"][0] == pytest.approx(metrics.bleu(texts, golds, 1))
        assert scores["ROUGE-L"][0] == pytest.approx(metrics.rouge_l(texts, golds), abs=0.05)
    generator = Generator.load(store.find(run.model).folder)
    [searches] = generator.write(
        [t for t in TEST if t.id == written["id"][0]], SMOKE.beam, SMOKE.max_length
    )
    assert searches[0][0] == written["jaccard"][0][0]


def test_trivial_rows_publish_numbers_and_no_text(store):
    rules = "copy the answer", "commonest distractors"
    copy, commonest = (done(store, plans.trivial(SMOKE, "sample", rule)) for rule in rules)
    assert (copy.summary["copies answer"], commonest.summary["copies answer"]) == (100, 0)
    assert corpus_scores(copy.table("pairs"))["duplicates"][0] == pytest.approx(66.67, abs=0.01)
    assert corpus_scores(commonest.table("pairs"))["duplicates"][0] == 0
    for name in ("positions", "pairs"):
        assert set(copy.table(name).select_dtypes(exclude="number")) == {
            "id",
            "passage",
            "selection",
        }
    files = store.find(plans.corpus(SMOKE, "sample")).info["files"]
    assert all(name.startswith("local/") for name in files)


def test_a_model_that_learnt_nothing_is_flagged(store):
    idle = SMOKE.model_copy(update={"lr": 1e-9, "steps": 1, "unigram_start": False})
    run = plans.run(idle, "sample", "HRED")
    summary, words = (
        done(store, run.perplexity).summary,
        store.find(run.model).summary["vocabulary"],
    )
    assert summary["perplexity"] == pytest.approx(words, rel=0.1)
    assert summary["flagged"] and not summary["beats_unigram"]
    assert summary["shuffled_perplexity"] != summary["perplexity"]


def test_an_interrupted_run_gives_the_same_records(store, tmp_path, monkeypatch):
    run, other = plans.run(SMOKE, "sample", "HMD-Net"), Store(tmp_path / "other", None)
    expected = done(store, run.outputs)
    monkeypatch.setattr(Job, "out_of_time", lambda job: True)
    attempts = next(n for n in range(1, 99) if not other.run([run.outputs]))
    assert attempts >= SMOKE.steps
    assert other.find(run.model).info["digest"] == store.find(run.model).info["digest"]
    pd.testing.assert_frame_equal(
        other.find(run.outputs).table("questions"), expected.table("questions")
    )


def test_race_plus_counts_each_filter_and_keeps_articles_in_one_split(store, monkeypatch):
    splits = {split: data.load("sample", split) for split in data.SPLITS}
    seen = splits["train"][0]
    splits["test"].append(replace(seen, id="reprint", paragraphs=(*seen.paragraphs, "More.")))
    splits["train"] += [
        replace(seen, id="above", options=("It is red.", "None of the above."), correct=(0,)),
        replace(seen, id="blank", text="They go by _ today."),
    ]
    monkeypatch.setattr(data, "dataset", lambda name: data.Dataset(name, splits))
    record = done(store, plans.corpus(SMOKE.model_copy(update={"race_c": False}), RACE_PLUS))
    rows = pd.DataFrame(record.summary["steps"]).set_index(["split", "step"])["rows"]
    dropped = -rows.groupby("split").diff()
    assert dropped["test", "article in an earlier split"] == 3
    assert (dropped["train", "refers to other options"], dropped["train", "inner blank"]) == (1, 3)
    assert rows["train", "irrelevant"] / rows["train", "slice"] == pytest.approx(0.8, abs=0.01)


def test_a_users_file_is_keyed_by_content(store, tmp_path):
    questions, keys = data.load("sample", "train"), []
    for name, kept in [("a", questions), ("b", questions), ("c", questions[1:])]:
        data.write(tmp_path / f"{name}.jsonl", kept)
        setup = profiles.load("cpu", dataset=str(tmp_path / f"{name}.jsonl")).distractors
        keys.append((corpus := plans.corpus(setup, *setup.corpora)).key)
    assert keys[0] == keys[1] != keys[2]
    steps = done(store, corpus).summary["steps"]
    assert sum(step["questions"] for step in steps if step["step"] == "slice") == len(kept)


def test_an_empty_slice_is_explained(store):
    with pytest.raises(UserError, match="no train rows left after 'slice'"):
        store.run([Corpus(source=Source(name="sample"), article_tokens=1)])


def test_flan_is_refused_on_race_only():
    flan = SMOKE.model_copy(update={"pretrained": "google/flan-t5-small"})
    plans.run(flan, "sample", "T5")
    with pytest.raises(UserError, match="Flan's training mix"):
        plans.run(flan, "race-dg", "T5")


def test_changing_the_beam_keeps_the_models():
    before, after = (
        {
            stage.key: stage.name
            for stage in experiments.with_inputs(experiments.plan(profile, PART))
        }
        for profile in (profiles.load("cpu"), profiles.load("cpu", beam=4))
    )
    assert {name for key, name in after.items() if key not in before} == {"distractors", "metrics"}


def test_the_paper_profile_gives_each_system_its_own_settings():
    setup = profiles.load("paper").distractors
    settings = [
        (run.model.generator.width, run.model.schedule.steps, run.outputs.beam)
        for run in (plans.run(setup, "race-dg", name) for name in ("HMD-Net", "HSA", "EHMD+DHSA"))
    ]
    assert settings == [(700, 250_000, 10), (600, 45_000, 50), (700, 250_000, 50)]
    assert profiles.load("paper", width=64).distractors.of("HSA").width == 64


def test_an_unknown_system_is_explained():
    with pytest.raises(UserError, match="there is no 'HMD'"):
        profiles.load("cpu", systems="HMD")
