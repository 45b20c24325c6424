"""What a reader is trained on: each sample's options, and the erasures that it is punished for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from lib import losses
from lib.attribution import NONE, erase
from lib.devices import send
from lib.errors import UserError
from lib.models.batching import pack
from lib.models.inputs import Input, Sample
from lib.models.reader import Reader

BUILT_IN = {"paper": losses.paper_penalty, "margin": losses.margin_penalty}
ABSENT = -1e30  # the logit that pads a question with fewer options than others: its P is 0


class ReaderObjective:
    """`indexes[n][j]` is the paragraph to erase for logit j of sample n, or NONE."""

    def __init__(
        self,
        reader: Reader,
        samples: Sequence[Sample],
        indexes: Sequence[Sequence[int]] = (),
        alpha: float = 0.0,
        penalty: str | Callable[..., Any] = "paper",
    ) -> None:
        self.reader, self.samples, self.penalty = reader, samples, penalty
        self.alpha = alpha if len(indexes) else 0.0
        self.groups = [[n] for n in range(len(samples))]
        self.erasures = [
            {j: i for j, i in enumerate(indexes[n]) if i != NONE} if self.alpha else {}
            for n in range(len(samples))
        ]

    def split(self, examples: list[int]) -> list[list[int]]:
        """Micro-batches by length. A sample's options and erasures stay in one."""
        lengths = [min(self.samples[n].tokens, self.reader.assembler.max_tokens) for n in examples]
        rows = [len(self.samples[n].queries) + len(self.erasures[n]) for n in examples]
        return [[examples[k] for k in group] for group in pack(lengths, self.reader.budget, rows)]

    def loss(self, examples: list[int]) -> tuple[Tensor, dict[str, Any]]:
        """The loss summed over the samples, and its two parts. The penalty is before α."""
        sequences, places = self._lay_out(examples)
        outputs = pad(self.reader(sequences).flatten(), (1, 0), value=ABSENT)
        picked = outputs.index_select(0, send(places.ravel(), outputs.device))
        logits, erased = picked.view(places.shape)  # each [samples, options]
        labels = send([self.samples[n].label for n in examples], outputs.device)
        mistakes = cross_entropy(logits, labels, reduction="none")
        if not self.alpha:
            total, penalties = mistakes, torch.zeros_like(mistakes)
        elif isinstance(self.penalty, str):
            penalties = BUILT_IN[self.penalty](logits, erased, labels)
            if self.penalty == "paper":  # the same sum, in the order that the records were made in
                total = losses.retraining_loss(
                    logits, labels, dict(enumerate(erased.T)), self.alpha
                )
            else:
                total = mistakes + self.alpha * penalties
        else:
            penalties = self._one_by_one(self.penalty, examples, logits, erased)
            total = mistakes + self.alpha * penalties
        return total.sum(), {
            "right": (logits.argmax(dim=1) == labels).sum(),
            "tokens": sum(len(sequence.ids) for sequence in sequences),
            "cross_entropy": mistakes.detach().sum(),
            "penalty": penalties.detach().sum(),
        }

    def _lay_out(self, examples: list[int]) -> tuple[list[Input], np.ndarray]:
        """The sequences to read, and where among their outputs each whole and each erased logit
        is [2, samples, options]. Places count from 1, and 0 is padding."""
        inputs, width = self.reader.assembler.inputs, self.reader.outputs
        sizes = [len(self.samples[n].queries) * width for n in examples]
        places = np.zeros((2, len(examples), max(sizes)), dtype=np.int64)
        sequences: list[Input] = []
        for row, (n, size) in enumerate(zip(examples, sizes, strict=True)):
            places[:, row, :size] = 1 + len(sequences) * width + np.arange(size)
            sequences += inputs(self.samples[n])
            starts: dict[tuple[int, int], int] = {}  # two logits of one sequence share its erasure
            for j, i in self.erasures[n].items():
                if (j // width, i) not in starts:
                    starts[j // width, i] = 1 + len(sequences) * width
                    sequences.append(inputs(erase(self.samples[n], i))[j // width])
                places[1, row, j] = starts[j // width, i] + j % width
        return sequences, places

    def _one_by_one(
        self, penalty: Callable[..., Any], examples: list[int], logits: Tensor, erased: Tensor
    ) -> Tensor:
        """A user's penalty for each sample, checked."""
        name, values = f"The penalty {getattr(penalty, '__name__', '')}".strip(), []
        if not (logits.isfinite().all() and erased.isfinite().all()):
            return logits[:, 0] * torch.nan  # the reader has diverged, which the loop will say
        for row, sample in enumerate(self.samples[n] for n in examples):
            size = len(sample.queries) * self.reader.outputs
            value = penalty(logits[row, :size].clone(), erased[row, :size].clone(), sample.label)
            if isinstance(value, int | float | np.number):
                value = logits.new_tensor(value)
            if not isinstance(value, Tensor) or value.numel() != 1:
                what = (
                    f"shape {[*value.shape]}" if isinstance(value, Tensor) else type(value).__name__
                )
                raise UserError(f"{name} must return one number as a tensor, but gave {what}.")
            if not value.requires_grad and value.item() != 0:  # a plain 0 is for "nothing to do"
                raise UserError(
                    f"{name} returned {value.item():.3g} with no gradient. Compute it from "
                    "`logits` and `erased` in torch, without .item(), .detach() or NumPy."
                )
            values.append(value.reshape(()).to(logits))
        penalties = torch.stack(values)
        slopes: Sequence[Tensor] = ()
        if penalties.requires_grad:
            slopes = torch.autograd.grad(
                penalties.sum(), [logits, erased], retain_graph=True, materialize_grads=True
            )
        finite = torch.column_stack([penalties, *slopes]).isfinite().all(dim=1).tolist()
        if not all(finite):
            raise UserError(
                f"{name} or its gradient is NaN or infinite on question "
                f"{self.samples[examples[finite.index(False)]].question.id}. Where nothing is "
                "erased, `logits - erased` is 0: look for a log, a root or a division of that."
            )
        return penalties
