"""Whether a distractor is really wrong, according to two models that had no part in writing it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import transformers
from torch import nn

from lib.data import Question
from lib.data.question import in_sentences
from lib.errors import UserError
from lib.metrics.words import closest
from lib.models import forms, pretrained
from lib.models.kernels import float32_inference
from lib.models.prompted import PromptedReader

SENTENCES = 5  # of the passage, that the prompted judge reads for each option


class Entailment(nn.Module):
    """A model of natural language inference, such as `facebook/bart-large-mnli`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.tokenizer = pretrained.tokenizer(name)
        kind = transformers.AutoModelForSequenceClassification
        self.model = pretrained.model(kind, name, trained=True).eval()
        labels = {str(text).lower(): int(n) for n, text in self.model.config.id2label.items()}
        if "entailment" not in labels and name not in pretrained.RANDOM:
            raise UserError(
                f"The model {name!r} has no label 'entailment'. Give one that was trained on "
                "MNLI, such as facebook/bart-large-mnli."
            )
        self.label = labels.get("entailment", 0)

    def follows(self, question: Question, texts: Sequence[str]) -> np.ndarray:
        """For each text, the probability that it follows from the question's answer."""
        answer = forms.statement(question.text, question.answer)
        claims = [forms.statement(question.text, text) for text in texts]
        inputs = self.tokenizer(
            [answer] * len(claims), claims, padding=True, truncation=True, return_tensors="pt"
        )
        with float32_inference(self.model.device):
            logits = self.model(**inputs.to(self.model.device)).logits
        return logits.softmax(-1)[:, self.label].cpu().numpy()


def accepted(reader: PromptedReader, question: Question, texts: Sequence[str]) -> np.ndarray:
    """For each text, the probability that the reader calls it right. It isn't told the answer."""
    sentences = in_sentences(question).paragraphs
    alone = [
        replace(
            question,
            paragraphs=closest(f"{question.text} {text}", sentences, SENTENCES),
            options=(text,),
            correct=(),
        )
        for text in texts
    ]
    logits = reader.score([reader.assembler.judging(one, 0) for one in alone])
    return np.array([1 / (1 + np.exp(no - yes)) for yes, no in logits], np.float32)


def guess(reader: PromptedReader, question: Question) -> int:
    """The option that the reader chooses when it is not shown the passage."""
    prompts = reader.samples_of(replace(question, paragraphs=()))
    return int(reader.score(prompts)[0].argmax())
