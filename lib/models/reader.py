"""The multiple-choice reader: a stock encoder under a linear or a DUMA head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from lib.errors import UserError
from lib.models import pretrained
from lib.models.batching import pack
from lib.models.duma import Duma
from lib.models.inputs import PASSAGE, QUERY, Assembler, Input, Sample
from lib.models.kernels import float32_inference
from lib.models.settings import ReaderSettings


class Reader(nn.Module):
    """Gives each sequence one logit, or two (right, wrong) where options are judged alone."""

    def __init__(
        self, settings: ReaderSettings, source: str, outputs: int, trained: bool = False
    ) -> None:
        super().__init__()
        self.settings, self.outputs = settings, outputs
        self.tokenizer = pretrained.tokenizer(source)
        self.assembler = assembler(settings, self.tokenizer)
        self.assembler.alone = outputs == 2
        self.budget = 1024  # padded tokens in one forward pass
        self.tokens = 0  # real tokens read so far
        if settings.head == "duma":
            kind = transformers.AutoModel
        elif outputs == 1:
            kind = transformers.AutoModelForMultipleChoice
        else:
            kind = transformers.AutoModelForSequenceClassification
        self.model = pretrained.model(kind, source, settings.dropout, trained, num_labels=outputs)
        self.duma = None
        if settings.head == "duma":
            self.duma = Duma(self.model.config, settings.duma_layers, outputs)

    @classmethod
    def new(cls, settings: ReaderSettings, outputs: int = 1, seed: int = 0) -> Self:
        """The pretrained encoder under a new head, even where the checkpoint has a head."""
        torch.manual_seed(seed)
        reader = cls(settings, settings.encoder, outputs)
        config, encoder = reader.model.config, set(reader.model.base_model.modules())
        for module in reader.modules():
            if isinstance(module, nn.Linear) and module not in encoder:
                nn.init.normal_(module.weight, std=getattr(config, "initializer_range", 0.02))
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
        saved = Path(source) / "reader.json"
        if not saved.is_file():
            reader = cls(ReaderSettings(encoder=str(source)), str(source), 1, trained=True)
            kinds = reader.model.config.architectures or []
            if not any(kind.endswith("ForMultipleChoice") for kind in kinds):
                raise UserError(
                    f"{source} has no trained multiple-choice head, so its answers would be "
                    "random. Give a …ForMultipleChoice model, or a run of this project."
                )
            return reader.eval()
        settings = ReaderSettings.model_validate_json(saved.read_text(encoding="utf-8"))
        outputs = transformers.AutoConfig.from_pretrained(source).num_labels
        reader = cls(settings, str(source), outputs, trained=True)
        if reader.duma:
            load_model(reader.duma, Path(source) / "duma.safetensors")
        return reader.eval()

    def save(self, folder: Path) -> None:
        """Write a folder that `load` reads, as does Transformers when the head is linear."""
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        (folder / "reader.json").write_text(self.settings.model_dump_json(), encoding="utf-8")
        if self.duma:
            save_model(self.duma, str(folder / "duma.safetensors"))

    def forward(self, inputs: Sequence[Input]) -> Tensor:
        """Logits [sequences, outputs] in float32, computed in length-sorted batches."""
        lengths = [len(sequence.ids) for sequence in inputs]
        self.tokens += sum(lengths)
        groups = pack(lengths, self.budget)
        logits = torch.cat([self._batch([inputs[i] for i in group]) for group in groups])
        return logits.float()[np.argsort(np.concatenate(groups))]

    def score(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        """Each sample's logits, in float32 and without dropout. A repeated sequence runs once."""
        distinct: dict[Input, int] = {}
        rows = [
            [distinct.setdefault(one, len(distinct)) for one in self.assembler.inputs(sample)]
            for sample in samples
        ]
        with float32_inference(self.model.device):
            logits = self.eval()(list(distinct)).cpu().numpy()
        return [logits[indexes].ravel() for indexes in rows]

    def _batch(self, inputs: list[Input]) -> Tensor:
        table = np.zeros((4, len(inputs), max(len(one.ids) for one in inputs)), dtype=np.int64)
        table[0] = self.tokenizer.pad_token_id or 0
        for row, one in enumerate(inputs):
            table[:3, row, : len(one.ids)] = one
            table[3, row, : len(one.ids)] = 1
        ids, types, parts, mask = torch.from_numpy(table).to(self.model.device)  # [batch, tokens]
        given = {"input_ids": ids, "attention_mask": mask}
        if "token_type_ids" in self.tokenizer.model_input_names:
            given["token_type_ids"] = types
        if self.duma:
            return self.duma(
                self.model(**given).last_hidden_state, parts == PASSAGE, parts == QUERY
            )
        if self.outputs == 1:  # options never meet, so each can go in as a question of one option
            given = {name: tensor[:, None] for name, tensor in given.items()}
        return self.model(**given).logits


def assembler(settings: ReaderSettings, tokenizer: Any = None) -> Assembler:
    """What lays out questions for this reader."""
    tokenizer = tokenizer or pretrained.tokenizer(settings.encoder)
    return Assembler(
        tokenizer, settings.max_tokens, settings.question_first, settings.spell_speakers
    )
