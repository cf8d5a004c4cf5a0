"""A quick, seeded version of benchmarks/calibration.py."""

from functools import partial

import calibration
import numpy as np
import pytest
from scoring import Coverage, miscalibration

import bayesodds as bo

ROWS = dict(calibration.methods())


@pytest.mark.parametrize("title", [title for title in ROWS if title.startswith("coin")])
def test_error_bars_cover_and_are_not_idle(title):
    found = calibration.coverage((title, ROWS[title]), seeds=20)
    assert found.answered == 1
    assert found.covered >= 0.8  # which a true 95% fails once in 400
    assert found.worst < 4
    assert found.is_tight


def test_the_scores_see_errors_that_are_too_small_or_too_large():
    misses = np.random.default_rng(0).normal(0, 0.01, 400)
    right, small, large = (Coverage.of(misses, np.full(400, se)) for se in (0.01, 0.005, 0.04))
    assert right.covered == pytest.approx(0.95, abs=0.03)
    assert small.covered == pytest.approx(0.67, abs=0.06)
    assert (right.is_tight, large.is_tight) == (True, False)


def test_model_probabilities_are_the_frequencies_of_the_true_models():
    shapes, prior = np.array([[3.5, 8.5], [8.5, 3.5], [0.5, 0.5]]), [0.5, 0.3, 0.2]
    models = {k: partial(calibration.coin, a=a, b=b) for k, (a, b) in enumerate(shapes)}
    results = (bo.compare(models, {"y": y}, prior=dict(enumerate(prior))) for y in range(21))
    by_outcome = np.array([[*result.probability.values()] for result in results])
    rng = np.random.default_rng(0)
    true = rng.choice(3, 50_000, p=prior)
    said = by_outcome[rng.binomial(20, rng.beta(*shapes[true].T))]
    assert np.abs(miscalibration(said, true)).max() < 3.3
    too_sure = said**1.1 / (said**1.1).sum(axis=1, keepdims=True)
    assert miscalibration(too_sure, true)[1] < -3.3
