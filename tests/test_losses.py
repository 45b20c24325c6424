import math

import pytest
import torch

from lib.losses import margin_penalty, paper_penalty, retraining_loss


def test_penalty_and_gradient_worked_out_on_paper():
    # Softmax is (1/4, 1/2, 1/4). Attributions: a_0 = 0 − (−2) = 2, a_1 = ln 2 − (ln 2 + 1) = −1.
    # Loss = ln 2 + 0.5 · (4 + 1). Each a_j adds 2αa_j to its logit's gradient, and takes it
    # from the erased pass's.
    logits = torch.tensor([0, math.log(2), 0], requires_grad=True)
    erased = torch.tensor([-2, math.log(2) + 1], requires_grad=True)
    loss = retraining_loss(logits, 1, {0: erased[0], 1: erased[1]}, alpha=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2) + 2.5)
    assert logits.grad.tolist() == pytest.approx([0.25 + 2, -0.5 - 1, 0.25])
    assert erased.grad.tolist() == pytest.approx([-2, 1])


def test_without_indexes_it_is_the_cross_entropy():
    assert retraining_loss(torch.zeros(4), 2, {}, alpha=9).item() == pytest.approx(math.log(4))


def test_a_batch_gives_each_samples_loss_which_is_the_cross_entropy_and_the_penalty():
    logits, erased = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([0, 1, 2, 1, 0])
    batched = retraining_loss(logits, labels, dict(enumerate(erased.T)), 0.5)
    for n, label in enumerate(labels.tolist()):
        assert batched[n] == retraining_loss(logits[n], label, dict(enumerate(erased[n])), 0.5)
    parts = retraining_loss(logits, labels, {}, 0) + 0.5 * paper_penalty(logits, erased, labels)
    torch.testing.assert_close(batched, parts)


def test_the_margin_punishes_only_a_rise_in_the_right_options_probability():
    logits, erased = torch.zeros(4), torch.tensor([math.log(3), 0, 0, 0])  # 1/4 becomes 1/2
    assert margin_penalty(logits, erased, 0).item() == pytest.approx(math.log(2) ** 2)
    assert margin_penalty(logits, erased, 1) == 0
    assert margin_penalty(logits, logits + 5, 0) == 0
