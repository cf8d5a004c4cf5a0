"""Priors whose mass is not 1 are refused. Factors that are the likelihood are not."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import FLIPS, assert_right, coin
from numpyro import factor, sample
from numpyro.distributions import constraints
from scipy import integrate, special, stats

import bayesodds as bo
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.prior_terms import prior_factors
from bayesodds.numerics.scope import computing

Y = np.array([0.3, 1.2, 2.1, 0.8])


def cut_coin(y, low=0.5, inside=0.0, outside=-np.inf):
    theta = sample("theta", dist.Uniform(0, 1))
    factor("cut", jnp.where(theta > low, inside, outside))
    sample("y", dist.Bernoulli(theta), obs=y)


@pytest.mark.parametrize("outside", [-np.inf, -1e10])
def test_a_cut_is_refused_with_its_mass(outside):
    with pytest.raises(bo.ModelError, match=r"not 1 but 0\.(5|49).*'cut'.*truncated"):
        bo.evidence(partial(cut_coin, outside=outside), FLIPS)


def test_a_renormalised_cut_is_a_prior_like_any_other():
    assert_right(bo.evidence(partial(cut_coin, inside=np.log(2)), FLIPS), -6.2288459, 1e-3, 1e-7)
    with pytest.raises(bo.ModelError, match=r"not 1 but 1\.0[45]"):
        bo.evidence(partial(cut_coin, inside=np.log(2.1)), FLIPS)


def test_every_door_refuses_a_cut():
    models = {"cut": partial(cut_coin, low=0.0), "plain": coin}
    with pytest.raises(bo.ModelError, match=r"'cut'.*low = 0.6.*not 1 but 0\.(4|39)"):
        bo.sweep(models, FLIPS, {"low": [0.0, 0.3, 0.6][::-1]})
    for options in ({}, {"method": "gibbs"}, {"prior_only": True}, {"training": 0.2}):
        with pytest.raises(bo.ModelError, match="Model 'cut': The prior's mass"):
            bo.compare(models | {"cut": cut_coin}, FLIPS, **options)


def with_term(term):
    def model(y, limit=3.0):
        x = sample("x", dist.Normal(jnp.zeros(2)))
        term(x, y, limit)
        sample("y", dist.Normal(x[0]), obs=y)

    return model


@pytest.mark.parametrize(
    ("term", "is_prior"),
    [
        (lambda x, y, limit: factor("f", jnp.where(x[0] < x[1], 0.0, -jnp.inf)), True),
        (lambda x, y, limit: factor("f", -limit * jnp.abs(x).sum()), True),
        (lambda x, y, limit: sample("f", dist.Normal(0, 0.01), obs=x.sum()), True),
        (lambda x, y, limit: factor("f", dist.Normal(x[1]).log_prob(y).sum()), False),
        (lambda x, y, limit: factor("f", dist.Normal(x[1]).log_prob(Y).sum()), False),
        (lambda x, y, limit: factor("f", jnp.where(x[1] < y.min(), 0.0, -jnp.inf)), False),
        (lambda x, y, limit: factor("f", -len(y) * jnp.log(dist.Normal().cdf(x[0]))), False),
        (lambda x, y, limit: sample("f", dist.Normal(x.sum()), obs=0.5), False),
        (lambda x, y, limit: factor("f", -limit), False),
        (lambda x, y, limit: factor("f", jnp.where(Y[:2] @ x > 0, 0.0, -jnp.inf)), True),
        (lambda x, y, limit: factor("f", dist.Normal(x[:1], 1.0).log_prob(x[1:]).sum()), True),
        (lambda x, y, limit: sample("f", dist.Bernoulli(1.0 * (x[0] < x[1])), obs=1), True),
        (lambda x, y, limit: sample("f", dist.Bernoulli(dist.Normal().cdf(x[1])), obs=1), False),
    ],
)
def test_which_terms_belong_to_the_prior(term, is_prior):
    with computing():
        bound = bind(with_term(term), {"y": Y})
        assert prior_factors(bound, build_target(bound)) == ["f"] * is_prior


def sharp(y):
    factor("f", -50 * ((sample("x", dist.Normal(jnp.zeros(5), 10)) - 1) ** 2).sum())


def events(y, span=10.0):
    rate = sample("rate", dist.Exponential())
    factor("events", (jnp.log(rate) - 0.1 * y).sum())
    factor("f", -rate * span)


def by_row(y):
    scale = sample("scale", dist.HalfNormal())
    factor("f", -scale)
    sample("y", dist.Normal(sample("means", dist.Normal(jnp.zeros(len(y)), scale))), obs=y)


@pytest.mark.parametrize(("model", "found"), [(sharp, []), (events, []), (by_row, ["f"])])
def test_smooth_factors(model, found):
    with computing():
        bound = bind(model, {"y": Y})
        assert prior_factors(bound, build_target(bound)) == found


def positive_half():
    prior = dist.Normal()
    prior.support = constraints.positive
    return prior


class Ordered(dist.Distribution):
    support = constraints.ordered_vector

    def __init__(self, constant):
        self.constant = constant
        super().__init__(event_shape=(2,))

    def log_prob(self, value):
        return dist.Normal().log_prob(value).sum(-1) + self.constant


def test_ordered_independent_draws():
    def model(y, constant):
        sample("y", dist.Normal(sample("x", Ordered(constant)).sum()), obs=y)

    with pytest.raises(bo.ModelError, match=r"not 1 but 0\.5,.*'x'.*log K!"):
        bo.evidence(partial(model, constant=0.0), {"y": 1.0})
    result = bo.evidence(partial(model, constant=np.log(2)), {"y": 1.0})
    assert_right(result, stats.norm.logpdf(1, 0, 3**0.5))


@pytest.mark.parametrize(
    "prior",
    [
        positive_half,
        lambda: dist.TransformedDistribution(
            dist.Normal(), dist.transforms.PowerTransform(2.0), validate_args=False
        ),
        lambda: dist.MixtureGeneral(
            dist.Categorical(jnp.full(2, 0.5)), [dist.Uniform(0, 1), dist.Uniform(1, 2)]
        ),
    ],
)
def test_library_parts_that_lose_half_their_mass(prior):
    with pytest.raises(bo.ModelError, match=r"not 1 but 0\.5,"):
        bo.evidence(lambda: sample("x", prior()))


def t_test(y, effect, power=1.0, support=constraints.positive):
    sigma = sample("sigma", dist.ImproperUniform(support, (), ()), infer={"shared_improper": True})
    factor("jeffreys", -power * jnp.log(sigma))
    delta = sample("delta", dist.Cauchy(0, 0.5**0.5)) if effect else 0.0
    sample("y", dist.Normal(delta * sigma, sigma), obs=y)


NULL, EFFECT = (partial(t_test, effect=effect) for effect in (False, True))


def test_a_shared_improper_prior_gives_the_jzs_factor():
    t, n = stats.ttest_1samp(Y, 0).statistic, len(Y)

    def given(g):  # Rouder et al. (2009), equation 1
        widening = 1 + n * g
        density = stats.invgamma.pdf(g, 0.5, scale=0.25)
        return density * widening**-0.5 * (1 + t**2 / (widening * (n - 1))) ** (-n / 2)

    truth = np.log(integrate.quad(given, 0, np.inf)[0] * (1 + t**2 / (n - 1)) ** (n / 2))
    found = bo.compare({"null": NULL, "effect": EFFECT}, {"y": Y}).bayes_factor("effect", "null")
    assert abs(found.log - truth) < 4 * found.se < 0.004


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda y: sample("y", dist.Normal(), obs=y), "does not declare 'sigma'"),
        (partial(NULL, power=2.0), "another density"),
        (partial(NULL, support=constraints.greater_than(0.1)), "another shape or support"),
    ],
)
def test_an_improper_prior_must_be_the_same_in_every_model(other, message):
    models = {"other": other, "null": NULL}
    with pytest.raises(bo.ModelError, match=message):
        bo.compare(models, {"y": Y})
    with pytest.raises(bo.ModelError, match=message):
        bo.sweep(models, {"y": Y}, {"prior_probability": [0.2, 0.5]})


def test_a_factor_without_data_does_not_hide_other_data():
    with pytest.raises(bo.ModelError, match="do not observe the same data"):
        bo.compare({"y": NULL, "log y": lambda y: NULL(jnp.log(y))}, {"y": Y})


def test_an_improper_prior_has_no_draws():
    for method in ("prior", "smc"):
        with pytest.raises(bo.NotApplicableError, match="priors that can be sampled"):
            bo.evidence(NULL, {"y": Y}, method=method)


def test_numpyros_clamp_is_not_taken_for_an_improper_posterior():
    def model(y):
        odds = sample("odds", dist.Normal().mask(False), infer={"shared_improper": True})
        sample("y", dist.Bernoulli(1 / (1 + jnp.exp(-odds))), obs=y)

    assert_right(bo.evidence(model, FLIPS), special.betaln(6, 3))


def test_an_improper_posterior_is_refused():
    def hierarchy(y):
        flat = dist.Normal().mask(False)
        scale = jnp.exp(sample("log_scale", flat, infer={"shared_improper": True}))
        sample("y", dist.Normal(sample("means", dist.Normal(jnp.zeros(4), scale))), obs=y)

    with pytest.raises(bo.ModelError, match="'log_scale' is improper too"):
        bo.evidence(hierarchy, {"y": 2 * Y})
    with pytest.raises(bo.ModelError, match="'sigma' is improper too"):
        bo.evidence(partial(NULL, power=-3.0), {"y": Y})

    def flat_for_ever(y):
        log_sd = sample("log_sd", dist.Normal().mask(False), infer={"shared_improper": True})
        factor("prior", len(y) * log_sd)
        sample("y", dist.Normal(0, jnp.exp(log_sd)), obs=y)

    with pytest.raises(bo.ModelError, match="'log_sd' is improper too"):
        bo.evidence(flat_for_ever, {"y": Y})
