"""A pretrained sequence-to-sequence model, such as T5, fine-tuned to write one distractor."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache

from lib.data.triplet import Row, Triplet, detokenise, tokenise
from lib.devices import send
from lib.models import pretrained
from lib.models.search import Advance, beam_search
from lib.models.selection import Searches

MAX_TOKENS = 512
IGNORED = -100


def _attend_together(
    attend: Callable[..., Any], hidden: Tensor, key_value_states: Tensor, **more: Any
) -> tuple[Any, ...]:
    """T5's attention to the article, where a question's beams may share one copy of it.

    It takes no account of a query's position, so the beams can pass for one row's tokens.
    """
    queries = hidden.view(len(key_value_states), -1, hidden.shape[-1])
    output, *rest = attend(queries, key_value_states, **more)
    return output.view_as(hidden), *rest


class PretrainedGenerator(nn.Module):
    """It reads ordinary text, with the article last so that only its end is ever cut."""

    tokens_per_budget = 2
    beams_per_budget = 0.04

    def __init__(self, name: str, dropout: bool = True) -> None:
        super().__init__()
        self.tokenizer = pretrained.tokenizer(name)
        self.model = pretrained.model(AutoModelForSeq2SeqLM, name, dropout)
        self._t5 = self.model.config.model_type == "t5"
        for block in self.model.decoder.block if self._t5 else ():
            block.layer[1].forward = partial(_attend_together, block.layer[1].forward)
        self.eval()

    def save(self, folder: Path) -> None:
        """Write the model and its tokeniser."""
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    @property
    def vocabulary_size(self) -> int:
        """How many tokens it chooses between."""
        return self.model.config.vocab_size

    def targets(self, distractor: str) -> list[int]:
        """The tokens that it has to predict for a distractor, with the end token."""
        text = detokenise(distractor)
        return self.tokenizer(text_target=text, truncation=True, max_length=MAX_TOKENS)["input_ids"]

    def encode(self, triplets: Sequence[Triplet]) -> tuple[Tensor, Tensor]:
        """The encoder's states [Q, tokens, H], and the mask of real tokens."""
        prompts = [
            f"question: {detokenise(t.question)} answer: {detokenise(t.answer)} "
            f"context: {' '.join(map(detokenise, t.sentences))}"
            for t in triplets
        ]
        inputs = self.tokenizer(
            prompts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        ids, mask = (
            send(inputs[name], self.model.device) for name in ("input_ids", "attention_mask")
        )
        if self._t5:  # Transformers waits for a GPU to inspect a 2-D one
            mask = (1.0 - mask[:, None, None]) * torch.finfo(torch.float32).min
        return self.model.get_encoder()(input_ids=ids, attention_mask=mask)[0], mask

    def forward(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Each row's training loss [B] and −log P(distractor) [B], which are the same."""
        triplets: dict[Triplet, int] = {}
        places = [triplets.setdefault(triplet, len(triplets)) for triplet, _ in rows]
        states, mask = self.encode([*triplets])  # once, for all of a question's distractors
        targets = [torch.tensor(self.targets(text)) for _, text in rows]
        labels = send(pad_sequence(targets, True, IGNORED), states.device)
        question = send(places, states.device)
        start = torch.full_like(labels[:, :1], self.model.config.decoder_start_token_id)
        logits = self.model(
            encoder_outputs=(states[question],),
            attention_mask=mask[question],
            decoder_input_ids=torch.cat([start, labels[:, :-1].clamp(min=0)], 1),
            use_cache=False,
        ).logits
        nll = cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
        nll = nll.view_as(labels).sum(1)
        return nll, nll

    def search(self, triplets: Sequence[Triplet], beam: int, max_length: int) -> list[Searches]:
        """Each triplet's ranked candidates."""
        advance, end = self.stepper(*self.encode(triplets)), self.tokenizer.eos_token_id
        start = self.model.config.decoder_start_token_id
        first = torch.full((len(triplets),), start)
        searches = beam_search(advance, first, end, beam, max_length, no_repeats=False)
        return [[[self._spell(hypothesis.tokens) for hypothesis in ranked]] for ranked in searches]

    def stepper(self, states: Tensor, mask: Tensor) -> Advance:
        """The decoder for a search.

        A question's beams have the same keys and values for its article. So those are computed
        once, and moved only when a question leaves, not at each step as `generate` moves them.
        T5 keeps one copy of them for a question, and other models one for each beam.
        """
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        renamed = "cache" in inspect.signature(self.model.forward).parameters  # within version 5
        caching = {"cache" if renamed else "past_key_values": cache, "use_cache": True}
        seated = torch.arange(len(states))  # the question of each row of `states`, in order

        def advance(question: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal seated, states, mask
            parents, tokens = send(parents, states.device), send(tokens, states.device)
            cache.self_attention_cache.reorder_cache(parents)
            wanted = question.unique() if self._t5 else question
            if not torch.equal(wanted, seated):
                kept = send(torch.searchsorted(seated, wanted), states.device)
                cache.cross_attention_cache.reorder_cache(kept)
                seated, states, mask = wanted, states[kept], mask[kept]
            output = self.model(
                encoder_outputs=(states,),
                attention_mask=mask,
                decoder_input_ids=tokens[:, None],
                **caching,
            )
            return output.logits[:, -1].float().log_softmax(-1), torch.zeros_like(tokens)

        return advance

    def _spell(self, tokens: list[int]) -> str:
        return tokenise(self.tokenizer.decode(tokens, skip_special_tokens=True)).lower()
