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


def test_a_phase_with_a_minor_mode_at_the_other_end_of_its_range():
    def model(y):
        phase = sample("phase", dist.Uniform(-np.pi, np.pi))
        drift = 0.02 * sample("drift", dist.Normal(jnp.zeros(2))).sum()
        sample("y", dist.VonMises(phase + drift, 4e4), obs=y)

    # The density is symmetric in its mean and the datum, so it integrates to 1 over either.
    assert_right(bo.evidence(model, {"y": np.array(np.pi - 0.06)}, seed=1), -np.log(2 * np.pi))


@pytest.mark.parametrize("name", ["two phases, 3", "three phases, 4"])
def test_a_ridge_that_winds_round_a_torus(name):
    solved(name)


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
