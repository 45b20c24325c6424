"""The same work done by the peers, each with the ids, model and kernels that we have."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
import transformers

from lib.data.triplet import Triplet
from lib.errors import UserError
from lib.models.inputs import Sample
from lib.models.kernels import float32_inference
from lib.models.prompted import PromptedReader
from lib.models.prompts import Prompt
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
        variants = [_masked(sample, mask) for mask in masks.tolist()]
        sequences = [one for variant in variants for one in reader.assembler.inputs(variant)]
        return whole(sequences).view(len(masks), -1).cpu()

    return [_ablate(logits, one, reader, len(one.queries)) for one in samples]


def prompted_captum(reader: PromptedReader, prompts: Sequence[Prompt]) -> list[np.ndarray]:
    """The same for a prompted reader, which then reads every prompt from its first token."""

    def logits(masks: torch.Tensor, prompt: Prompt) -> torch.Tensor:
        sequences = [reader.assembler.ids(_masked(prompt, mask)) for mask in masks.tolist()]
        own = reader.next_token(sequences).cpu()[:, reader.assembler.reply_ids(prompt)]
        return own - own.mean(1, keepdim=True)

    return [_ablate(logits, prompt, reader, 1) for prompt in prompts]


def _masked(sample: Any, mask: list[float]) -> Any:
    return replace(sample, paragraphs=tuple(compress(sample.paragraphs, mask)))


def _ablate(logits: Callable[..., Any], sample: Any, reader: Any, sequences: int) -> np.ndarray:
    with float32_inference(reader.model.device):
        values = FeatureAblation(lambda masks: logits(masks, sample)).attribute(
            torch.ones(1, len(sample.paragraphs)),
            perturbations_per_eval=max(1, reader.budget // (sample.tokens * sequences)),
        )
    return values.T.numpy()


class _OwnArticle(tuple[str, ...]):
    """Sentences that equal no others, so that no two rows share their encoding."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def unshared(triplet: Triplet) -> Triplet:
    """The same question, with an article that the model takes for another."""
    return replace(triplet, sentences=_OwnArticle(triplet.sentences))
