"""Posteriors of awkward shape: funnels, ridges, heavy tails, several modes."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from numpyro import sample
from problems import centred, eight_schools
from scipy import special, stats

import bayesodds as bo


@pytest.mark.parametrize("method", ["auto", "bridge"])
def test_the_funnel_of_eight_schools(method):
    problem = eight_schools(centred)
    for seed in range(5):
        result = bo.evidence(problem.model, problem.data, method=method, seed=seed)
        assert_right(result, problem.log_z)
    assert (result.draws["tau"] < 0.5).mean() == pytest.approx(0.1, abs=0.035)


@pytest.mark.parametrize("method", ["auto", "grid"])
def test_collinear_predictors_of_very_different_size(method):
    def model(x, y, scales):
        sample("y", dist.Normal(x @ sample("beta", dist.Normal(0, scales).to_event(1)), 1), obs=y)

    years = np.arange(1990.0, 2020)
    x, scales = np.column_stack([years**0, years, years**2]), np.array([1e5, 1e2, 0.1])
    y = 0.01 * (years - 2000) ** 2 + np.random.default_rng(0).normal(size=30)
    design = np.vstack([x * scales, np.eye(3)])
    residual = np.linalg.lstsq(design, np.append(y, np.zeros(3)))[1][0]
    truth = -15 * np.log(2 * np.pi) - residual / 2 - np.log(np.linalg.svd(design)[1]).sum()
    assert_right(bo.evidence(model, {"x": x, "y": y, "scales": scales}, method=method), truth)


def test_separated_modes_are_all_counted_or_refused():
    def model(y):
        sample("y", dist.Normal(sample("x", dist.Normal(0.5, 2).expand([3])) ** 2, 0.3), obs=y)

    y, x = np.array([4.0, 6.0, 9.0]), np.linspace(-6, 6, 12_001)[:, None]
    terms = stats.norm.logpdf(x, 0.5, 2) + stats.norm.logpdf(y, x**2, 0.3)
    result = bo.evidence(model, {"y": y})
    assert_right(result, (special.logsumexp(terms, axis=0) + np.log(0.001)).sum())
    assert result.diagnostics["modes"] == 8
    with pytest.raises(bo.UnreliableError, match="R-hat"):
        bo.evidence(model, {"y": y}, method="bridge")


def test_batches_of_matrices_do_not_hang():
    def model(y):
        scale, shared = sample("scales", dist.LogNormal(0, 1).expand([2]))
        covariance = scale * jnp.eye(10) + shared
        sample("y", dist.MultivariateNormal(jnp.zeros(10), covariance), obs=y)

    y = np.random.default_rng(1).normal(size=(18, 10))
    u, v = np.meshgrid(*[np.linspace(-9, 5, 1401)] * 2)
    within, total = np.exp(u), np.exp(u) + 10 * np.exp(v)
    squares = ((y - y.mean(1, keepdims=True)) ** 2).sum() / within + 10 * (
        y.mean(1) ** 2
    ).sum() / total
    terms = -(squares + 162 * u + 18 * np.log(total) + 182 * np.log(2 * np.pi) + u**2 + v**2) / 2
    assert_right(
        bo.evidence(model, {"y": y}, method="importance"), special.logsumexp(terms) + np.log(1e-4)
    )


def test_a_spike_on_a_slab():
    def model(y):
        parts = dist.Normal(0.0, jnp.array([0.001, 1.0]))
        x = sample("x", dist.MixtureSameFamily(dist.Categorical(jnp.full(2, 0.5)), parts))
        sample("y", dist.Normal(x, 0.3), obs=y)

    for seed, y in enumerate([0.6, 0.9] * 10):
        truth = np.log(stats.norm.pdf(y, 0, np.hypot(0.3, [0.001, 1.0])).mean())
        assert_right(bo.evidence(model, {"y": y}, seed=seed // 2), truth)


def test_hard_edges_in_three_dimensions():
    def model(y):
        sample("y", dist.Uniform(0, sample("tops", dist.Pareto(1.0, 2.0).expand([3]))), obs=y)

    for seed in range(4):
        result = bo.evidence(model, {"y": np.tile([[3.0], [7.0], [5.0]], 3)}, seed=seed)
        assert_right(result, 3 * np.log(2 / 5 / 7**5))


def test_slow_climbers_on_a_ridge_are_not_taken_for_modes():
    def model(x, y):
        precision = sample("precision", dist.Gamma(0.001, 0.001))
        beta = sample("beta", dist.Normal(0, 1000).expand([3]))
        sample("y", dist.Normal(x @ beta, precision**-0.5), obs=y)

    years = np.arange(1980.0, 2020)
    x = np.column_stack([years**0, years, years**2])
    y = 0.01 * (years - 2000) ** 2 + np.random.default_rng(0).normal(size=40)
    left, spreads, _ = np.linalg.svd(1000 * x)
    log_precision = np.linspace(-12, 6, 3601)
    variances = np.append(spreads**2, np.zeros(37)) + np.exp(-log_precision)[:, None]
    terms = stats.norm.logpdf(left.T @ y, 0, variances**0.5).sum(axis=1) + log_precision
    terms += stats.gamma.logpdf(np.exp(log_precision), 0.001, scale=1000)
    for seed in range(12):
        result = bo.evidence(model, {"x": x, "y": y}, seed=seed)
        assert_right(result, special.logsumexp(terms) + np.log(0.005))
        assert result.diagnostics["modes"] == 1


def test_modes_far_out_in_the_prior_are_found_with_every_seed():
    def model():
        angle = sample("angle", dist.Normal(-9.25, 1.0))
        sample("y", dist.Normal(jnp.sin(angle), 0.02), obs=0.3)

    grid, width = np.linspace(-18, 0, 200_001, retstep=True)
    joint = stats.norm.pdf(grid, -9.25) * stats.norm.pdf(0.3, np.sin(grid), 0.02)
    for seed in range(20):
        assert_right(bo.evidence(model, seed=seed), np.log(joint.sum() * width), truth_error=1e-5)
