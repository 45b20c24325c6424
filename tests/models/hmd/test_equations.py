"""Each equation on tensors small enough to work out on paper."""

from math import log

import pytest
import torch
from torch import nn, tensor
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from lib.models.hmd.batch import Seating
from lib.models.hmd.bilstm import BiLSTM
from lib.models.hmd.decoders import Cells, combine
from lib.models.hmd.encoder import gate, matching_score, softsel
from lib.models.hmd.network import row_loss
from lib.models.hmd.softmax import surprisal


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


def test_seated_rows_meet_their_own_article():
    article, rows, matrices = tensor([2, 0, 2, 2]), torch.randn(4, 2, 3), torch.randn(3, 3, 5)
    assert_close(Seating.of(article).matmul(rows, matrices), rows @ matrices[article])


def test_bilstm_equals_torchs_on_packed_sequences(monkeypatch):
    monkeypatch.setattr("lib.models.hmd.bilstm.TEXTS_PER_GROUP", 2)
    ours, theirs = BiLSTM(3, 8, 2), nn.LSTM(3, 4, 2, bidirectional=True)
    for name, weights in theirs.named_parameters():
        kind, place = name.rsplit("_l", 1)
        side = ours.leftward if place.endswith("reverse") else ours.rightward
        weights.data = getattr(side[int(place[0])], f"{kind}_l0").data
    texts = [torch.randn(length, 3) for length in (2, 5, 1, 4, 2)]
    states, finals = ours(torch.cat(texts), tensor([len(text) for text in texts]))
    packed, (h, _) = theirs(pack_sequence(texts, enforce_sorted=False))
    assert_close(states, torch.cat(unpack_sequence(packed)))
    assert_close(finals, torch.cat([h[::2], h[1::2]], -1))


def test_cells_equal_torchs():
    theirs, ours = nn.LSTMCell(3, 4), Cells(2, 3, 4)
    ours.weight.data[1] = torch.cat([theirs.weight_ih, theirs.weight_hh], 1).T
    ours.bias.data[1] = theirs.bias_ih + theirs.bias_hh
    x, h, c = torch.randn(2, 5, 3), torch.randn(2, 5, 4), torch.randn(2, 5, 4)
    assert_close([part[1] for part in ours(x, h, c)], list(theirs(x[1], (h[1], c[1]))))


def test_the_16_bit_loss_has_cross_entropys_value_and_gradients():
    torch.manual_seed(0)
    o, projection = torch.randn(300, 8, requires_grad=True), nn.Linear(8, 20)
    gold, weight, results = torch.randint(20, (300,)), torch.rand(300), []
    for low in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=low):
            nll = surprisal(o, projection, gold)
        results.append([nll, *torch.autograd.grad(nll @ weight, [o, *projection.parameters()])])
    for exact, low in zip(*results, strict=True):
        assert 0 < (exact - low).norm() < 0.02 * exact.norm()
