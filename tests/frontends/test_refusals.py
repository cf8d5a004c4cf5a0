"""Models without a marginal likelihood, and invalid data, get an error that names the cause."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FLIPS, coin
from numpyro import handlers, plate, sample

import bayesodds as bo


def with_prior(prior):
    return lambda: sample("y", dist.Normal(jnp.sum(sample("mu", prior())), 1), obs=0.5)


def subsampled():
    mu = sample("mu", dist.Normal(0, 1))
    with plate("rows", 10, subsample_size=5):
        sample("y", dist.Normal(mu, 1), obs=jnp.zeros(5))


def unplated():
    sample("y", dist.Normal(sample("kind", dist.Bernoulli(0.5)), 1), obs=jnp.zeros(2))


def summed_by_hand():
    with plate("rows", 4):
        kind = sample("kind", dist.Bernoulli(0.3))
    numpyro.factor("likelihood", dist.Normal(2.0 * kind, 1).log_prob(jnp.arange(4)).sum())


def coupled():
    with plate("rows", 5):
        kind = sample("kind", dist.Bernoulli(0.3))
        sample("y", dist.Normal(kind.sum(-1, keepdims=True), 1), obs=jnp.arange(5))


def linear_probability():
    sample("y", dist.Bernoulli(sample("p", dist.Normal(0.5, 1))), obs=1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            with_prior(lambda: dist.ImproperUniform(dist.constraints.real, (), ())),
            "'mu' has an improper",
        ),
        (with_prior(lambda: dist.Normal(0, 1).mask(False)), "'mu' has an improper"),
        (
            with_prior(lambda: dist.Normal(0, 1).expand([2]).mask(np.array([True, False]))),
            "'mu' is partly masked",
        ),
        (with_prior(lambda: dist.Poisson(3.0)), "'mu' is a latent Poisson"),
        (with_prior(lambda: 1 / 0), r"test_refusals.py, line \d+. ZeroDivisionError"),
        (handlers.scale(with_prior(dist.Normal), scale=2.0), "'mu' is scaled"),
        (
            lambda: sample("y", dist.Normal(numpyro.param("mu", 0.0), 1), obs=0.5),
            "'mu' is a numpyro.param",
        ),
        (subsampled, "'rows' subsamples"),
        (unplated, "'y' has a batch axis"),
        (summed_by_hand, "'kind' cannot be summed out"),
        (coupled, "'kind' cannot be summed out"),
        (with_prior(lambda: dist.Bernoulli(0.3).expand([2]).to_event(1)), "under to_event"),
        (linear_probability, "'y' an invalid parameter: probs"),
        (lambda: None, "no numpyro.sample"),
        ("coin", "must be a NumPyro function"),
    ],
)
def test_undefined_models(model, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.evidence(model)


@pytest.mark.parametrize("validation", [True, False])
@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (coin, {"y": [1.0, np.nan, 0.0]}, "'y' contain NaN"),
        (coin, {"y": [1.0, 2.0, 0.0]}, "'y' lie outside the support"),
        (partial(coin, a=-0.5), {"y": [1.0, 1.0, 0.0]}, "'theta' has an invalid"),
        (partial(coin, alpha=2), FLIPS, "no hyperparameter 'alpha'"),
        (coin, {"yy": [1]}, "Did you mean 'y'"),
        (partial(coin, a=2), FLIPS | {"a": 3}, "'a' is both"),
        (coin, {}, "needs 'y'"),
        (coin, [1, 0], "must be a dict"),
        (coin, {"y": np.ma.array([1, 0], mask=[0, 1])}, "masked array"),
    ],
)
def test_invalid_data(model, data, message, validation):
    with numpyro.validation_enabled(validation), pytest.raises(bo.BayesOddsError, match=message):
        bo.evidence(model, data)


def test_groups_counted_from_one():
    def model(group, y):
        sample("y", dist.Normal(sample("mu", dist.Normal(0, 1).expand([2]))[group], 1), obs=y)

    with pytest.raises(bo.ModelError, match=r"index 2 in an array of 2 .*count from 0"):
        bo.evidence(model, {"group": [1, 1, 2], "y": [0.1, 0.2, 0.3]})


def test_forgotten_data():
    def model(x, y=None):
        sample("y", dist.Normal(sample("slope", dist.Normal(0, 1)) * x, 1), obs=y)

    with pytest.raises(bo.ModelError, match="observes nothing"):
        bo.evidence(model, {"x": [1.0, 2.0]})


@pytest.mark.parametrize(
    ("shape", "message"), [((3, 1), "counted several times"), ((2,), "does not match")]
)
def test_data_of_the_wrong_shape(shape, message):
    def model(x, y):
        sample("y", dist.Normal(sample("slope", dist.Normal(0, 1)) * x, 1), obs=y)

    with pytest.raises(bo.ModelError, match=message):
        bo.evidence(model, {"x": np.ones(3), "y": np.ones(shape)})


def test_the_grid_refuses_many_parameters():
    with pytest.raises(bo.NotApplicableError, match="at most 4"):
        bo.evidence(with_prior(lambda: dist.Normal(0, 1).expand([5])), method="grid")


def many_coupled_latents():
    total = sum(sample(f"k{i}", dist.Categorical(jnp.full(100, 0.01))) for i in range(6))
    sample("y", dist.Normal(total), obs=1.0)


@pytest.mark.parametrize(
    "model", [with_prior(lambda: dist.Normal().expand([10**11])), many_coupled_latents]
)
def test_sizes_that_no_memory_holds_are_refused_before_any_is_taken(model):
    with pytest.raises(bo.InputError, match="the limit is"):
        bo.evidence(model)
