import pytest

from lib import data
from lib.data.triplet import Triplet
from lib.models.generator import Generator
from lib.models.hmd.switches import switches


@pytest.fixture(scope="session")
def triplets():
    """Three questions on one article, and one on each of two others."""
    questions = data.load("sample", "train")
    return [Triplet.of(questions[n]) for n in (0, 1, 2, 3, 7)]


@pytest.fixture
def build(triplets):
    def build(system="HMD-Net", variant="slides", on=triplets, sharpen=1.0, **settings):
        """A tiny generator. `sharpen` scales the weights up, so that small effects show."""
        annotator = {"tags": "spelling", "frozen": "tiny"}.get(switches(system).inputs)
        settings = {"width": 16, "glove": None, "dropout_rate": 0, **settings}
        generator = Generator.new(system, on, variant=variant, annotator=annotator, **settings)
        for weights in generator.parameters():
            weights.data *= sharpen
        return generator

    return build
