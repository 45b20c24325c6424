"""The stage that records where a trained HMD-Net looks, so that the book can picture it."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from lib.data.triplet import Triplet, length
from lib.stages.corpus import Corpus
from lib.stages.generating import TrainGenerator, identify
from lib.stages.job import Job
from lib.stages.stage import Output, Stage

if TYPE_CHECKING:
    from lib.models.hmd.generator import Inspection


class Inspect(Stage):
    """SoftSel's weights, η, and the decoders' attention as they read a real distractor."""

    name: ClassVar = "inspection"
    version: ClassVar = 1
    needs_local: ClassVar = ("model", "corpus")
    model: TrainGenerator
    corpus: Corpus

    def describe(self) -> str:
        return f"inspect {self.model.title()} on {self.corpus.source.title()} test"

    def compute(self, job: Job) -> Output:
        system: Any = self.model.load(job).eval().system

        def row(triplet: Triplet) -> dict[str, np.ndarray]:
            seen = system.inspect(triplet, triplet.distractors[0])
            arrays = {name: seen.softsel[name] for name in "qa"}
            arrays |= {"eta": seen.eta, "attention": seen.attention}
            return {name: array.ravel().round(3) for name, array in arrays.items()}

        test = self.corpus.triplets(job, "test")
        return Output({"questions": identify(test).join(pd.DataFrame(map(row, test)))})


def unpack(row: pd.Series, triplet: Triplet) -> "Inspection":
    """A row of the record, with its arrays' shapes back."""
    from lib.models.hmd.generator import Inspection

    words, steps = sum(map(length, triplet.sentences)), 1 + length(triplet.distractors[0])
    softsel = {name: row[name].reshape(-1, words) for name in "qa"}
    return Inspection(softsel, row["eta"], row["attention"].reshape(-1, steps, words))
