"""Whole models whose priors or proposals reach values at which a density may lose its digits."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy.special import gammaln
from numpyro import factor, plate, sample
from scipy import integrate, special, stats

import bayesodds as bo
from bayesodds.frontends.numpyro import log_einsum
from bayesodds.numerics.scope import computing

COUNTS = np.random.default_rng(3).poisson(4, 25)


def log_integral(log_density, low, high, count=20_001):
    nodes = np.linspace(low, high, count)
    logs = log_density(nodes)
    return logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=nodes))


def log_negative_binomial(log_size, y, mean=4.0):
    """As a sum of logs, in which nothing cancels."""
    size = np.exp(log_size)
    steps = sum(np.log((size + k) / (size + mean)) for count in y for k in range(count))
    return (
        steps
        + (y * np.log(mean) - special.gammaln(y + 1)).sum()
        - len(y) * size * np.log1p(mean / size)
    )


def own_negative_binomial(size, y, mean=4.0):
    rising = gammaln(size + y) - gammaln(size) - gammaln(y + 1.0)
    return rising + size * jnp.log(size) + y * np.log(mean) - (size + y) * jnp.log(size + mean)


@pytest.mark.quick
def test_a_vague_prior_on_a_dispersion():
    def model(y):
        sample("y", dist.NegativeBinomial2(4.0, 1 / sample("a", dist.Gamma(0.01, 0.01))), obs=y)

    def log_density(t):
        return stats.loggamma.logpdf(t + np.log(0.01), 0.01) + log_negative_binomial(-t, COUNTS)

    # Below this, the counts are Poisson.
    poisson = (
        stats.gamma.logcdf(np.exp(-40), 0.01, scale=100) + stats.poisson.logpmf(COUNTS, 4).sum()
    )
    truth = np.logaddexp(log_integral(log_density, -40, 5), poisson)
    assert_right(bo.evidence(model, {"y": COUNTS}), truth)


def test_ones_own_formula_is_refused_where_it_is_noise_and_used_where_it_is_not():
    def model(y, shape):
        factor("y", own_negative_binomial(1 / sample("a", dist.Gamma(shape, 0.01)), y).sum())

    def log_density(t):
        return stats.loggamma.logpdf(t + np.log(0.01), 1.0) + log_negative_binomial(-t, COUNTS)

    sound = bo.evidence(model, {"y": COUNTS, "shape": 1.0})
    assert_right(sound, log_integral(log_density, -40, 5))
    assert "rounding" in sound.checks
    with pytest.raises(bo.UnreliableError, match="lost in rounding"):
        bo.evidence(model, {"y": COUNTS, "shape": 0.01})


def test_a_rate_that_rounds_to_one_is_not_clamped():
    x = np.r_[np.linspace(-1, 1, 9), 60.0]
    y = np.r_[x[:-1] > 0, False] * 1

    def model(x, y):
        sample("y", dist.Bernoulli(jax.nn.sigmoid(sample("b", dist.Normal(1, 0.03)) * x)), obs=y)

    with pytest.raises(bo.BayesOddsError, match=r"logits|exactly 0 or 1"):
        bo.evidence(model, {"x": x, "y": y})


def test_a_rate_of_exactly_zero_rules_the_data_out():
    def model(y):
        sample("y", dist.Bernoulli(0 * sample("t", dist.Beta(2, 2))), obs=y)

    with pytest.raises(bo.ModelError, match="exactly 0 or 1"):
        bo.evidence(model, {"y": [0, 1]})
    assert_right(bo.evidence(model, {"y": [0, 0]}), 0.0)


def test_a_likelihood_that_is_truncated_far_from_its_location():
    y = np.random.default_rng(0).exponential(1 / 12, 20)

    def model(y):
        mean = sample("mean", dist.Normal(0, 10))
        sample("y", dist.TruncatedNormal(mean, 1.0, low=0.0, high=5.0), obs=y)

    def log_density(m):
        return stats.norm.logpdf(m, 0, 10) + stats.truncnorm.logpdf(y[:, None], -m, 5 - m, m).sum(0)

    assert_right(bo.evidence(model, {"y": y}), log_integral(log_density, -70, 5, 2001))


def test_a_long_survivor():
    def model(t, over):
        life = dist.Exponential(sample("rate", dist.Gamma(1, 1)))
        sample("t", dist.RightCensoredDistribution(life, over), obs=t)

    t = np.r_[np.full(150, 0.5), 90.0]
    truth = special.gammaln(151) - 151 * np.log1p(t.sum())
    assert_right(bo.evidence(model, {"t": t, "over": t == 90}), truth)


def test_a_change_point_among_many_rows():
    y, t = np.random.default_rng(0).normal(size=700) + (np.arange(700) >= 250), np.arange(700)

    def model(y):
        change = sample("change", dist.Categorical(logits=jnp.zeros(len(y))))
        with plate("t", len(y)):
            sample("before", dist.Normal(0.0, 1.0).mask(t < change), obs=y)
            sample("after", dist.Normal(1.0, 1.0).mask(t >= change), obs=y)

    each = stats.norm.logpdf(y, t >= t[:, None]).sum(axis=1)
    assert_right(bo.evidence(model, {"y": y}), special.logsumexp(each) - np.log(700))


@given(st.lists(st.sampled_from([0.0, -1.5, -900.0, 2000.0, -np.inf]), min_size=12, max_size=12))
def test_a_product_of_matrices_on_the_log_scale(entries):
    left, right = np.reshape(entries, (2, 2, 3))
    with computing():
        found = np.asarray(log_einsum.einsum("ab,cb->ca", left, right))
    np.testing.assert_allclose(found, np.logaddexp.reduce(left + right[:, None], axis=-1))


def test_float32_constants_within_a_loop():
    counts = np.array([1_000_000, 999_000], np.float32)

    def model():
        rate = 1e6 + 1e3 * sample("z", dist.Normal())
        terms = jax.lax.map(
            lambda y: y * jnp.log(rate) - rate - gammaln(y + 1), jnp.asarray(counts)
        )
        factor("y", terms.sum())

    def log_density(z):
        return stats.norm.logpdf(z) + stats.poisson.logpmf([[1e6], [999e3]], 1e6 + 1e3 * z).sum(0)

    assert_right(bo.evidence(model), log_integral(log_density, -8, 8))
