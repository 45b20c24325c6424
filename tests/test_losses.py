import math

import pytest
import torch

from lib.losses import retraining_loss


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
