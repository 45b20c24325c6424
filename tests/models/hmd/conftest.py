import pytest

from lib import data
from lib.data.triplet import Triplet
from lib.models.hmd.generator import HmdGenerator
from lib.models.hmd.settings import HmdSettings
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
        chosen = switches(system, variant)
        annotator = {"tags": "spelling", "frozen": "tiny"}.get(chosen.inputs)
        settings = {"width": 16, "glove": None, "dropout_rate": 0, **settings}
        generator = HmdGenerator.new(
            HmdSettings(switches=chosen, annotator=annotator, **settings), on
        )
        for weights in generator.parameters():
            weights.data *= sharpen
        return generator

    return build
