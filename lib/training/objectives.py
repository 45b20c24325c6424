"""What a reader is trained on: each sample's options, and the erasures that it is punished for."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lib.attribution import NONE, erase
from lib.losses import retraining_loss
from lib.models.batching import pack
from lib.models.inputs import Sample
from lib.models.reader import Reader


class ReaderObjective:
    """`indexes[n][j]` is the paragraph to erase for logit j of sample n, or NONE."""

    def __init__(
        self,
        reader: Reader,
        samples: Sequence[Sample],
        indexes: Sequence[Sequence[int]] = (),
        alpha: float = 0.0,
    ) -> None:
        self.reader, self.samples, self.alpha = reader, samples, alpha
        self.groups = [[n] for n in range(len(samples))]
        self.erasures = [
            {j: i for j, i in enumerate(indexes[n]) if i != NONE} if alpha else {}
            for n in range(len(samples))
        ]

    def split(self, examples: list[int]) -> list[list[int]]:
        """Micro-batches by length. A sample's options and erasures stay in one."""
        lengths = [min(self.samples[n].tokens, self.reader.assembler.max_tokens) for n in examples]
        rows = [len(self.samples[n].queries) + len(self.erasures[n]) for n in examples]
        return [[examples[k] for k in group] for group in pack(lengths, self.reader.budget, rows)]

    def loss(self, examples: list[int]) -> tuple[Tensor, dict[str, float]]:
        """The loss summed over the samples."""
        inputs, width = self.reader.assembler.inputs, self.reader.outputs
        sequences, sizes = [], []
        for n in examples:
            sample, erasures = self.samples[n], self.erasures[n]
            sequences += inputs(sample)
            sequences += [inputs(erase(sample, i))[j // width] for j, i in erasures.items()]
            sizes += [len(sample.queries), len(erasures)]
        outputs = self.reader(sequences).split(sizes)  # whole, erased, whole, erased, …
        losses, right = [], []
        for n, whole, second in zip(examples, outputs[::2], outputs[1::2], strict=True):
            logits, label = whole.flatten(), self.samples[n].label
            assert label is not None
            erased = {j: second[row, j % width] for row, j in enumerate(self.erasures[n])}
            losses.append(retraining_loss(logits, label, erased, self.alpha))
            right.append(logits.argmax() == label)
        tokens = sum(len(sequence.ids) for sequence in sequences)
        return torch.stack(losses).sum(), {"right": int(torch.stack(right).sum()), "tokens": tokens}
