"""Priors and likelihoods that give single values a probability."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from numpyro import plate, sample
from scipy import integrate, stats

import bayesodds as bo

REAL = dist.constraints.real


def mixture(weights, *parts):
    return dist.MixtureGeneral(dist.Categorical(jnp.asarray(weights)), parts, support=REAL)


def mean_from(prior):
    return lambda y: sample("y", dist.Normal(sample("d", prior()), 0.2), obs=y)


@pytest.mark.quick
@pytest.mark.parametrize(("y", "scale"), [(0.1, 1.0), (0.7, 30.0)])
def test_a_spike_and_a_slab(y, scale):
    def model(y, scale):
        mean_from(lambda: mixture([0.3, 0.7], dist.Delta(0.0), dist.Normal(0.0, scale)))(y)

    spike, slab = np.array([0.3, 0.7]) * stats.norm.pdf(y, 0, np.hypot(0.2, [0, scale]))
    result = bo.compare({"m": model}, {"y": y, "scale": scale})
    assert_right(result.evidence["m"], np.log(spike + slab))
    at_zero = result.evidence["m"].draws["d"] == 0
    assert at_zero.mean() == pytest.approx(spike / (spike + slab), abs=0.03)
    assert (result.prior_draws("m")["d"] == 0).mean() == pytest.approx(0.3, abs=0.03)


def test_a_hurdle_and_a_second_atom():
    def prior():
        return mixture([0.25, 0.75], dist.Delta(0.5), dist.HurdleGamma(0.4, 2.0, 2.0))

    likelihood = stats.norm(0.3, 0.2).pdf
    slab = integrate.quad(lambda d: stats.gamma.pdf(d, 2, scale=0.5) * likelihood(d), 0, 9)[0]
    truth = np.log(0.25 * likelihood(0.5) + 0.75 * (0.4 * likelihood(0) + 0.6 * slab))
    assert_right(bo.evidence(mean_from(prior), {"y": 0.3}), truth)


def test_a_spike_and_a_slab_for_each_coefficient():
    x = np.random.default_rng(0).normal(size=(20, 3))
    y = x @ [0.8, 0.0, 0.3] + np.random.default_rng(1).normal(size=20)

    def model(x, y):
        with plate("predictors", 3):
            b = sample("b", mixture([0.5, 0.5], dist.Delta(0.0), dist.Normal()))
        sample("y", dist.Normal(x @ b, 1.0), obs=y)

    spreads = (np.eye(20) + (x * kept) @ x.T for kept in np.ndindex(2, 2, 2))
    truth = np.log(np.mean([stats.multivariate_normal.pdf(y, cov=c) for c in spreads]))
    assert_right(bo.evidence(model, {"x": x, "y": y}), truth)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: mixture([0.5, 0.5], dist.Delta(0.0), dist.Delta(1.0)),
        lambda: dist.LeftCensoredDistribution(dist.Normal(), True),
        lambda: dist.TransformedDistribution(
            dist.HurdleGamma(0.5, 2.0, 2.0), dist.transforms.AffineTransform(1.0, 2.0)
        ),
    ],
)
def test_other_atoms_in_a_prior_are_refused(prior):
    with pytest.raises(bo.ModelError, match="gives single values a probability"):
        bo.evidence(mean_from(prior), {"y": 0.3})


TIMES = np.array([0.0, 0.4, 1.0, 1.0])


def observing(make):
    return lambda: sample("t", make(), obs=TIMES)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dist.RightCensoredDistribution(dist.Normal(), TIMES == 1),
        lambda: dist.HurdleGamma(0.5, 2.0, 2.0),
        lambda: mixture([0.5, 0.5], dist.Delta(1.0), dist.Normal()),
    ],
)
def test_a_probability_is_not_set_against_a_density(make):
    with pytest.raises(bo.ModelError, match="A probability cannot be set against a density"):
        bo.compare({"atoms": observing(make), "plain": observing(dist.Normal)})


def test_models_with_the_same_atoms_are_compared():
    models = {
        "tobit": observing(lambda: dist.LeftCensoredDistribution(dist.Normal(), TIMES == 0)),
        "spike": observing(lambda: mixture([0.2, 0.8], dist.Delta(0.0), dist.Normal())),
    }
    factor = bo.compare(models).bayes_factor("tobit", "spike")
    assert factor.log == pytest.approx(np.log(0.5 / (0.2 * 0.8**3)), abs=1e-12)


def test_censored_counts_are_not_counts():
    def counts(over):
        return lambda: sample("y", dist.RightCensoredDistribution(dist.Poisson(2.0), over), obs=y)

    y = np.array([1, 3, 3])
    with pytest.raises(bo.ModelError, match="Censor the same rows"):
        bo.compare({"some": counts(y == 3), "none": counts(y == 9)})
