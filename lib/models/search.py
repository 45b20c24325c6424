"""Beam search for many questions at a time, for any model that predicts a next token."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lib.devices import send

Advance = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Extends B hypotheses by a token.

It takes each one's question [B], its parent among the last call's rows [B] and its newest token
[B], all on the host. It gives the next token's log-probabilities [B, V], and the source position
[B] that the model attends to most. The first call has one row per question.
"""


class Hypothesis(NamedTuple):
    """A summed log-probability, the tokens without the end token, and where each one looked."""

    score: float
    tokens: list[int]
    sources: list[int]


def beam_search(
    advance: Advance, first: Tensor, end: int, beam: int, max_length: int, no_repeats: bool
) -> list[list[Hypothesis]]:
    """Up to `beam` hypotheses for each question, best first, starting from tokens `first` [Q].

    A question's search stops once its top beam has ended and `beam` hypotheses have. At
    `max_length`, unfinished beams make up any shortfall, after the finished ones. The host keeps
    the books, and waits for the device once a step.
    """
    finished: list[list[Hypothesis]] = [[] for _ in first]
    unfinished: list[list[Hypothesis]] = [[] for _ in first]
    live = parents = torch.arange(len(first))
    scores = torch.zeros(len(first), 1)  # [live questions, beams]
    history = first.new_zeros(len(first), 0, 2)  # [rows, steps, token and source]
    ended, top_ended, tokens = torch.zeros_like(first), torch.zeros_like(first).bool(), first

    def collect(into: list[list[Hypothesis]], chosen: Tensor, length: int) -> None:
        paths = history[chosen.flatten(), :length].mT.tolist()
        owners = live[chosen.nonzero()[:, 0]].tolist()
        for owner, score, path in zip(owners, scores[chosen].tolist(), paths, strict=True):
            into[owner].append(Hypothesis(score, *path))

    for step in range(max_length):
        width = scores.shape[1]
        log_probs, sources = advance(live.repeat_interleave(width), parents, tokens)
        if no_repeats:
            log_probs.scatter_(1, send(history[..., 0], log_probs.device), -torch.inf)
        best, words = log_probs.topk(min(beam, log_probs.shape[1]))
        fetched = torch.cat([sources[:, None].to(best), best, words.to(best)], 1).cpu()
        sources, (best, words) = fetched[:, 0].long(), fetched[:, 1:].chunk(2, 1)
        extended = (scores.view(-1, 1) + best).view(len(live), -1)
        scores, chosen = extended.topk(min(beam, extended.shape[1]))
        tokens = words.long().view(len(live), -1).gather(1, chosen)
        parents = chosen // best.shape[1] + width * torch.arange(len(live))[:, None]
        newest = torch.stack([tokens, sources[parents]], -1).view(-1, 1, 2)
        history = torch.cat([history[parents.flatten()], newest], 1)

        ending = (tokens == end) & scores.isfinite()
        collect(finished, ending, step)
        scores = scores.masked_fill(ending, -torch.inf)
        ended, top_ended = ended + ending.sum(1), top_ended | ending[:, 0]
        going = ~(top_ended & (ended >= beam)) & scores.isfinite().any(1)
        history = history[going.repeat_interleave(scores.shape[1])]
        live, scores, ended, top_ended = live[going], scores[going], ended[going], top_ended[going]
        parents, tokens = parents[going].flatten(), tokens[going].flatten()
        if not len(live):
            break
    collect(unfinished, scores.isfinite(), max_length)
    return [
        (sorted(done, key=lambda hypothesis: -hypothesis.score) + rest)[:beam]
        for done, rest in zip(finished, unfinished, strict=True)
    ]
