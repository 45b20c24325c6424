"""`fit`, and the stages that run the same code, with built-in and users' penalties and methods."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from lib import attribution, data, functions, records
from lib.attribution import NONE, Explanation
from lib.errors import UserError
from lib.experiments import plans
from lib.models.generator import Generator
from lib.models.reader import Reader
from lib.stages import verify
from lib.stages.reading import Attribute
from lib.stages.stage import with_inputs
from lib.stages.store import Store
from lib.training import fit
from lib.training.objectives import ReaderObjective
from lib.training.readers import to_erase
from tests.support import mcqbook, row, scores

FEW = data.load("sample", "train")[:4]
EXAMPLE = """
import sys
from lib import attribution, data, training
from lib.models.generator import Generator
from lib.models.reader import Reader

train = data.load("sample", "train")[:4]
baseline = training.fit(Reader.new("tiny"), train)
explanations = attribution.leave_one_out(baseline.score, train)
retrained = training.fit(Reader.new("tiny"), train, against=explanations, alpha=0.5)
assert baseline.history["penalty"].max() == 0 < retrained.history["penalty"].min()
assert not {"lib.stages", "lib.profiles", "lib.records"} & sys.modules.keys()
"""


def squares(logits, erased, label):
    return ((logits - erased) ** 2).sum()


def own_erasure(reader, questions):
    assert all(isinstance(question, data.Question) for question in questions)
    return attribution.leave_one_out(reader.score, questions)


def changed(stage, **changes):
    return type(stage).model_validate(dict(stage) | changes)


def done(stage):
    Store().run([stage])
    return Store().find(stage)


def same_weights(first, second):
    return all(map(torch.equal, first.parameters(), second.parameters()))


@pytest.fixture(scope="module")
def against():
    return attribution.erasure(Reader.new("tiny", seed=1), FEW)


@pytest.fixture
def several_right(tmp_path):
    path = tmp_path / "multiple.jsonl"
    questions = data.load("sample", "test")
    data.write(path, [replace(q, options=(*q.options, "no"), multiple=True) for q in questions])
    return str(path)


def test_four_calls_retrain_a_reader_with_a_bar_and_without_the_lab(monkeypatch):
    monkeypatch.delenv("MCQBOOK_QUIET", raising=False)
    run = subprocess.run([sys.executable, "-c", EXAMPLE], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("train: 100%") >= 2


@pytest.mark.parametrize("penalty", ["paper", "margin"])
@pytest.mark.parametrize("multiple", [False, True])
def test_fit_and_the_stages_give_the_same_numbers_on_cut_passages(penalty, multiple, several_right):
    setup = row(dropout=True, max_tokens=64, **({"dataset": several_right} if multiple else {}))
    stage = changed(plans.reader(setup, "retrained", 1), penalty=penalty)
    samples = stage.questions.samples(Reader.new(stage.reader).assembler)
    questions = list({sample.question.id: sample.question for sample in samples}.values())
    assert any(len(one.paragraphs) < len(one.question.paragraphs) for one in samples)
    how = {"epochs": setup.epochs, "lr": setup.lr, "batch": setup.batch, "seed": 1}

    baseline = fit(Reader.new(stage.reader, seed=1), questions, **how)
    explanations = attribution.leave_one_out(baseline.score, questions)
    retrained = Reader.new(stage.reader, seed=1)
    assert fit(retrained, questions, against=explanations, penalty=penalty, **how) is retrained

    for reader, record in [(retrained, done(stage)), (baseline, done(stage.attributions.model))]:
        loaded = Reader.load(record.local())
        assert same_weights(reader, loaded)
        np.testing.assert_array_equal(reader.score(questions), loaded.score(questions))
        pd.testing.assert_frame_equal(reader.history, record.table("steps"), check_exact=True)
    log = retrained.history
    assert log["penalty"].max() > 0
    np.testing.assert_allclose(log["loss"], log["cross_entropy"] + 0.5 * log["penalty"], rtol=1e-5)


def test_dev_accuracy_is_logged_each_epoch_and_changes_no_weight():
    plain = plans.reader(row(dropout=True), "baseline", 0)
    scored = scores(dropout=True)
    logged = done(changed(plain, dev=scored.questions))
    assert logged.info["digest"] == done(plain).info["digest"]
    accuracy = logged.table("steps").set_index("step")["dev_accuracy"].dropna()
    assert list(accuracy.index) == [3, 6]
    assert accuracy[6] == pytest.approx(done(scored).summary["accuracy"])
    assert (
        fit(Reader.new("tiny"), FEW, dev=FEW, epochs=9, lr=3e-3).history.iloc[-1].dev_accuracy > 70
    )


def test_the_margin_erases_the_paragraph_whose_removal_helps_most_or_none():
    sample = replace(Reader.new("tiny").samples_of(FEW[0])[0], label=1)
    # Paragraph 0 lowers the right logit most, but it lowers all alike. Paragraph 2 helps option 0.
    a = np.array([[-9, -9, -9], [0, 1, 0], [2, 0, 0], [0, -0.1, 0]], np.float32)
    assert list(to_erase(sample, Explanation(np.zeros(3), a), "margin")) == [2, 2, 2]
    assert list(to_erase(sample, Explanation(np.zeros(3), a[1:2]), "margin")) == [NONE] * 3


def test_the_margin_retrains_from_a_published_record_with_no_weights(tmp_path):
    margin = changed(plans.reader(row(), "retrained", 0), penalty="margin")
    for given in with_inputs([margin.attributions]):
        records.publish(done(given), tmp_path / "book")
    elsewhere = Store(tmp_path / "elsewhere", tmp_path / "book")
    assert elsewhere.missing([margin]) == [margin]
    elsewhere.run([margin])
    assert elsewhere.find(margin).info["digest"] == done(margin).info["digest"]


def test_attributions_without_the_margins_paragraph_are_redone_for_the_margin_only(tmp_path):
    paper = plans.reader(row(), "retrained", 0)
    margin, record = changed(paper, penalty="margin"), done(paper.attributions)
    older = {"samples": record.table("samples").drop(columns="margin")}
    (tmp_path / "draft").mkdir()
    records.write(tmp_path / "draft", record.folder, older, record.info)
    assert Store().missing([paper]) == [paper]
    assert Store().missing([margin]) == [paper.attributions, margin]
    assert done(margin).summary["penalised"] > 0


def test_a_penalty_gets_each_samples_own_options_with_the_logit_where_nothing_is_erased():
    reader, seen = Reader.new("tiny").eval(), []
    questions = [FEW[0], replace(FEW[1], options=FEW[1].options[:2], correct=(1,))]
    samples = [reader.samples_of(question)[0] for question in questions]

    def penalty(logits, erased, label):
        seen.append(((logits - erased).detach(), label))
        return squares(logits, erased, label)

    indexes = [[1, NONE, 0, NONE], [NONE, NONE]]
    theirs, ours = (ReaderObjective(reader, samples, indexes, 2, one) for one in (penalty, "paper"))
    total = theirs.loss([0, 1])[0]
    a = attribution.erasure(reader, questions)[0].attributions
    np.testing.assert_allclose(seen[0][0], [a[1, 0], 0, a[0, 2], 0], atol=1e-5)
    assert (seen[1][0].tolist(), seen[1][1]) == ([0, 0], 1)
    torch.testing.assert_close(ours.loss([0, 1])[0], total)
    torch.testing.assert_close(ours.loss([0])[0] + ours.loss([1])[0], total)


def test_a_users_copy_of_the_papers_penalty_gives_its_weights_under_another_key(monkeypatch):
    paper = plans.reader(row(), "retrained", 0)
    own = changed(paper, penalty=squares)
    assert (own.key != paper.key, "penalty squares" in own.describe()) == (True, True)
    assert done(own).info["digest"] == done(paper).info["digest"]
    assert "** 2" in done(own).info["config"]["penalty"]["source"]
    monkeypatch.setattr(functions, "_given", {})  # as in another process
    assert verify.verify(own.key, Store()).verdict == "identical"


@pytest.mark.parametrize("multiple", [False, True])
def test_a_users_copy_of_erasure_gives_its_tables_under_another_key(multiple, several_right):
    setup = row(train={}, dataset=several_right) if multiple else row(max_tokens=64)
    paper = plans.reader(setup, "retrained", 0)
    own = changed(paper.attributions, method=own_erasure)
    assert own.key != paper.attributions.key
    assert "by own_erasure" in own.describe()
    assert "method own_erasure" in changed(paper, attributions=own).describe()
    first, second = (done(one).table("attributions") for one in (own, paper.attributions))
    assert len(first) > 32 or not multiple  # so that a chunk ends among a question's options
    for a, b in zip(first["attributions"], second["attributions"], strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_retraining_can_go_by_the_gradient_method():
    paper = plans.reader(row(), "retrained", 0)
    quick = changed(paper, attributions=changed(paper.attributions, method="gradient"))
    assert done(quick).summary["penalised"] > 0
    assert done(quick).info["digest"] != done(paper).info["digest"]


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [
        (lambda x, erased, label: x - erased, r"one number as a tensor, but gave shape \[4\]"),
        (lambda x, erased, label: None, "but gave NoneType"),
        (lambda x, erased, label: squares(x, erased, label).item(), "with no gradient"),
        (lambda x, erased, label: squares(x, erased, label).detach(), "with no gradient"),
        (lambda x, erased, label: x.sum() * torch.nan, "NaN or infinite on question train-"),
        (lambda x, erased, label: (x - x).square().sum().sqrt(), "or its gradient is NaN"),
        (lambda x, erased: x.sum(), r"must take \(logits, erased, label\)"),
        ("hinge", "no penalty 'hinge'. Give paper, margin, module:function"),
    ],
)
def test_a_bad_penalty_gets_one_line(against, penalty, cause):
    with pytest.raises(UserError, match=cause):
        fit(Reader.new("tiny"), FEW, against=against, penalty=penalty)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (lambda reader, questions: None, "must give a list with an Explanation.*NoneType"),
        (lambda reader, questions: own_erasure(reader, questions)[1:], "each of the 9 questions"),
        (lambda r, qs: [Explanation(x, a.T[:1]) for x, a in own_erasure(r, qs)], "of shape"),
        (lambda r, qs: [Explanation(x, a * np.nan) for x, a in own_erasure(r, qs)], "finite"),
        (lambda r, qs: [Explanation(x * np.nan, a) for x, a in own_erasure(r, qs)], "finite|NaN"),
    ],
)
def test_a_bad_method_gets_one_line_and_leaves_no_record(method, cause):
    stage = changed(plans.attributions(row(epochs=1), "baseline", 0, "train"), method=method)
    with pytest.raises(UserError, match=cause):
        done(stage)
    assert Store().find(stage) is None


def test_an_unknown_name_is_refused_before_any_work():
    paper = plans.reader(row(), "retrained", 0)
    with pytest.raises(UserError, match="no penalty 'margins'"):
        changed(paper, penalty="margins")
    with pytest.raises(UserError, match=r"no method 'shap'\. Give erasure, gradient"):
        Attribute(model=paper, questions=paper.questions, method="shap")


def test_a_generator_is_fitted_by_the_same_call(against):
    generator = Generator.new("HMD-Net", FEW, width=16, glove=None)
    assert fit(generator, FEW, epochs=6, lr=0.03, dev=FEW) is generator
    perplexity = generator.history["dev"].dropna()
    assert (len(perplexity), perplexity.iloc[-1] < perplexity.iloc[0]) == (6, True)
    with pytest.raises(UserError, match="against= is for readers"):
        fit(generator, FEW, against=against)
    with pytest.raises(UserError, match="not a str"):
        fit("tiny", FEW)


def test_bad_arguments_name_their_cause(against):
    unanswered = [replace(FEW[0], correct=())]
    shorter = [replace(question, paragraphs=question.paragraphs[1:]) for question in FEW]
    for questions, arguments, cause in [
        ([], {}, "no questions"),
        (["text"], {}, "needs questions, not a str"),
        (unanswered, {}, "has no answer"),
        (FEW, {"dev": unanswered}, "has no answer"),
        (FEW[:3], {"against": against}, "each of the 3 questions.*list of 4"),
        (shorter, {"against": against}, "against= doesn't fit the questions"),
        (FEW, {"penalty": "margin"}, "needs against="),
        (FEW, {"alpha": -1}, "alpha must be"),
        (FEW, {"seed": 2**64}, "seed must be"),
        (FEW, {"lr": 0}, "lr=0: Input should be greater than 0"),
        (FEW, {"epoch": 2}, "epoch=2: the settings are lr, batch, epochs"),
    ]:
        with pytest.raises(UserError, match=cause):
            fit(Reader.new("tiny"), questions, **arguments)


@pytest.mark.parametrize("lr", ["1e30", "1e8"])
def test_a_reader_that_diverges_on_its_last_step_is_not_kept(runs, lr):
    changes = [f"lr={lr}", "epochs=1", "batch=24", "train={size: 24}"]
    error = mcqbook("run", "main_table", "--profile=smoke", *(f"--set={one}" for one in changes))
    assert "Training diverged: the loss has become" in error
    assert "at step 1 of 1. Lower lr" in error
    assert not list(runs.glob("reader-*"))


def test_scores_that_are_not_finite_are_never_stored(runs, monkeypatch):
    stage = scores(epochs=1)
    done(stage.model)
    monkeypatch.setattr(Reader, "score", lambda _, some: [np.full(4, np.inf) for _ in some])
    with pytest.raises(UserError, match="NaN or infinity in 'logits', so nothing was stored"):
        done(stage)
    assert not [*runs.glob("scores-*"), *runs.rglob("*.gz")]
