"""Posterior mass that a sampler never meets, and so cannot miss by its own diagnostics."""

import hard
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from hypothesis import example, given
from hypothesis import strategies as st
from numpyro import plate, sample
from scipy import special, stats
from test_hard_posteriors import solved

import bayesodds as bo
from bayesodds.inference.modes import rugged


def test_the_one_high_peak_among_a_thousand():
    assert "search for modes" in solved("1,000 frequencies, 3").checks


def test_the_high_peak_is_found_where_a_wrong_phase_makes_it_a_trough():
    def model(t, y):
        angle = 2 * np.pi * t / sample("period", dist.LogUniform(1.5, 2000.0))
        a, b = sample("amplitudes", dist.Normal(jnp.zeros(2), 3))
        sample("y", dist.Normal(a * jnp.cos(angle) + b * jnp.sin(angle), 1.5), obs=y)

    rng = np.random.default_rng(7)
    t = np.sort(rng.uniform(0, 1500, 70))
    y = 4 * np.cos(2 * np.pi * t / 2.3) + rng.normal(0, 1.5, 70)
    # The amplitudes integrate out exactly, and the frequency on 200,001 nodes.
    assert_right(bo.evidence(model, {"t": t, "y": y}), -138.04266)


def orbit(t, y):
    period = sample("period", dist.LogUniform(1.5, 2000.0))
    size = sample("size", dist.LogUniform(0.01, 100.0))
    phase = sample("phase", dist.Uniform(0, 2 * np.pi))
    sample("y", dist.Normal(size * jnp.cos(2 * np.pi * t / period + phase)), obs=y)


@pytest.mark.parametrize("seed", range(3))
def test_the_high_peak_is_found_from_a_mode_that_has_no_signal(seed):
    rng = np.random.default_rng(7)
    t = np.sort(rng.uniform(-750, 750, 150))
    y = 1.1 * np.cos(2 * np.pi * t / 2.3 + 2.5) + rng.normal(size=150)
    # All the mass lies in one peak, so a grid in the logs of period and size need only span that.
    log_periods, log_sizes = np.log(2.3) + np.linspace(-6e-4, 6e-4, 61), np.linspace(-2, 1, 101)
    phases = np.arange(128) * 2 * np.pi / 128
    waves = np.cos(2 * np.pi * t / np.exp(log_periods)[:, None, None] + phases[:, None])
    sizes = np.exp(log_sizes)[:, None, None]
    gains = sizes * (waves @ y) - sizes**2 * (waves**2).sum(axis=-1) / 2
    cell = np.diff(log_periods)[0] / np.log(2000 / 1.5) * np.diff(log_sizes)[0] / np.log(1e4) / 128
    truth = special.logsumexp(gains) + np.log(cell) + stats.norm.logpdf(y).sum()
    assert_right(bo.evidence(orbit, {"t": t, "y": y}, seed=seed), truth)


def bounded_ridge(y):
    x = sample("x", dist.Uniform(0, 3))
    drift = 0.02 * sample("drift", dist.Normal(jnp.zeros(2))).sum()
    sample("y", dist.VonMises(x + drift, 4e4), obs=y)


@pytest.mark.parametrize("y", [0.08, 3 - 0.1])
def test_the_end_of_a_ridge_that_runs_into_a_bound(y):
    # Without the bound bijector these are 0.1 to 0.3% low, which is three errors.
    truth = np.log(stats.norm.cdf(min(y, 3 - y) / np.hypot(0.005, 0.02 * 2**0.5)) / 3)
    results = [bo.evidence(bounded_ridge, {"y": np.array(y)}, seed=seed) for seed in range(8)]
    assert abs(np.mean([(one.log_z - truth) / one.se for one in results])) < 4 / 8**0.5


def test_data_sets_whose_ridge_runs_into_a_bound_are_not_stacked():
    ys = np.r_[np.linspace(1.0, 2.0, 30), 0.07, 0.08, 3 - 0.08]
    found = bo.evidences(bounded_ridge, each={"y": ys})
    assert (found.method[:30] == "stacked").mean() > 0.5
    assert "stacked" not in found.method[30:]
    truth = np.log(stats.norm.cdf(np.minimum(ys, 3 - ys) / np.hypot(0.005, 0.02 * 2**0.5)) / 3)
    np.testing.assert_array_less(np.abs(found.log_z - truth), 4 * found.se)


