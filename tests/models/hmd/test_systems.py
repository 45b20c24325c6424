"""What must hold for each of the ten systems and their ablations."""

import json
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lib import data
from lib.data.triplet import Triplet
from lib.errors import UserError
from lib.models.generator import Generator, rows_of
from lib.models.hmd.batch import END, UNKNOWN
from lib.models.hmd.switches import ABLATIONS, SYSTEMS, switches, title
from lib.models.search import beam_search

CASES = [(name, "slides") for name in SYSTEMS | ABLATIONS if name != "w/o EEL"]
CASES.append(("HMD-Net", "released"))
every_case = pytest.mark.parametrize(("system", "variant"), CASES)


@every_case
def test_a_row_does_not_depend_on_its_batch(build, triplets, system, variant):
    generator, rows = build(system, variant, sharpen=5), rows_of(triplets)
    with torch.no_grad():
        alone = torch.cat([generator([row])[0] for row in rows[::2]])
        assert_close(generator(rows)[0][::2], alone)


@pytest.mark.parametrize("system", ["Seq2Seq", "HCA", "HMD-Net"])
def test_a_search_does_not_depend_on_its_batch(build, triplets, system):
    generator = build(system, sharpen=8)
    assert generator.write(triplets, 3, 5) == [generator.write([t], 3, 5)[0] for t in triplets]


@every_case
def test_every_parameter_gets_a_gradient(build, triplets, system, variant):
    generator = build(system, variant, sharpen=5)
    generator(rows_of(triplets))[0].sum().backward()
    for name, weights in generator.named_parameters():
        parts = weights.grad if name.startswith("system.network.decoders.") else [weights.grad]
        assert all(part.abs().max() > 1e-8 for part in parts), name


def test_each_switch_changes_the_loss_with_the_same_weights(build, triplets):
    """Weights are drawn by name, so only the computation differs."""
    losses = {}
    for case in CASES:
        generator = build(*case)
        for name, weights in generator.named_parameters():
            torch.manual_seed(sum(name.encode()))
            weights.data.uniform_(-0.9, 0.9)
        losses[case] = generator(rows_of(triplets))[0]
    for first, second in combinations(losses, 2):
        assert (losses[first] - losses[second]).abs().max() > 2e-5, (first, second)


@pytest.mark.parametrize("system", SYSTEMS)
def test_memorises_a_few_rows_and_writes_them_back(build, triplets, system):
    golds = ["by the train", "some honey", "a red kite flew"]
    few = [
        replace(t, sentences=t.sentences[:2], distractors=(gold,))
        for t, gold in zip(triplets[2:], golds, strict=True)
    ]
    generator = build(system, on=few, width=32, sharpen=4)
    optimiser = torch.optim.Adam(generator.parameters(), 0.01)
    for _ in range(80):
        loss = generator(rows_of(few))[0]
        if loss.max() < 0.5:
            break
        optimiser.zero_grad()
        loss.mean().backward()
        torch.nn.utils.clip_grad_norm_(generator.parameters(), 1)
        optimiser.step()
    for searches, gold in zip(generator.write(few, 2, 8), golds, strict=True):
        assert [ranked[0] for ranked in searches] == [gold] * SYSTEMS[system].decoders


def forced(generator, triplet, sequences):
    """Each decoder's log-probability [K, sequences] of token sequences, by teacher forcing."""
    encoding = generator.system.network.encode(generator.system.batch([triplet]))
    rows = (torch.tensor([[*tokens, END]]) for tokens in sequences)
    return -torch.cat(
        [generator.system.network.force(encoding, torch.tensor([0]), r).nll for r in rows], 1
    )


@every_case
@torch.no_grad()
def test_stepping_agrees_with_teacher_forcing(build, triplets, system, variant):
    generator, zero = build(system, variant, sharpen=5), torch.tensor([0])
    targets = generator.system.targets(triplets[0].distractors[0])
    encoding = generator.system.network.encode(generator.system.batch(triplets[:1]))
    for k, expected in enumerate(forced(generator, triplets[0], [targets[:-1]])):
        advance, inputs = (
            generator.system.stepper(encoding, k + 1),
            [encoding.primer[0, -1], *targets],
        )
        steps = [advance(zero, zero, torch.tensor([token]))[0][0] for token in inputs[:-1]]
        assert_close(sum(step[y] for step, y in zip(steps, targets, strict=True)), expected[0])


