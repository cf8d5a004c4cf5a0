"""Values that other tools have got wrong, from plain NumPyro models with default settings."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FLIPS, assert_right, coin
from numpyro import sample
from scipy import stats

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli


def binomial(heads, flips, low=0.0, high=1.0):
    sample("heads", dist.Binomial(flips, sample("theta", dist.Uniform(low, high))), obs=heads)


def fair(heads, flips):
    sample("heads", dist.Binomial(flips, 0.5), obs=heads)


def assert_factor(result, truth, rounding=1e-6):
    factor = result.bayes_factor(*result.evidence)
    assert result.reliable
    assert abs(factor.log - truth) <= 4 * factor.se + rounding < 1e-3


@pytest.mark.parametrize(
    ("heads", "flips", "high", "truth"),
    [
        (60_000, 100_000, 1.0, 2008.000265),
        (10**7, 2 * 10**7, 1.0, -8.179830),
        (900, 1000, 0.5, -6.686171),
    ],
)
def test_a_coin_against_a_fair_one(heads, flips, high, truth):
    plain = {"free": partial(binomial, high=high), "fair": fair}
    assert_factor(bo.compare(plain, {"heads": heads, "flips": flips}), truth)
    families = {"free": BetaBernoulli(1, 1, high=high), "fair": PointBernoulli(0.5)}
    assert_factor(bo.compare(families, {"successes": heads, "trials": flips}), truth)


def test_a_one_sided_prior():
    result = bo.evidence(partial(binomial, low=0.5), {"heads": 6, "flips": 9})
    assert_right(result, -6.2288459 + np.log(84), 1e-4, 1e-7)


def test_geometric_against_poisson():
    def counts(y, noise):
        sample("y", noise(sample("mean", dist.Uniform(0, 1000))), obs=y)

    models = {
        "geometric": partial(counts, noise=lambda mean: dist.Geometric(1 / (1 + mean))),
        "Poisson": partial(counts, noise=dist.Poisson),
    }
    assert_factor(bo.compare(models, {"y": [0, 1, 2, 3, 8]}), np.log(13.83764))


def test_an_equal_mixture_of_two_binomials():
    def model(y):
        rates = sample("rates", dist.Uniform(jnp.zeros(2), 1).to_event(1))
        with numpyro.plate("rows", len(y)):
            sample("y", dist.Binomial(20, rates[sample("kind", dist.Bernoulli(0.5))]), obs=y)

    assert_right(bo.evidence(model, {"y": [2, 3, 1, 18, 17, 19]}), -16.582024, 1e-3, 1e-6)


def test_what_must_not_change_a_factor():
    def padded(y):
        sample("unused", dist.Normal())
        coin(y)

    heads = partial(coin, a=8.5, b=3.5)
    assert_factor(bo.compare({"z": padded, "a": heads}, FLIPS), np.log(0.21352657))
    assert_factor(bo.compare({"heads": heads, "tails": coin}, FLIPS), -np.log(0.21352657))


@pytest.mark.quick
@pytest.mark.parametrize("kind", ["float32", "int32"])
def test_narrow_constants_in_a_process_without_x64(kind):
    assert not jax.config.jax_enable_x64
    counts = np.array([1_000_400, 999_100, 1_001_300])
    y, shape = jnp.asarray(counts, kind), jnp.float32(2e6)

    def model():
        rate = sample("rate", dist.Gamma(shape, 2.0))
        sample("first", dist.Poisson(rate), obs=y[0])
        numpyro.factor("rest", y[1:] * jnp.log(rate) - rate - jax.scipy.special.gammaln(y[1:] + 1))

    truth = stats.nbinom.logpmf(counts.sum(), 2e6, 2 / 5)
    truth += stats.multinomial.logpmf(counts, counts.sum(), [1 / 3] * 3)
    assert_right(bo.evidence(model), truth, 1e-4, 1e-7)


def test_switching_validation_off_for_one_distribution_changes_nothing():
    def model(y, make):
        sample("y", make(sample("top", dist.Pareto(1.0, 2.0)), validate_args=False), obs=y)

    bounded = partial(model, make=partial(dist.Uniform, 0.0))
    assert_right(bo.evidence(bounded, {"y": [3.0, 7.0, 5.0]}), np.log(2 / 5 / 7**5))
    with pytest.raises(bo.ModelError, match="outside the support"):
        bo.evidence(partial(model, make=dist.Exponential), {"y": [3.0, -7.0]})
