"""A user's model with its own index site."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FLIPS, HEADS, TAILS, assert_right, coin
from numpyro import handlers
from scipy import stats
from scipy.special import betaln

import bayesodds as bo


def flips(theta, y):
    with numpyro.plate("flips", len(y)):
        numpyro.sample("y", dist.Bernoulli(theta), obs=y)


def factories(y, chances=(0.5, 0.5)):
    m = numpyro.sample("m", dist.Categorical(jnp.array(chances)), infer={"enumerate": "parallel"})
    coin(y, 3.5 + 5 * m, 8.5 - 5 * m)


@pytest.mark.parametrize("method", ["auto", "enumerate", "gibbs"])
def test_two_factories_with_one_theta(method):
    result = bo.compare(factories, FLIPS, index="m", method=method)
    assert abs(result.probability[0] - 0.175955) <= 4 * result.probability_se[0] + 1e-6
    assert_right(result.evidence[0], TAILS)
    assert_right(result.evidence[1], HEADS)
    theta = result.average("theta")
    for summary, truth in zip(
        (*theta.by_model.values(), theta), (0.452381, 0.690476, 0.648582), strict=True
    ):
        assert abs(summary.mean - truth) <= 4 * summary.mean_se < 0.01
    head = result.predictive_density({"y": [1]})
    assert abs(head.joint - math.log(0.648582)) <= 4 * head.joint_se < 0.02


@pytest.mark.parametrize("chances", [(0.9, 0.1), (0.0, 1.0)])
def test_the_prior_comes_from_the_model(chances):
    result = bo.compare(partial(factories, chances=chances), FLIPS, index="m")
    assert result.prior == pytest.approx(dict(enumerate(chances)))
    assert result.bayes_factor(0, 1).log == pytest.approx(TAILS - HEADS, abs=1e-5)


def test_python_branches_and_values_that_do_not_start_at_zero():
    def model(y):
        if numpyro.sample("m", dist.DiscreteUniform(1, 2)) == 1:
            coin(y)
        else:
            flips(0.5, y)

    result = bo.compare(model, FLIPS, index="m")
    assert_right(result.evidence[1], TAILS)
    assert_right(result.evidence[2], 9 * math.log(0.5))


def test_hand_written_pseudo_priors_change_nothing():
    def model(y):
        m = numpyro.sample("m", dist.Bernoulli(0.5))
        for k, (a, b) in enumerate([(3.5, 8.5), (8.5, 3.5)]):
            prior = dist.Beta(jnp.where(m == k, a, 20.0), jnp.where(m == k, b, 10.0))
            theta = numpyro.sample(f"theta{k}", prior)
            with handlers.mask(mask=m == k), handlers.scope(prefix=str(k)):
                flips(theta, y)

    result = bo.compare(model, FLIPS, index="m")
    assert_right(result.evidence[0], TAILS)
    assert_right(result.evidence[1], HEADS)
    head = result.predictive_density({"y": [1]})
    assert abs(head.joint - math.log(0.648582)) <= 4 * head.joint_se
    with pytest.raises(bo.InputError, match="'0/y' is masked"):
        result.predict(site="0/y")
    assert result.average("m").mean == pytest.approx(1 - 0.175955, abs=1e-5)


def test_a_prior_over_the_index_that_is_itself_uncertain():
    def model(y):
        theta = numpyro.sample("theta", dist.Beta(1.0, 3.0))
        m = numpyro.sample("m", dist.Bernoulli(theta))
        flips(jnp.where(m, theta, 0.5), y)

    result = bo.compare(handlers.scope(model, "a"), FLIPS, index="a/m")
    factor = result.bayes_factor(1, 0)
    # The two prior probabilities err in opposite directions.
    assert factor.se == pytest.approx(result.evidence[0].se + result.evidence[1].se, rel=0.01)
    assert result.probability_se[1] < 1e-5
    assert result.prior[1] == pytest.approx(0.25, rel=0.01)
    # Given m = 1, theta is Beta(2, 3).
    assert_right(result.evidence[1], betaln(8, 6) - betaln(2, 3))
    assert_right(result.evidence[0], 9 * math.log(0.5))
    joint = [0.75 * 0.5**9, math.exp(betaln(8, 6) - betaln(1, 3))]
    assert result.probability[1] == pytest.approx(joint[1] / sum(joint), abs=1e-5)
    assert stats.kstest(result.prior_draws(1)["a/theta"], stats.beta(2, 3).cdf).pvalue > 1e-3


def indicators(y):
    with numpyro.plate("predictors", 2):
        numpyro.sample("m", dist.Bernoulli(0.5))
    coin(y)


def masked_prior(y):
    m = numpyro.sample("m", dist.Bernoulli(0.5))
    flips(numpyro.sample("theta", dist.Beta(2.0, 2.0).mask(m == 1)), y)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (factories, {"index": "mm"}, "no sample site 'mm'. Did you mean 'm'"),
        (factories, {"index": "theta"}, "must be a discrete latent"),
        (factories, {"index": "y"}, "must be a discrete latent"),
        (factories, {"index": None}, "or one model with index="),
        (factories, {"prior": {0: 1, 1: 1}}, "Omit prior"),
        ({"a": factories}, {}, "not a dict"),
        (indicators, {}, "must be one number"),
        (masked_prior, {}, "masked"),
        (partial(factories, chances=np.array([0.9, 0.9])), {}, "invalid"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.compare(model, FLIPS, **{"index": "m"} | options)
