"""Scores, all from 0 to 100. Importing this doesn't import torch."""

from lib.metrics.generation import bleu, rouge_l
from lib.metrics.reading import multirc

__all__ = ["bleu", "multirc", "rouge_l"]