@pytest.mark.parametrize("seed", [1, 9, 23])
def test_a_phase_with_a_minor_mode_at_the_other_end_of_its_range(seed):
    def model(y):
        phase = sample("phase", dist.Uniform(-np.pi, np.pi))
        drift = 0.02 * sample("drift", dist.Normal(jnp.zeros(2))).sum()
        sample("y", dist.VonMises(phase + drift, 4e4), obs=y)

    # The density is symmetric in its mean and the datum, so it integrates to 1 over either.
    assert_right(bo.evidence(model, {"y": np.array(np.pi - 0.06)}, seed=seed), -np.log(2 * np.pi))


@pytest.mark.parametrize("name", ["two phases, 3", "three phases, 4"])
def test_a_ridge_that_winds_round_a_torus(name):
    solved(name)


def test_chains_follow_a_ridge_that_winds():
    solved("three phases, 4", method="bridge")


def test_given_chains_on_one_piece_of_a_winding_ridge_give_no_wrong_answer():
    problem = hard.PROBLEMS["three phases, 4"]()
    draws = bo.evidence(problem.model, problem.data).draws
    piece = np.round((draws["angles"][0] @ [1, -2, 1] - 4.7) / (2 * np.pi)) == -1
    assert 0.1 < piece.mean() < 0.9
    given = {name: values[:, piece] for name, values in draws.items()}
    found = bo.evidence(problem.model, problem.data, posterior=given, on_failure="flag")
    assert not found.reliable or abs(found.log_z - problem.log_z) < 4 * found.se
    assert_right(bo.evidence(problem.model, problem.data, posterior=draws), problem.log_z)


def test_a_named_phase_is_not_cut_open_through_its_second_mode():
    found = solved("two phases, 3", periodic="angles")
    assert found.method == "importance"
    assert len(found.modes) == 2


def test_a_search_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr(rugged, "_MOST_POINTS", 256)
    problem = hard.PROBLEMS["1,000 frequencies, 3"]()
    found = bo.evidence(problem.model, problem.data, on_failure="flag")
    assert "local maxima along 'frequency'" in found.failures[0]
    assert "search for modes" not in found.checks


@given(st.integers(40, 3000), st.integers(0, 2**32))
@example(40, 25400)  # the last wave lies in one gap
@example(50, 935)  # a stretch of points falls in step with the wave
def test_every_peak_of_a_wave_is_found(count, seed):
    values = np.r_[0, np.sort(np.random.default_rng(seed).uniform(size=64)), 1]
    places, _ = rugged.turning_points(lambda x: -30 * np.cos(2 * np.pi * count * x), values)
    assert {*np.round(2 * places * count)} >= {*range(2, 2 * count - 1)}


def test_a_neck_is_whitened_away():
    found = solved("more predictors than rows, 9")
    assert found.attempts[0].startswith("importance")
    assert found.diagnostics["largest_weight"] < 30


def test_an_ordered_simplex_with_an_anchor():
    def model(y):
        ordered = dist.transforms.SimplexToOrderedTransform(-2.0)
        cuts = sample("cuts", dist.TransformedDistribution(dist.Dirichlet(jnp.ones(3)), ordered))
        with plate("rows", len(y)):
            sample("y", dist.OrderedLogistic(-2.0, cuts), obs=y)

    counts = np.array([4, 9, 2])
    truth = np.log(2) + special.gammaln(counts + 1).sum() - special.gammaln(counts.sum() + 3)
    assert_right(bo.evidence(model, {"y": np.repeat([0, 1, 2], counts)}), truth)


def test_a_thin_curved_ridge_is_not_taken_for_many_modes():
    def model(y):
        sigma = sample("sigma", dist.LogNormal(0.0, 3.0))
        sample("y", dist.Normal(sample("delta", dist.Cauchy(0, 1.0)) * sigma, sigma), obs=y)

    y, t = np.array([-1.0, 0.0, 1.0]) + 2000, np.linspace(-6, 25, 3101)
    # Given sigma, the mean of y over sigma is a Cauchy plus a normal, which has Voigt's profile.
    terms = np.log(special.voigt_profile(2000 / np.exp(t), 3**-0.5, 1.0)) - np.exp(-2 * t) - 3 * t
    truth = special.logsumexp(terms + stats.norm.logpdf(t, 0, 3)) + np.log(
        0.01 / (2 * np.pi * 3**0.5)
    )
    assert_right(bo.evidence(model, {"y": y}), truth)
