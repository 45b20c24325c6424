"""Each speed trick against its plain form."""

import pytest
import torch
from torch import nn, tensor
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from lib.models.generator import rows_of
from lib.models.hmd import fast
from lib.models.hmd.fast import BiLSTM, Cells, Seating, surprisal

SYSTEMS = [
    *((name, "slides") for name in ("Seq2Seq", "HRED", "HSA", "HCA", "EHMD+DHSA", "HMD-Net")),
    ("last two question tokens in QCI", "slides"),
    ("HMD-Net", "released"),
]


def loss_and_gradients(generator, rows):
    loss = generator(rows)[0]
    weighted = loss @ torch.linspace(1, 2, len(loss))
    return [loss, *torch.autograd.grad(weighted, list(generator.parameters()))]


@pytest.mark.parametrize(("system", "variant"), SYSTEMS)
def test_unrolling_equals_stepping_every_row_to_the_end(
    build, triplets, monkeypatch, system, variant
):
    generator, rows = build(system, variant, sharpen=5), rows_of(triplets)[1:]
    rows[4] = rows[4][0], "the bus was far too slow for all of them"
    on_cpu = loss_and_gradients(generator, rows)
    monkeypatch.setattr(fast, "ROW_BLOCK", len(rows))
    plain = loss_and_gradients(generator, rows)
    monkeypatch.setattr(fast, "on_gpu", lambda x: True)
    for quick in (on_cpu, loss_and_gradients(generator, rows)):
        for ours, theirs in zip(quick, plain, strict=True):
            assert (ours - theirs).norm() <= 1e-4 * theirs.norm() + 1e-7


def test_unrolling_for_a_gpu_drops_out_what_stepping_does(build, triplets, monkeypatch):
    """A dropout that scales, and draws nothing, shows where each form applies it."""
    generator, rows = build(sharpen=5), rows_of(triplets)
    without = generator(rows)[0]
    generator.system.network.decoders.dropout.forward = lambda x: x / 2
    plain = generator(rows)[0]
    monkeypatch.setattr(fast, "on_gpu", lambda x: True)
    assert_close(generator(rows)[0], plain)
    assert (plain - without).abs().max() > 0.1


def test_packing_equals_torchs():
    texts = [torch.randn(length, 3) for length in (2, 5, 1, 4, 2)]
    ours = fast.packed(torch.cat(texts), tensor([len(text) for text in texts]))
    assert_close(tuple(ours), tuple(pack_sequence(texts, enforce_sorted=False)))


def test_seated_rows_meet_their_own_article():
    article, rows, matrices = tensor([2, 0, 2, 2]), torch.randn(4, 2, 3), torch.randn(3, 3, 5)
    assert_close(Seating.of(article).matmul(rows, matrices), rows @ matrices[article])


@pytest.mark.parametrize("as_on_gpu", [False, True])
def test_bilstm_equals_torchs_on_packed_sequences(monkeypatch, as_on_gpu):
    monkeypatch.setattr(fast, "TEXTS_PER_GROUP", 2)
    monkeypatch.setattr(fast, "on_gpu", lambda x: as_on_gpu)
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
