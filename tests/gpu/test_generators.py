"""Generators keep a GPU busy: few operations and waits, at the `gpu` profile's batch and beam."""

import copy
import random

import pytest
import torch

from lib import data, training
from lib.data.triplet import Triplet
from lib.models.generator import Generator, rows_of

RELEASED_OPERATIONS = 7596  # in a training step of commit 9c5bb3b, on `shaped_like_race`
SMALL = {"width": 16, "glove": None}


def shaped_like_race():
    """256 rows of made-up words, with about the counts and lengths of a batch of RACE DG."""
    draw = random.Random(0)

    def text(fewest, most):
        return " ".join(f"w{draw.randrange(200)}" for _ in range(draw.randint(fewest, most)))

    articles = [tuple(text(4, 34) for _ in range(draw.randint(8, 26))) for _ in range(54)]
    golds = [(text(3, 9), text(5, 26 if n % 8 == 0 else 13)) for n in range(128)]
    return [
        Triplet(str(n), str(n % 54), articles[n % 54], text(5, 15), text(3, 14), two)
        for n, two in enumerate(golds)
    ]


def one_more(gpu, work, first):
    """The operations and waits that `work(first + 1)` has beyond `work(first)`."""
    counts = []
    for size in (first, first + 1):
        with gpu.counting() as counted:
            work(size)
        counts.append(counted)
    return counts[1].operations - counts[0].operations, counts[1].waits - counts[0].waits


def test_a_training_step_has_a_third_of_the_released_operations(gpu):
    triplets = shaped_like_race()

    def fit(steps):
        generator = Generator.new("HMD-Net", triplets, **SMALL)
        training.fit(generator, triplets, steps=steps, batch=256, mixed_precision=True)

    operations, waits = one_more(gpu, fit, 1)
    assert operations <= RELEASED_OPERATIONS / 3 and waits <= 2


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("Seq2Seq", SMALL),
        ("HCA", SMALL),
        ("HMD-Net+LF", SMALL | {"annotator": "spelling"}),
        ("EHMD+DHSA+BERT", SMALL | {"annotator": "tiny"}),
        ("tiny-t5", {}),
    ],
)
def test_the_host_waits_at_most_twice_a_step(each_gpu, system, settings):
    questions = data.load("sample", "train")[:5]
    generator = Generator.new(system, questions, **settings).to(each_gpu.device)
    searches = 3 if system == "HMD-Net+LF" else 1

    def fit(steps):
        training.fit(generator, questions, steps=steps, lr=1e-5, mixed_precision=True)

    assert one_more(each_gpu, fit, 1)[1] <= 2
    waits = one_more(each_gpu, lambda steps: generator.candidates(questions, 10, steps), 2)[1]
    assert 0 < waits <= 2 * searches


@pytest.mark.parametrize("variant", ["slides", "released"])
def test_16_bit_losses_and_gradients_are_close_to_a_cpus(each_gpu, variant):
    triplets = [Triplet.of(question) for question in data.load("sample", "train")[:5]]
    on_cpu = Generator.new("HMD-Net", triplets, variant=variant, dropout_rate=0, **SMALL).train()
    for weights in on_cpu.parameters():
        weights.data *= 4
    results = []
    for generator in (on_cpu, copy.deepcopy(on_cpu).to(each_gpu.device)):
        with torch.autocast("cuda", each_gpu.dtype):
            loss = generator(rows_of(triplets))[0]
        gradients = torch.autograd.grad(loss.sum(), list(generator.parameters()))
        results.append([loss.cpu(), torch.cat([x.cpu().flatten() for x in gradients])])
    for exact, low in zip(*results, strict=True):
        assert 0 < (exact - low).norm() < 0.02 * exact.norm()


def test_t5_never_runs_in_float16(each_gpu):
    questions, generator = data.load("sample", "train")[:2], Generator.new("tiny-t5")
    with each_gpu.counting() as counts:
        training.fit(generator, questions, dev=questions, steps=1, mixed_precision=True)
        generator.write([Triplet.of(questions[0])], 2, 2, mixed_precision=True)
    assert torch.float16 not in counts.types
    assert (torch.bfloat16 in counts.types) == (each_gpu.dtype == torch.bfloat16)
