import numpy as np
import pandas as pd
import pytest

from lib.metrics.intervals import (
    Estimate,
    average,
    bootstrap,
    over_seeds,
    share_seed_noise,
    weighted_mean,
)


def mean(*seeds, passages=None):
    passages = np.arange(len(seeds[0])) if passages is None else passages
    tables = [pd.DataFrame({"passage": passages, "x": x}) for x in seeds]
    return bootstrap(lambda table, weight: weighted_mean(table["x"], weight), tables)


X = np.random.default_rng(0).normal(size=400)


def test_the_interval_of_a_mean_is_the_textbook_one():
    found, error = mean(X), X.std() / 20
    assert found.value == pytest.approx(X.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.1)
    assert found.detectable == pytest.approx(2.8 * error, rel=0.1)


def test_copies_within_a_passage_add_no_certainty():
    copied = mean(np.repeat(X, 9), passages=np.repeat(np.arange(400), 9))
    assert (copied.low, copied.high) == pytest.approx((mean(X).low, mean(X).high))


def test_differences_are_paired_over_passages_and_seeds():
    difference = mean(X + 1, X + 6) - mean(X, X + 5)
    assert (difference.low, difference.high) == pytest.approx((1, 1))


def test_seeds_that_disagree_widen_the_interval():
    assert mean(X + 1, X + 1, X + 1).low > 0.5
    assert mean(X + 5, X - 1, X - 1).low < 0


def test_seed_noise_gives_students_interval():
    gain = over_seeds([11, 22, 33]) - over_seeds([10, 20, 30])
    assert (gain.high - gain.low) / 2 == pytest.approx(4.303 / 3**0.5, rel=0.1)


def test_one_seed_borrows_the_noise_of_several():
    several, lone, absent = share_seed_noise([over_seeds([1, 2, 3]), over_seeds([7]), None])
    assert (several.value, lone.value, absent) == (2, 7, None)
    assert (lone.high - lone.low) / 2 == pytest.approx(4.303, rel=0.1)


def test_an_average_skips_what_is_missing_and_remembers_its_seeds():
    found = average([over_seeds([1]), None, over_seeds([2, 4])])
    assert (found.value, found.seeds) == (2, {1, 2})
    assert average([None]) is None


def test_formatting():
    assert f"{Estimate(np.array([0.5, *[-1] * 50, *[2] * 50])):+.1f}" == "+0.5 [−1.0, 2.0]"
    assert f"{over_seeds([-0.001]):.2f}" == "0.00"
