"""A reader that needs no training: an instruction-tuned model, asked for an option's letter."""

import inspect
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from lib import progress
from lib.data import Question
from lib.devices import send, within_memory
from lib.errors import UserError
from lib.models import prefixes, pretrained
from lib.models.batching import pack
from lib.models.inputs import Ids
from lib.models.kernels import float32_inference, float32_slopes
from lib.models.prefixes import HIDDEN
from lib.models.prompts import Prompt, Prompter
from lib.models.settings import PromptSettings

CHUNK = 16  # questions that are scored together
EASY = Question("easy", ("It is red.",), "What colour is it?", ("Red", "Blue", "Green"))


class PromptedReader(nn.Module):
    """Any instruction-tuned encoder-decoder or causal model, by hub name or folder.

    An option's logit is that of its letter at the first output position, minus the mean over the
    options: the letters share an offset that means nothing and that moves with the passage.
    """

    def __init__(self, settings: PromptSettings | str | Path) -> None:
        super().__init__()
        if not isinstance(settings, PromptSettings):
            settings = PromptSettings(model=str(settings))
        self.name, config = settings.model, pretrained.config(settings.model)
        if not pretrained.writes_text(config):
            raise UserError(
                f"The model {self.name!r} doesn't write text, so it can't be prompted. Give an "
                "instruction-tuned model, such as google/flan-t5-base."
            )
        self.causal = not config.is_encoder_decoder
        kinds = transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForCausalLM
        self.tokenizer = pretrained.tokenizer(self.name)
        self.model = pretrained.model(kinds[self.causal], self.name, trained=True)
        limit = getattr(config, "max_position_embeddings", None) or settings.max_tokens
        self.assembler = Prompter(
            self.tokenizer, min(settings.max_tokens, limit), self.causal, settings.reverse
        )
        self.budget = 1024  # padded tokens in one forward pass
        self.tf32 = False  # whether a CUDA device may compute in TensorFloat-32
        self.tokens = 0  # real tokens read so far
        self._accepts = inspect.signature(self.model.forward).parameters
        # Recurrent layers, as in Mamba, can't go back to an earlier token.
        layers = set(getattr(config.get_text_config(), "layer_types", None) or ())
        plain = layers <= {"full_attention", "sliding_attention"}
        self._attends = self.causal and plain and self.model.is_backend_compatible()
        self._unchecked = True
        self.eval().requires_grad_(False)

    def samples_of(self, question: Question | Prompt) -> list[Prompt]:
        """A question cut to fit: one prompt, or one per option where each is judged alone."""
        return [question] if isinstance(question, Prompt) else self.assembler.samples(question)

    def score(self, questions: Sequence[Question | Prompt]) -> list[np.ndarray]:
        """Each question's logits [options], in float32.

        Where any number of options may be right they are [options, 2], for yes and no. Prompts may
        stand in for questions, and each gets a flat array.
        """
        if all(isinstance(one, Prompt) for one in questions):  # their caller chose how many
            return self._score([prompt for one in questions for prompt in self.samples_of(one)])
        scores = []
        with progress.bar("score", len(questions)) as bar:
            for start in range(0, len(questions), CHUNK):
                groups = [self.samples_of(one) for one in questions[start : start + CHUNK]]
                flat = iter(self._score([prompt for group in groups for prompt in group]))
                for group in groups:
                    own = np.stack([next(flat) for _ in group])
                    scores.append(own[0] if group[0].option is None else own)
                bar.update(len(groups))
        return scores

    def replies_with_a_letter(self) -> bool:
        """Whether the letters get a fifth of its probability when it is asked an easy question."""
        (prompt,), read = self.assembler.samples(EASY), self.tokens
        with float32_inference(self.model.device):
            chances = self.next_token([self.assembler.ids(prompt)])[0].softmax(-1).cpu()
        self.tokens = read
        return bool(chances[self.assembler.reply_ids(prompt)].sum() > 0.2)

    def slopes(self, prompts: Sequence[Prompt], weight: float) -> list[np.ndarray]:
        """∂ logit / ∂ m [paragraphs, logits] for each prompt, where all paragraphs have m = weight.

        A paragraph's log m is added to its tokens' attention scores as keys.
        """
        if not self.tokenizer.is_fast or (self.causal and not self._attends):
            raise UserError(f"The gradient method can't weigh attention in {self.name!r}.")
        return [self._slopes(prompt, weight) for prompt in prompts]

    def write(
        self,
        prompts: Sequence[Prompt],
        length: int,
        opening: str = "",
        beam: int = 1,
        temperature: float = 0.0,
        until: str = r"\n",
    ) -> list[list[str]]:
        """What follows `opening` in each prompt's `beam` likeliest replies, up to the pattern
        `until`. One that doesn't end within `length` tokens is left out, and so is one that makes
        another word of the opening's last, as "Button" does of "B".

        With a `temperature` the replies are sampled instead, always from the same seed.
        """
        if not prompts:
            return []
        start, sequences = self.assembler.start(opening), [*map(self.assembler.ids, prompts)]
        stops = self.model.generation_config.eos_token_id
        more: dict[str, Any] = {"max_new_tokens": length, "num_return_sequences": beam}
        if temperature:
            more |= {"do_sample": True, "temperature": temperature, "top_k": 20, "top_p": 0.9}
        else:
            more |= {"do_sample": False, "num_beams": beam}
        if self.causal:
            ids, mask = self.pad([one + start for one in sequences])
        else:
            ids, mask = self.pad(sequences)
            first = [self.model.generation_config.decoder_start_token_id, *start]
            more["decoder_input_ids"] = send([first] * len(prompts), ids.device)
        with float32_inference(ids.device, self.tf32), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            written = self.model.generate(ids, attention_mask=mask, **more).tolist()
        replies, begun = [], self.tokenizer.decode(start, skip_special_tokens=True)
        for row in written:
            row = row[ids.shape[1] - len(start) :] if self.causal else row[1:]
            text = self.tokenizer.decode(row, skip_special_tokens=True)[len(begun) :]
            reply, *rest = re.split(until, text.lstrip("\n"), maxsplit=1)
            ended, joined = rest or np.isin(row, stops).any(), re.match(r"\w\w", begun[-1:] + text)
            replies.append(reply.rstrip() if ended and not (begun and joined) else "")
        return [[*filter(None, replies[n : n + beam])] for n in range(0, len(replies), beam)]

    def next_token(self, sequences: Sequence[Ids], bias: Tensor | None = None) -> Tensor:
        """Logits [sequences, vocabulary] at the first output position, from one padded batch.

        `bias` [sequences, tokens] is added to the attention that each token gets.
        """
        ids, mask = self.pad(sequences)
        self.tokens += sum(map(len, sequences))
        if not self.causal:
            start = torch.full_like(ids[:, :1], self.model.generation_config.decoder_start_token_id)
            if bias is not None:
                mask = bias.where(mask == 1, HIDDEN)[:, None, None]
            return self.model(ids, mask, decoder_input_ids=start, use_cache=False).logits[:, 0]
        more: dict[str, Any] = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
        if bias is not None:
            seen = torch.ones(ids.shape[1], ids.shape[1], device=ids.device).tril() * mask[:, None]
            mask = bias[:, None].where(seen == 1, HIDDEN)[:, None]
        more |= {"attention_mask": mask, "use_cache": False, "logits_to_keep": 1}
        more = {name: value for name, value in more.items() if name in self._accepts}
        return self.model(ids, **more).logits[:, -1]

    def pad(self, sequences: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Ids and mask [sequences, tokens]. A causal model's padding is on the left."""
        table = np.zeros((2, len(sequences), max(map(len, sequences))), dtype=np.int64)
        for row, ids in enumerate(sequences):
            real = slice(-len(ids), None) if self.causal else slice(len(ids))
            table[0, row, real], table[1, row, real] = ids, 1
        padded, mask = send(table, self.model.device)
        return padded, mask

    @cached_property
    def _reuses(self) -> bool:
        with float32_inference(self.model.device):
            return self._attends and prefixes.exact(self.model)

    def _score(self, prompts: list[Prompt]) -> list[np.ndarray]:
        if not prompts:
            return []
        if self._unchecked and not self.replies_with_a_letter():
            progress.say(
                f"Warning: {self.name} doesn't reply as it is asked to, so its answers mean "
                "little. Use an instruction-tuned model, such as google/flan-t5-base."
            )
        self._unchecked = False
        replies = [self.assembler.reply_ids(prompt) for prompt in prompts]
        words = sorted({token for tokens in replies for token in tokens})
        sequences = [self.assembler.ids(prompt) for prompt in prompts]
        run = self._reusing_prefixes if self._reuses else self._in_batches
        with float32_inference(self.model.device, self.tf32):
            table = within_memory(lambda: run(sequences, words), self).cpu().numpy()
        scores = [row[np.searchsorted(words, own)] for row, own in zip(table, replies, strict=True)]
        return [one - one.mean() for one in scores]

    def _in_batches(self, sequences: list[Ids], words: list[int]) -> Tensor:
        """Log-probabilities [sequences, words]. A repeated sequence runs once."""
        distinct = list(dict.fromkeys(sequences))
        rows: dict[Ids, Tensor] = {}
        chosen = send(words, self.model.device)
        for group in pack([*map(len, distinct)], 0 if self.causal else self.budget):
            batch = [distinct[n] for n in group]
            rows |= dict(zip(batch, self.next_token(batch).log_softmax(-1)[:, chosen], strict=True))
        return torch.stack([rows[ids] for ids in sequences])

    def _reusing_prefixes(self, sequences: list[Ids], words: list[int]) -> Tensor:
        """The same for a causal model, which reads a prefix that sequences share only once."""
        groups, chosen = prefixes.passes(sequences, self.budget), send(words, self.model.device)
        rows: dict[Ids, Tensor] = {}
        for group, logits in zip(groups, prefixes.next_tokens(self.model, groups), strict=True):
            rows |= zip((one.ids for one in group), logits.log_softmax(-1)[:, chosen], strict=True)
            self.tokens += sum(len(one.rest) for one in group)
        return torch.stack([rows[ids] for ids in sequences])

    def _slopes(self, prompt: Prompt, weight: float) -> np.ndarray:
        device, replies = self.model.device, self.assembler.reply_ids(prompt)
        owners = send(self.assembler.owners(prompt), device)
        m = torch.full((1 + len(prompt.paragraphs),), float(weight), device=device)
        with float32_slopes(device, self.tf32):
            bias = m.requires_grad_().log()[owners] * (owners >= 0)
            logits = self.next_token([self.assembler.ids(prompt)], bias[None])[0]
            logits = logits[send(replies, device)]
            # Centred logits add up to 0, so the last one needs no backward pass of its own.
            centred = (logits - logits.mean())[:-1]
            rows = [torch.autograd.grad(one, m, retain_graph=True)[0] for one in centred]
        table = torch.stack([*rows, -sum(rows, torch.zeros_like(m))], dim=1)
        return table[:-1].detach().cpu().numpy()
