"""Each equation on tensors small enough to work out on paper."""

from math import log

import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

from lib.losses import row_loss
from lib.models.hmd.network import combine, gate, matching_score, softsel


def test_softsel_mixes_the_second_text_and_ignores_its_padding():
    X = tensor([[[log(3) / 2, 0.0], [0.0, 0.0]]])
    Z = tensor([[[1.0, 0.0], [0.0, 4.0], [9.0, 9.0]]])
    mixed, weights = softsel(X, Z, 2 * Z, tensor([[True, True, False]]))
    assert_close(weights, tensor([[[0.75, 0.25, 0.0], [0.5, 0.5, 0.0]]]))
    assert_close(mixed, tensor([[[0.75, 1.0], [0.5, 2.0]]]))


@pytest.mark.parametrize(
    ("mix", "expected"),
    [
        ("gate", [0.75 * log(3), 0.0]),
        ("context", [log(3), 2.0]),
        ("evidence", [0.0, -2.0]),
        ("mean", [log(3) / 2, 0.0]),
    ],
)
def test_gate(mix, expected):
    u, e = tensor([[log(3), 2.0]]), tensor([[0.0, -2.0]])  # z = (3/4, 1/2)
    assert_close(gate(u, e, mix, nn.Identity()), tensor([expected]))


def test_the_slides_subtract_the_answer_and_the_code_adds_it():
    s, question = tensor([[[1.0, 0.0], [0.0, 1.0]]]), tensor([[4.0, 2.0]])
    views = tensor([[[0.0, 3.0], [3.0, 6.0], [0.0, 0.0]]])  # their mean is (1, 3)
    assert matching_score(s, question, views, "slides").tolist() == [[3.0, -1.0]]
    assert matching_score(s, question, views, "released").tolist() == [[3.0, 4.0]]


def test_combined_attention():
    sentence = tensor([[[0, 0, 1]]])
    alpha, beta, eta = tensor([[[1.0, 2, 1]]]), tensor([[[1.0, 3]]]), tensor([[[2.0, 1]]])
    slides = combine(alpha.log(), beta.log(), eta.log(), sentence, "slides").softmax(-1)
    assert_close(slides, tensor([[[2.0, 4, 3]]]) / 9)
    assert combine(alpha, beta, eta, sentence, "released").tolist() == [[[2, 4, 3]]]
    assert combine(alpha, beta, None, sentence, "released").tolist() == [[[1, 2, 3]]]


def test_loss():
    nll = tensor([[1.0], [2.0], [6.0]], dtype=torch.float64)
    ds = tensor([[1.0], [0.0], [-1.0]], dtype=torch.float64)  # 1 − ds has mean 1
    assert row_loss(nll, None, "slides").item() == 3
    assert row_loss(nll, ds, "slides").item() == pytest.approx(2.9999, abs=1e-9)
    assert row_loss(nll, ds, "released").item() == pytest.approx(3.0001, abs=1e-9)
