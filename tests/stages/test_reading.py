from dataclasses import replace

import numpy as np
import pytest
import torch

from lib import data, profiles
from lib.attribution import NONE, leave_one_out
from lib.errors import UserError
from lib.experiments import plans
from lib.models.inputs import RIGHT, WRONG
from lib.models.reader import Reader, assembler
from lib.models.settings import ReaderSettings
from lib.stages.reading import Measure
from lib.stages.slices import Rule, Slice
from lib.stages.store import Store
from lib.training.objectives import ReaderObjective

TINY = ReaderSettings(encoder="tiny", dropout=False)


def done(stage):
    store = Store()
    store.run([stage])
    return store.find(stage)


def row(**changes):
    return profiles.load("smoke", **changes).readers[0]


def ids(**rule):
    part = Slice(dataset="sample", split="train", rule=Rule(**rule))
    return {sample.question.id: sample.tokens for sample in part.samples(assembler(TINY))}


def test_slices_go_by_length_level_and_a_fixed_order():
    whole, limit = ids(), int(np.median(list(ids().values())))
    assert ids(fits=limit) == {name: n for name, n in whole.items() if n <= limit}
    assert len(ids(size=10)) == 10
    assert ids(size=10).keys() < ids(size=20).keys() != set(list(whole)[:20])
    assert [name[:7] for name in ids(levels=["train-0", "train-2"], size=2)] == [
        *["train-0"] * 2,
        *["train-2"] * 2,
    ]
    with pytest.raises(UserError, match="No question"):
        ids(fits=5)


@pytest.mark.parametrize("head", ["linear", "duma"])
@pytest.mark.parametrize("multiple", [False, True])
def test_the_penalty_is_the_square_of_the_attribution_at_each_index(head, multiple):
    reader = Reader.new(TINY.model_copy(update={"head": head}), 1 + multiple)
    question = replace(data.load("sample", "test")[0], multiple=multiple)
    sample = reader.assembler.samples(question)[0]
    a = leave_one_out(reader.score, [sample])[0].attributions
    indexes = [NONE, 3] if multiple else [2, NONE, 0, 2]
    with torch.no_grad():
        plain, penalised = (
            ReaderObjective(reader, [sample], [indexes], alpha).loss([0])[0] for alpha in (0, 100)
        )
    squares = sum(a[i, j] ** 2 for j, i in enumerate(indexes) if i != NONE)
    assert float(penalised - plain) == pytest.approx(100 * squares, rel=1e-3)


def test_retraining_cuts_the_illogical_score():
    before, after = (
        done(plans.attributions(row(epochs=8), system, 0, "train")).summary["mean_score"]
        for system in ("baseline", "retrained")
    )
    assert after < before / 2


def test_the_controls_penalise_the_same_options():
    real, random, nothing = (
        done(plans.reader(row(), system, 0)) for system in ("retrained", "random", "nothing")
    )
    count = real.summary["penalised"]
    assert random.summary["penalised"] == nothing.summary["penalised"] == count
    assert (real.summary["hits"], nothing.summary["hits"]) == (count, 0)
    assert 0.1 < random.summary["hits"] / count < 0.4  # passages have 3 to 5 paragraphs
    # Without dropout, a second pass with nothing erased is the first: no penalty.
    baseline = done(plans.reader(row(), "baseline", 0)).table("steps")["loss"]
    np.testing.assert_allclose(nothing.table("steps")["loss"], baseline, atol=1e-3)


def test_paragraphs_beyond_the_window_have_no_attribution_and_are_counted():
    record = done(plans.attributions(row(max_tokens=80, epochs=1), "baseline", 0, "test"))
    rows = zip(
        data.load("sample", "test"),
        record.table("samples")["paragraphs"],
        record.table("attributions")["attributions"],
        strict=True,
    )
    beyond = 0
    for question, inside, flat in rows:
        a = flat.reshape(len(question.paragraphs), 4)
        assert a[:inside].any(axis=1).all()
        assert not a[inside:].any()
        beyond += len(a) - inside
    assert beyond > 0
    test = Slice(dataset="sample", split="test")
    short = TINY.model_copy(update={"max_tokens": 80})
    assert done(Measure(reader=short, questions=test)).summary["cut"] == 18
    assert done(Measure(reader=TINY, questions=test)).summary["cut"] == 0


@pytest.mark.parametrize("head", ["linear", "duma"])
def test_options_judged_alone_keep_only_the_wrong_logits_index(head, tmp_path):
    path = tmp_path / "multiple.jsonl"
    data.write(path, [replace(q, multiple=True) for q in data.load("sample", "test")])
    setup = row(dataset=str(path), epochs=1, head=head)
    indexes = np.stack(
        done(plans.attributions(setup, "baseline", 0, "train")).table("samples")["indexes"]
    )
    assert (indexes[:, RIGHT] == NONE).all()
    penalised = done(plans.reader(setup, "retrained", 0)).summary["penalised"]
    assert penalised == (indexes[:, WRONG] != NONE).sum() > 0


def test_a_reader_of_options_judges_any_question_by_option(tmp_path):
    path = tmp_path / "multiple.jsonl"
    questions = [replace(q, multiple=True) for q in data.load("sample", "test")]
    data.write(path, questions)
    table = done(plans.attributions(row(dataset=str(path)), "baseline", 0, "sample")).table(
        "samples"
    )
    assert list(table["option"][:5]) == [0, 1, 2, 3, 0]
    assert set(table["logits"].map(len)) == {2}
    data.write(path, [*questions, data.load("sample", "dev")[0]])
    with pytest.raises(UserError, match=r"dev-29-1.*multiple"):
        data.load(path, "train")


@pytest.mark.parametrize(
    ("encoder", "head"), [("albert-base-v2", "duma"), ("bert-base-uncased", "linear")]
)
def test_the_paper_profile_runs_for_a_few_steps(encoder, head):
    few = {"train": {"size": 2}, "score": {"size": 1}, "batch": 1, "epochs": 1, "max_tokens": 32}
    changes = {"dataset": "sample", "device": "cpu", "gradient_checkpointing": True, **few}
    profile = profiles.load("paper", encoder=encoder, head=head, **changes)
    store, stage = (
        Store(runtime=profile.runtime),
        plans.scores(profile.readers[0], "retrained", 0, "dev"),
    )
    store.run([stage])
    assert store.find(stage.model).summary["penalised"] > 0
    assert len(store.find(stage.model).table("steps")) == 2
    assert store.find(stage).table("samples")["logits"][0].std() > 0