@torch.no_grad()
def test_a_wide_beam_equals_exhaustive_search(build, triplets):
    generator, words = build(vocabulary=2, sharpen=10), (UNKNOWN, 4, 5)
    sequences = [list(order) for length in range(4) for order in permutations(words, length)]
    encoding = generator.system.network.encode(generator.system.batch(triplets[2:4]))
    exact = [forced(generator, triplet, sequences) for triplet in triplets[2:4]]
    for k in range(3):
        advance = generator.system.stepper(encoding, k + 1)
        searches = beam_search(advance, encoding.primer[:, -1], END, len(sequences), 9, True)
        for ranked, table in zip(searches, exact, strict=True):
            scores, order = table[k].sort(descending=True)
            assert [one.tokens for one in ranked] == [sequences[i] for i in order]
            assert_close(torch.tensor([one.score for one in ranked]), scores)


def test_an_unknown_word_becomes_the_article_word_with_most_attention(build, triplets):
    generator, triplet = build(sharpen=10), triplets[0]
    generator.system.network.projection.bias.data[UNKNOWN] = 50
    article = " ".join(triplet.sentences).lower().split()
    looked_at = generator.system.inspect(triplet, "").attention[:, 0].argmax(-1)
    assert [ranked[0] for ranked in generator.write([triplet], 1, 1)[0]] == [
        article[i] for i in looked_at
    ]


def test_later_decoders_depend_on_earlier_ones_but_not_the_reverse(build, triplets):
    generator = build(sharpen=5)
    before = generator.system.inspect(triplets[0], "by train").attention
    generator.system.network.decoders.upper.weight.data[1] *= -1
    after = generator.system.inspect(triplets[0], "by train").attention
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [
        True,
        False,
        False,
    ]


def test_inspection_has_a_distribution_for_each_picture(build, triplets):
    triplet = triplets[0]
    words, asked, answered = (
        len(t.split()) for t in (" ".join(triplet.sentences), *triplet.texts[-2:])
    )
    seen = build().system.inspect(triplet, "by train")
    assert seen.eta.shape == (len(triplet.sentences),)
    assert seen.attention.shape == (3, 3, words)
    lengths = {name: len(weights) for name, weights in seen.softsel.items()}
    assert lengths == {"q": asked, "a": answered, "qa": asked, "aq": answered}
    for weights in (seen.attention, *seen.softsel.values()):
        np.testing.assert_allclose(weights.sum(-1), 1, rtol=1e-5)


@pytest.mark.parametrize("system", ["HSA", "HMD-Net+LF", "HMD-Net+BERT"])
def test_a_saved_generator_answers_new_questions_alike(build, tmp_path, system):
    generator, questions = build(system, sharpen=8), data.load("sample", "test")[:2]
    generator.save(tmp_path)
    written = Generator.load(tmp_path).candidates(questions, 3, 4)
    assert written == generator.candidates(questions, 3, 4)
    assert all(len(set(ranked)) == len(ranked) >= 2 for ranked in written)


@pytest.mark.parametrize("system", ["Seq2Seq", "HCA", "HMD-Net+LF"])
def test_weights_saved_by_the_release_give_what_they_gave(system):
    """The folders and their NLLs were written by commit 9c5bb3b."""
    folder = Path(__file__).with_name("released")
    expected = json.loads((folder / "expected.json").read_bytes())[system]
    generator = Generator.load(folder / system)
    test = [Triplet.of(question) for question in data.load("sample", "test")[:4:3]]
    assert generator.nll(rows_of(test)) == pytest.approx(expected, rel=1e-5)


def test_a_folder_without_weights_is_explained(tmp_path):
    with pytest.raises(UserError, match="no generator's weights"):
        Generator.load(tmp_path)


def test_a_one_token_question_repeats_its_token(build, triplets):
    generator = build("last two question tokens in QCI")
    batch = generator.system.batch([replace(triplets[0], question="museum"), triplets[1]])
    primer = generator.system.network.encode(batch).primer
    assert primer.tolist() == [
        generator.system.vocabulary.encode(t) for t in ("museum museum", "them ?")
    ]


def test_glove_starts_the_embeddings_and_missing_words_start_at_zero(build, tmp_path, monkeypatch):
    (tmp_path / "glove.6B").mkdir()
    (tmp_path / "glove.6B" / "glove.6B.50d.txt").write_text("museum" + " 0.5" * 50 + "\n")
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path))
    generator = build(glove="6B.50d")
    rows = generator.system.network.embedding.weight[
        generator.system.vocabulary.encode("Museum bus")
    ]
    assert rows.tolist() == [[0.5] * 50, [0.0] * 50]


def test_the_variant_applies_to_the_authors_systems_only():
    assert switches("HSA", "slides").variant == "released"
    assert title(switches("SMD", "released")) == "SMD as released"
    assert switches("w/o EEL") == switches("SMD")
