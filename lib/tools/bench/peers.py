"""The same work done by the peers, each with the ids, model and kernels that we have."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers

from lib.data.triplet import Triplet
from lib.errors import UserError
from lib.models.inputs import Sample
from lib.models.kernels import float32_inference
from lib.models.reader import Reader
from lib.stages.job import Job
from lib.training import loop
from lib.training.schedule import Schedule

try:
    from captum.attr import FeatureAblation
except ImportError as error:
    raise UserError("The benchmark needs Captum. Install it: pip install captum") from error


def trainer(
    reader: Reader, samples: Sequence[Sample], schedule: Schedule, job: Job, grouped: bool = False
) -> Any:
    """A stock Trainer with a copy of the reader's model.

    `grouped` sorts the questions outright. That is the most that `group_by_length` can do, and
    on a few questions it would do far less.
    """
    dataset = []
    for sample in sorted(samples, key=lambda sample: -sample.tokens):
        ids, types, _ = (
            list(map(list, x)) for x in zip(*reader.assembler.inputs(sample), strict=True)
        )
        typed = "token_type_ids" in reader.tokenizer.model_input_names
        dataset.append(
            {"input_ids": ids, "label": sample.label} | ({"token_type_ids": types} if typed else {})
        )
    dtype = loop.precision(reader, schedule, job.device)
    arguments = transformers.TrainingArguments(
        str(job.scratch / "trainer"),
        per_device_train_batch_size=schedule.batch,
        num_train_epochs=schedule.epochs,
        learning_rate=schedule.lr,
        train_sampling_strategy="sequential" if grouped else "random",
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        use_cpu=job.device.type == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # one device, like us
    collator = transformers.DataCollatorForMultipleChoice(reader.tokenizer)
    peer = transformers.Trainer(copy.deepcopy(reader.model), arguments, collator, dataset)
    peer.remove_callback(transformers.PrinterCallback)
    return peer


def captum(reader: Reader, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Attributions [paragraphs, options]: all options at once, and erasures in batches."""
    whole = copy.copy(reader.eval())
    whole.budget = 10**9  # so that it runs each of Captum's batches as it comes

    def logits(masks: torch.Tensor, sample: Sample) -> torch.Tensor:
        sequences = []
        for mask in masks.tolist():
            kept = tuple(one for one, keep in zip(sample.paragraphs, mask, strict=True) if keep)
            sequences += reader.assembler.inputs(replace(sample, paragraphs=kept))
        return whole(sequences).view(len(masks), -1).cpu()

    attributions = []
    with float32_inference(reader.model.device):
        for sample in samples:
            values = FeatureAblation(lambda masks, one=sample: logits(masks, one)).attribute(
                torch.ones(1, len(sample.paragraphs)),
                perturbations_per_eval=max(
                    1, reader.budget // (sample.tokens * len(sample.queries))
                ),
            )
            attributions.append(values.T.numpy())
    return attributions


class _OwnArticle(tuple[str, ...]):
    """Sentences that equal no others, so that no two rows share their encoding."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def unshared(triplet: Triplet) -> Triplet:
    """The same question, with an article that the model takes for another."""
    return replace(triplet, sentences=_OwnArticle(triplet.sentences))
