"""Questions from the benchmarks, the bundled sample and users' own files.

A dataset is named by one of `PUBLIC`, by "sample", by the path of a file, or by that of a
folder with train, dev and test files.
"""

from lib.data.benchmarks import BENCHMARKS
from lib.data.datasets import (
    PUBLIC,
    SAMPLE,
    SPLITS,
    About,
    Dataset,
    about,
    available,
    dataset,
    fingerprint,
    load,
    title,
)
from lib.data.files import FORMATS, read, write
from lib.data.question import MAX_OPTIONS, MAX_PARAGRAPHS, Question, by_sentence, check
from lib.data.sources import folder

__all__ = [
    "BENCHMARKS",
    "FORMATS",
    "MAX_OPTIONS",
    "MAX_PARAGRAPHS",
    "PUBLIC",
    "SAMPLE",
    "SPLITS",
    "About",
    "Dataset",
    "Question",
    "about",
    "available",
    "by_sentence",
    "check",
    "dataset",
    "fingerprint",
    "folder",
    "load",
    "read",
    "title",
    "write",
]
