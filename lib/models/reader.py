"""The multiple-choice reader: a stock encoder under a linear or a DUMA head."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import transformers
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from lib import progress
from lib.data import Question
from lib.devices import send, within_memory
from lib.errors import UserError
from lib.models import pretrained
from lib.models.attention import BIASED
from lib.models.batching import pack
from lib.models.duma import Duma
from lib.models.inputs import PASSAGE, QUERY, Assembler, Input, Sample
from lib.models.kernels import float32_inference, float32_slopes
from lib.models.settings import ReaderSettings

CHUNK = 256  # questions that are scored together
LONG = 200  # tokens, over which a CPU trains faster in 16 bits with the fused attention kernel


class Tensors(NamedTuple):
    """A padded batch, each part [sequences, tokens]: the arguments of `Reader.logits`."""

    ids: Tensor
    types: Tensor
    parts: Tensor  # PASSAGE, QUERY or SPECIAL
    mask: Tensor | None  # 0 for padding, and None if there is none


class Reader(nn.Module):
    """Gives each sequence one logit, or two (right, wrong) where options are judged alone."""

    def __init__(
        self, settings: ReaderSettings, source: str, outputs: int, trained: bool = False
    ) -> None:
        super().__init__()
        self.settings, self.source, self.outputs = settings, source, outputs
        self.assembler = assembler(settings.model_copy(update={"encoder": source}))
        self.assembler.alone, self.tokenizer = outputs == 2, self.assembler.tokenizer
        self.budget = 1024  # padded tokens in one forward pass
        self.tf32 = False  # whether a CUDA device may score and attribute in TensorFloat-32
        self.tokens = 0  # real tokens read so far
        self.history: Any = None  # after `training.fit`, a data frame with a row per step
        if settings.head == "duma":
            kind = transformers.AutoModel
        elif outputs == 1:
            kind = transformers.AutoModelForMultipleChoice
        else:
            kind = transformers.AutoModelForSequenceClassification
        head = {} if trained else {"num_labels": outputs}
        self.model = pretrained.model(
            kind, source, settings.dropout, trained, settings.attention_dropout, **head
        )
        self.duma = None
        if settings.head == "duma":
            self.duma = Duma(self.model.config, settings.duma_layers, outputs)
        # Most models need padding on the right. XLNet needs it on the left, and FNet can have none.
        self.padding = next(filter(self.eval()._ignores_padding, ("right", "left")), None)

    @classmethod
    def new(cls, settings: ReaderSettings | str | Path, outputs: int = 1, seed: int = 0) -> Self:
        """A pretrained encoder under a new head, even where the checkpoint has a head.

        `settings` may be just the encoder's name on huggingface.co, or its folder.
        """
        if not isinstance(settings, ReaderSettings):
            settings = ReaderSettings(encoder=str(settings), every_blank=True)
        torch.manual_seed(seed)
        reader = cls(settings, settings.encoder, outputs)
        config, encoder = reader.model.config, set(reader.model.base_model.modules())
        for module in reader.modules():
            if isinstance(module, nn.Linear) and module not in encoder:
                nn.init.normal_(module.weight, std=getattr(config, "initializer_range", 0.02))
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        # ALBERT was pretrained with token types, but its tokeniser leaves them out by default.
        if getattr(config, "type_vocab_size", 1) > 1:
            names = ["input_ids", "token_type_ids", "attention_mask"]
            reader.tokenizer.model_input_names = names
            reader.tokenizer.init_kwargs["model_input_names"] = names
        return reader

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """A saved reader, or any Transformers multiple-choice folder or hub name."""
        source = os.path.expanduser(source)
        saved, config = Path(source) / "reader.json", pretrained.config(source)
        chooses = any(kind.endswith("ForMultipleChoice") for kind in config.architectures or [])
        if saved.is_file():
            settings = ReaderSettings.model_validate_json(saved.read_text(encoding="utf-8"))
        elif chooses:
            settings = ReaderSettings(encoder=source, every_blank=True)
        else:
            raise UserError(
                f"{source} has no trained multiple-choice head, so its answers would be random. "
                "Give a …ForMultipleChoice model, an instruction-tuned one, or a run of this "
                "project."
            )
        reader = cls(settings, source, 1 if chooses else config.num_labels, trained=True)
        if reader.duma:
            load_model(reader.duma, Path(source) / "duma.safetensors")
        return reader

    def save(self, folder: str | Path) -> None:
        """Write a folder that `load` reads, as does Transformers when the head is linear."""
        folder = Path(folder).expanduser()
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        (folder / "reader.json").write_text(self.settings.model_dump_json(), encoding="utf-8")
        if self.duma:
            save_model(self.duma, str(folder / "duma.safetensors"))

    def judge_options_alone(self, seed: int = 0) -> None:
        """Put a new head of two logits on the encoder, for questions with several right options."""
        if self.outputs == 2:
            return
        other = self.new(self.settings.model_copy(update={"encoder": self.source}), 2, seed)
        weights = self.model.base_model.state_dict()
        encoder = {name: weight for name, weight in weights.items() if "pooler" not in name}
        other.model.base_model.load_state_dict(encoder, strict=False)
        other.to(self.model.device)
        for name in ("outputs", "model", "duma", "tokenizer", "assembler", "padding"):
            setattr(self, name, getattr(other, name))

    def samples_of(self, question: Question | Sample) -> list[Sample]:
        """A question cut to fit: one sample, or one per option where each is judged alone."""
        if isinstance(question, Sample):
            return [question]
        if question.multiple and self.outputs == 1:
            raise UserError(
                f"Question {question.id} may have several right options, and this reader picks "
                "one. Use a prompted reader, or one that was trained on such questions: "
                "`mcqbook train reader --set dataset=multirc` makes one."
            )
        return self.assembler.samples(question)

    def score(self, samples: Sequence[Question | Sample]) -> list[np.ndarray]:
        """Each question's logits [options], in float32 and without dropout.

        Where options are judged alone they are [options, 2], for right and wrong. Samples may
        stand in for questions, and each gets a flat array.
        """
        if all(isinstance(one, Sample) for one in samples):  # their caller chose how many
            return self._score(samples) if samples else []
        scores = []
        with progress.bar("score", len(samples)) as bar:
            for start in range(0, len(samples), CHUNK):
                scores += self._score(samples[start : start + CHUNK])
                bar.update(len(scores) - start)
        return scores

    def encode(self, *questions: Question | Sample) -> tuple[Tensors, Tensor]:
        """Tensors with a row for each option, and each token's paragraph (-1 outside them all)."""
        samples = [sample for question in questions for sample in self.samples_of(question)]
        inputs = [sequence for sample in samples for sequence in self.assembler.inputs(sample)]
        owners = [i for one in samples for i in self.assembler.owners(one) * len(one.queries)]
        table = self._pad(inputs, self.padding)
        paragraphs = np.full_like(table[0], -1)
        paragraphs[table[2] == PASSAGE] = owners
        return self._send(table), send(paragraphs, self.model.device)

    def logits(
        self, ids: Tensor, types: Tensor, parts: Tensor, mask: Tensor | None, **more: Tensor
    ) -> Tensor:
        """Logits [sequences, outputs] from `encode`'s tensors. Gradients flow through them."""
        given = {"input_ids": ids} if mask is None else {"input_ids": ids, "attention_mask": mask}
        if "token_type_ids" in self.tokenizer.model_input_names:
            given["token_type_ids"] = types
        if self.duma:
            states = self.model(**given, **more).last_hidden_state
            return self.duma(states, parts == PASSAGE, parts == QUERY, **more)
        if self.outputs == 1:  # options never meet, so each can go in as a question of one option
            given = {name: tensor[:, None] for name, tensor in given.items()}
        return self.model(**given, **more).logits

    def forward(self, inputs: Sequence[Input]) -> Tensor:
        """Logits [sequences, outputs] in float32, computed in length-sorted batches."""
        lengths = [len(sequence.ids) for sequence in inputs]
        if self.training:
            self._choose_attention(max(lengths))
        groups = pack(lengths, self.budget if self.padding else 0)
        tables = (self._pad([inputs[i] for i in group], self.padding) for group in groups)
        logits = torch.cat([self.logits(*self._send(table)) for table in tables])
        self.tokens += sum(lengths)
        return logits.float()[send(np.argsort(np.concatenate(groups)), logits.device)]

    def slopes(self, samples: Sequence[Sample], weight: float) -> list[np.ndarray]:
        """∂ logit / ∂ m [paragraphs, logits] for each sample, where all paragraphs have m = weight.

        A paragraph's log m is added to its tokens' attention scores as keys.
        """
        if not self.model.is_backend_compatible():
            raise UserError(
                f"The gradient method can't weigh attention in {self.model.config.model_type} "
                "models, since Transformers offers no way into it. Use the method `erasure`."
            )
        return within_memory(lambda: self.eval()._slopes(samples, weight), self)

    def train(self, mode: bool = True) -> Self:
        """Also choose the attention kernel."""
        super().train(mode)._choose_attention()
        return self

    def _choose_attention(self, tokens: int = 0) -> None:
        """On a CPU the fused kernel has a slow backward pass and no dropout. It trains faster than
        the plain one only in 16 bits and on long sequences, whose scores it never stores."""
        drops = self.settings.dropout and self.settings.attention_dropout
        pays = tokens > LONG and torch.is_autocast_enabled("cpu") and not drops
        plain = self.training and self.model.device.type == "cpu" and not pays
        if self.model.is_backend_compatible():
            self.model.set_attn_implementation("eager" if plain else BIASED)

    def _score(self, questions: Sequence[Question | Sample]) -> list[np.ndarray]:
        """A repeated sequence runs once."""
        distinct: dict[Input, int] = {}
        rows = [
            [
                distinct.setdefault(sequence, len(distinct))
                for sample in self.samples_of(question)
                for sequence in self.assembler.inputs(sample)
            ]
            for question in questions
        ]
        with float32_inference(self.model.device, self.tf32):
            logits = within_memory(lambda: self.eval()(list(distinct)), self).cpu().numpy()
        return [
            logits[indexes].ravel()
            if self.outputs == 1 or isinstance(one, Sample)
            else logits[indexes]
            for one, indexes in zip(questions, rows, strict=True)
        ]

    def _slopes(self, samples: Sequence[Sample], weight: float) -> list[np.ndarray]:
        lengths = [min(sample.tokens, self.assembler.max_tokens) for sample in samples]
        rows, slopes = [len(sample.queries) for sample in samples], {}
        for group in pack(lengths, self.budget, rows):
            tensors, paragraphs = self.encode(*(samples[n] for n in group))
            # Each sequence has weights of its own, so one backward pass serves them all.
            shape = len(paragraphs), 1 + max(len(samples[n].paragraphs) for n in group)
            m = torch.full(shape, float(weight), device=paragraphs.device, requires_grad=True)
            with float32_slopes(m.device, self.tf32):
                bias = m.log().gather(1, paragraphs.clamp(min=0)) * (paragraphs >= 0)
                by_output = [  # the last pass frees the graph
                    torch.autograd.grad(total, m, retain_graph=k + 1 < self.outputs)[0]
                    for k, total in enumerate(self.logits(*tensors, key_bias=bias).sum(0))
                ]
            table = torch.stack(by_output, dim=1).flatten(0, 1).cpu().numpy()  # [logits, weights]
            for n in group:
                own, table = np.split(table, [rows[n] * self.outputs])
                slopes[n] = own.T[: len(samples[n].paragraphs)]
        self.tokens += int(np.dot(lengths, rows))
        return [slopes[n] for n in range(len(samples))]

    def _pad(self, inputs: Sequence[Input], side: str | None) -> np.ndarray:
        """Ids, types, parts and mask, [4, sequences, tokens]."""
        table = np.zeros((4, len(inputs), max(len(one.ids) for one in inputs)), dtype=np.int64)
        table[0] = self.tokenizer.pad_token_id or 0
        for row, one in enumerate(inputs):
            real = slice(-len(one.ids), None) if side == "left" else slice(len(one.ids))
            table[:3, row, real] = one
            table[3, row, real] = 1
        return table

    def _send(self, table: np.ndarray) -> Tensors:
        ids, types, parts, mask = send(table, self.model.device)
        needless = table[3].all() and self.model.is_backend_compatible()
        return Tensors(ids, types, parts, None if needless else mask)

    def _ignores_padding(self, side: str) -> bool:
        """Whether sequences of an odd and an even length get the same logits alone as padded."""
        ids = (
            self.tokenizer.vocab_size - 1,
            *self.tokenizer.encode("a b c", add_special_tokens=False),
        )
        inputs = [self.assembler.join(passage, ids) for passage in (ids[1:], ids, ids * 3)]
        try:
            with torch.no_grad():
                padded = self.logits(*self._send(self._pad(inputs, side)))[:2]
                if self.model.is_backend_compatible():  # BERT and its like, which always do
                    return True
                alone = [self.logits(*self._send(self._pad([one], side))) for one in inputs[:2]]
        except (AssertionError, IndexError, RuntimeError, ValueError) as error:
            raise UserError(
                f"The model {self.source!r} fails on what its own tokeniser gives it: "
                f"{str(error).splitlines()[0].rstrip('.')}. Check that the two belong together."
            ) from error
        return torch.allclose(torch.cat(alone), padded, rtol=1e-4, atol=1e-5)


def assembler(settings: ReaderSettings, tokenizer: Any = None) -> Assembler:
    """What lays out questions for this reader."""
    limit = min(settings.max_tokens, pretrained.encoder_positions(settings.encoder))
    tokenizer = tokenizer or pretrained.tokenizer(settings.encoder)
    return Assembler(
        tokenizer, limit, settings.question_first, settings.spell_speakers, settings.every_blank
    )
