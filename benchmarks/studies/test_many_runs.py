"""Checks that take dozens of fits each."""

import many
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from comparison.test_product_space import APART, SEVENTEEN
from scipy import stats
from test_hard_posteriors import solved

import bayesodds as bo
from bayesodds.inference.modes import effort, multistart


def test_a_narrow_prior_peak_that_moves():
    def model(y, centre=0.0):
        mean = numpyro.sample("mean", dist.Cauchy(centre, 0.01))
        numpyro.sample("y", dist.StudentT(2, mean, 0.5), obs=y)

    y, centres = np.array([0.3, 1.4]), np.linspace(-12, 12, 25)
    angles = (np.arange(400_000) + 0.5) * np.pi / 400_000
    means = centres[:, None] - 0.01 / np.tan(angles)
    truth = np.log((stats.t.pdf(y[0], 2, means, 0.5) * stats.t.pdf(y[1], 2, means, 0.5)).mean(1))
    surface = bo.sweep({"m": model}, {"y": y}, {"centre": centres})
    assert (np.abs(surface["log_z"] - truth) <= 4.5 * surface["se"] + 0.01).all()


@pytest.mark.parametrize("method", ["enumerate", "gibbs"])
def test_error_bars_of_the_index_cover(method):
    results = [bo.compare(APART, SEVENTEEN, method=method, seed=seed) for seed in range(16)]
    scores = [(r.probability["low"] - 0.0810376) / r.probability_se["low"] for r in results]
    assert 0.45 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_few_starts_still_find_a_flip_of_signs_and_a_swap_of_labels(monkeypatch):
    monkeypatch.setattr(multistart, "effort_for", lambda _: effort.WIDE._replace(starts=1))
    for seed in range(4):
        assert solved("hyperbola, 2", seed=seed).draws["a"].std() > 1
        assert solved("2 far normals, 2", seed=seed).diagnostics["modes"] == 2


def test_funnels_are_fitted_in_a_batch():
    study = many.studies(100)["eight schools, 10"]
    found = study.together()
    scores = (found.log_z - [study.truth(y=y, **study.shared) for y in study.ys]) / found.se
    assert np.mean(found.method == "stacked") > 0.9
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.abs(scores).max() < 4
