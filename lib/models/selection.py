"""Three distractors from the ranked candidates of one search or of three."""

from collections.abc import Sequence
from itertools import zip_longest

from lib.metrics.generation import jaccard

MAX_OVERLAP = 0.5

Searches = Sequence[Sequence[str]]
"""One question's candidates: a list for each decoder, best first."""


def by_jaccard(searches: Searches) -> list[str]:
    """The three that the paper scores: each shares under half its words with the earlier ones."""
    chosen = [searches[0][0]]

    def differs(candidate: str) -> bool:
        return all(jaccard(candidate, other) < MAX_OVERLAP for other in chosen)

    if len(searches) > 1:
        for ranked in searches[1:]:
            chosen.append(next(filter(differs, ranked), ranked[0]))
        return chosen
    for candidate in searches[0][1:]:
        if len(chosen) < 3 and differs(candidate):
            chosen.append(candidate)
    return (chosen + by_rank(searches)[1:])[:3]  # Gao et al. fall back on rank 2, then rank 3


def by_rank(searches: Searches) -> list[str]:
    """Each decoder's best, or a lone decoder's top three, however alike they are."""
    if len(searches) > 1:
        return [ranked[0] for ranked in searches]
    return [*searches[0], searches[0][-1], searches[0][-1]][:3]


def ranking(searches: Searches) -> list[str]:
    """Every distinct candidate: the paper's three, then the rest rank by rank."""
    rest = [candidate for rank in zip_longest(*searches) for candidate in rank]
    return list(dict.fromkeys(filter(None, by_jaccard(searches) + rest)))
