import pytest
import torch

from lib.models import selection
from lib.models.search import beam_search

END, A, B = range(3)
# The next token's probabilities, by the last token. The end token also starts.
CHAIN = torch.tensor([[0.1, 0.5, 0.4], [0.3, 0.6, 0.1], [0.9, 0.05, 0.05]])


def search(beam, max_length=9, no_repeats=False):
    def advance(question, parents, tokens):
        return CHAIN[tokens].log(), tokens

    return beam_search(advance, torch.tensor([END]), END, beam, max_length, no_repeats)[0]


def test_a_beam_finds_what_greedy_search_misses():
    assert search(1, no_repeats=True)[0].tokens == [A]
    best = search(2, no_repeats=True)[0]
    assert (best.tokens, best.sources) == ([B], [END])
    assert torch.tensor(best.score).exp() == pytest.approx(0.4 * 0.9)


def test_unfinished_beams_make_up_a_shortfall():
    assert [one.tokens for one in search(1, max_length=3)] == [[A, A, A]]
    assert [one.tokens for one in search(2, max_length=2)] == [[B], [A, A]]


@pytest.mark.parametrize(
    ("searches", "expected"),
    [
        ([["a b c"], ["a b c d", "x y"], ["x y z", "a b c", "p q"]], ["a b c", "x y", "p q"]),
        ([["a b c"], ["a b d"], ["a b e"]], ["a b c", "a b d", "a b e"]),  # J = 0.5 is too alike
        ([["a b c", "a b d", "x y", "x y z", "p q"]], ["a b c", "x y", "p q"]),
        ([["a b c", "a b d", "a b e", "a b f"]], ["a b c", "a b d", "a b e"]),
        ([["a b c", "a b d", "x y"]], ["a b c", "x y", "a b d"]),
        ([["a b c"]], ["a b c"] * 3),
    ],
)
def test_jaccard_selection(searches, expected):
    assert selection.by_jaccard(searches) == expected


def test_rank_selection_and_the_whole_ranking():
    searches = [["a b", "c"], ["a b", "d"], ["a b", "", "e"]]
    assert selection.by_rank(searches) == ["a b"] * 3
    assert selection.ranking(searches) == ["a b", "d", "c", "e"]
