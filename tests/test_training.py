import math

import pytest
import torch
import transformers
from torch import nn

from lib.devices import Runtime
from lib.errors import UserError
from lib.experiments import plans
from lib.models import pretrained
from lib.models.reader import Reader
from lib.stages.job import Job, OutOfTime
from lib.stages.store import Store
from lib.training import loop as training
from lib.training.objectives import ReaderObjective
from lib.training.schedule import Schedule, epoch_order
from tests.support import calls_of, distractors, row

INDEXES = [[0, -1, 1, 0], [-1] * 4, [1, 1, -1, -1], [-1, 0, 0, 0], [-1] * 4]


class Line(nn.Module):
    """One weight w, whose loss is `function(w)` for each of two examples."""

    groups = ([0], [1])

    def __init__(self, function=lambda w: -w):
        super().__init__()
        self.w, self.function = nn.Parameter(torch.zeros(())), function

    def split(self, examples):
        return [examples]

    def loss(self, examples):
        return len(examples) * self.function(self.w), {}


def fit(model, folder, validate=None, deadline=math.inf, **schedule):
    job, schedule = Job(folder, Runtime(), deadline=deadline), {"lr": 1, "batch": 2} | schedule
    return training.train(model, model, Schedule(**schedule), 0, job.runtime, validate, job)


def gradient(budget=1024, checkpointing=False, **changes):
    """The gradient of one step on five questions, as the optimiser is given it."""
    stage = plans.reader(row(train={"size": 5}, **changes), "baseline", 0)
    reader = Reader.new(stage.reader)
    reader.budget = budget
    objective = ReaderObjective(reader, stage.questions.samples(reader.assembler), INDEXES, 0.5)
    runtime = Runtime(device="cpu", gradient_checkpointing=checkpointing)
    with pytest.MonkeyPatch.context() as patch:
        gradients, kept = [], []
        patch.setattr(
            torch.optim.AdamW,
            "step",
            lambda _: gradients.extend(p.grad.flatten().clone() for p in reader.parameters()),
        )
        patch.setattr(training, "_final_loss", lambda *_: 0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: kept.append(tensor.numel()) or tensor, lambda tensor: tensor
        ):
            training.train(reader, objective, Schedule(lr=1, batch=5, clip=1e9), 0, runtime)
    return torch.cat(gradients), len(objective.split([*range(5)])), sum(kept)


@pytest.mark.parametrize("head", ["linear", "duma"])
def test_micro_batching_leaves_the_gradient_unchanged(head):
    whole, one, _ = gradient(10**6, head=head)
    split, five, _ = gradient(200, head=head)
    assert (one, five) == (1, 5)
    assert whole.norm() > 0.1
    torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["Bert", "Albert"])
def test_gradient_checkpointing_keeps_less_and_gives_the_same_gradient(tmp_path, family):
    config = getattr(transformers, f"{family}Config")(
        vocab_size=10_001,  # large enough for sparse embedding gradients
        hidden_size=16,
        embedding_size=8,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        hidden_dropout_prob=0.1,
    )
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "model")
    pretrained.tokenizer("tiny").save_pretrained(tmp_path / "model")
    (plain, _, everything), (again, _, kept) = (
        gradient(checkpointing=on, encoder=str(tmp_path / "model"), dropout=True)
        for on in (False, True)
    )
    assert kept < everything / 4
    torch.testing.assert_close(again, plain, atol=1e-7, rtol=1e-5)


def test_alpha_zero_gives_the_baseline_and_another_alpha_does_not():
    readers = [plans.reader(row(dropout=True), "retrained", 0, alpha) for alpha in (0, 0.5)]
    store = Store()
    store.run(readers)
    baseline = store.find(readers[0].attributions.model)
    same = [store.find(one).info["digest"] == baseline.info["digest"] for one in readers]
    assert same == [True, False]


def test_the_rate_warms_up_and_then_falls_or_halves():
    linear = Schedule(lr=6, batch=1, warmup=0.4)
    assert [linear.rate(step, 5) for step in range(5)] == [3, 6, 6, 4, 2]
    halving = Schedule(lr=8, batch=1, halving=(3, 2))
    assert [halving.rate(step, 7) for step in range(7)] == [8, 8, 4, 4, 2, 2, 1]


def test_adagrad_with_halving_as_worked_out_on_paper(tmp_path):
    model = Line()  # the gradient is always −1, so step n adds rate / √(0.1 + n)
    fit(model, tmp_path, optimiser="adagrad", steps=3, halving=(2, 1), clip=5)
    assert model.w.item() == pytest.approx(1 / 1.1**0.5 + 0.5 / 2.1**0.5 + 0.25 / 3.1**0.5)


def test_each_epoch_shuffles_all_groups_and_keeps_each_together():
    groups = [[2 * n, 2 * n + 1] for n in range(20)]
    orders = [epoch_order(groups, *when) for when in [(0, 0), (0, 1), (1, 0)]]
    assert len(set(map(tuple, orders))) == 3
    for order in orders:
        assert sorted([*pair] for pair in zip(order[::2], order[1::2], strict=True)) == groups


@pytest.mark.parametrize("optimiser", ["adamw", "adagrad"])
def test_the_best_weights_are_kept_even_if_every_step_is_interrupted(tmp_path, optimiser):
    def run(folder, deadline):
        def validate():
            seen.append(model.w.item())
            return {"dev": [3, 1, 2][len(seen) - 1]}

        for _ in range(5):
            model = Line()
            try:
                log = fit(
                    model,
                    folder,
                    validate,
                    deadline,
                    steps=5,
                    validate_every=2,
                    optimiser=optimiser,
                )
            except OutOfTime:
                continue
            return model.w.item(), log["dev"].dropna().to_dict()

    seen = []
    whole = run(tmp_path / "whole", math.inf)
    assert whole == (seen[1], {1: 3, 3: 1, 4: 2})
    assert seen[0] < seen[1] < seen[2]
    seen = []
    assert run(tmp_path / "interrupted", 0) == whole


@pytest.mark.parametrize("function", [lambda w: w * math.nan, torch.sqrt], ids=["loss", "gradient"])
def test_a_non_finite_step_stops_with_the_remedy(tmp_path, function):
    with pytest.raises(UserError, match=r"(nan|inf) .*at step 1 of 1\. Lower lr \(now 1\)"):
        fit(Line(function), tmp_path)


def test_a_run_at_chance_is_flagged_in_its_record():
    store = Store()
    idle, learning = (plans.reader(row(lr=lr, epochs=12), "baseline", 0) for lr in (1e-9, 3e-3))
    store.run([idle, learning])
    assert [store.find(one).summary["at_chance"] for one in (idle, learning)] == [True, False]


def test_every_example_is_seen_once_an_epoch(monkeypatch):
    calls = calls_of(monkeypatch, ReaderObjective, "split")
    Store().run([plans.reader(row(), "baseline", 0)])
    batches = [batch for _, batch in calls]
    assert [len(batch) for batch in batches] == [4, 4, 1] * 2
    for epoch in (batches[:3], batches[3:]):
        assert sorted(n for batch in epoch for n in batch) == [*range(9)]


@pytest.mark.parametrize("validate_every", [None, 1])
def test_a_generator_that_diverges_is_not_kept(validate_every):
    stage = distractors(lr=100, steps=1, validate_every=validate_every).model
    with pytest.raises(UserError, match=r"Training diverged: .* Lower lr \(now 100\)"):
        Store().run([stage])
    assert Store().find(stage) is None
