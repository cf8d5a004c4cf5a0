"""Models that do not say what was meant, and ones that only look so."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from numpyro import factor, handlers, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.infer.reparam import CircularReparam
from scipy import special, stats

import bayesodds as bo

Y, GROUP = np.array([0.3, 1.2, 2.1, 0.8]), np.array([0, 1, 2, 1])
ONE_MEAN = stats.multivariate_normal.logpdf(Y, cov=1 + np.eye(4))


def in_a_while_loop(a, g):
    def fill(state):
        return state[0] + 1, state[1].at[state[0]].set(a[g[state[0]]])

    return jax.lax.while_loop(lambda state: state[0] < 4, fill, (0, jnp.zeros(4)))[1]


LOOKUPS = {
    "loop": lambda a, g: jnp.stack([a[g[i]] for i in range(4)]),
    "scan": lambda a, g: jax.lax.map(lambda i: a[i], g),
    "while": in_a_while_loop,
    "jit": jax.jit(lambda a, g: a[g]),
    "vmap": lambda a, g: jax.vmap(lambda i: a[i])(g),
    "cond": lambda a, g: jax.lax.cond(a[0] < 1e9, lambda: a[g], lambda: Y),
    "take": jnp.take,
    "numpy": lambda a, g: a[np.asarray(g)],
    "one_hot": lambda a, g: jax.nn.one_hot(g, 3) @ a,
    "segment_sum": lambda a, g: Y * (jax.ops.segment_sum(Y, g, 3) @ a),
}


def grouped(y, g, lookup):
    means = lookup(sample("a", dist.Normal().expand([3]).to_event()), g)
    sample("y", dist.Normal(means, 1.0), obs=y)


@pytest.mark.parametrize("name", LOOKUPS)
def test_groups_counted_from_one(name):
    with pytest.raises(bo.ModelError, match="index 3 in an array of 3"):
        bo.evidence(partial(grouped, lookup=LOOKUPS[name]), {"y": Y, "g": GROUP + 1})


@pytest.mark.quick
@pytest.mark.parametrize("name", ["scan", "numpy", "take"])
def test_a_missing_label_of_minus_one(name):
    with pytest.raises(bo.ModelError, match="holds -1"):
        bo.evidence(partial(grouped, lookup=LOOKUPS[name]), {"y": Y, "g": [0, -1, 2, 1]})


def test_indices_that_are_out_of_range_on_purpose():
    def model(y, g):
        a = sample("a", dist.Normal().expand([2]).to_event())
        masked = jnp.where(g > 0, a[g - 1], 0.0)
        coded = jax.nn.one_hot(g, 2) @ a + a.at[g].get(mode="fill", fill_value=0.0)
        sample("y", dist.Normal(masked + coded + a[-1], 1.0), obs=y)

    design = np.eye(3)[GROUP] @ [[2, 1], [1, 3], [0, 2]]
    truth = stats.multivariate_normal.logpdf(Y, cov=design @ design.T + np.eye(4))
    assert_right(bo.evidence(model, {"y": Y, "g": GROUP}), truth)


def one_mean(y):
    sample("y", dist.Normal(sample("m", dist.Normal()), 1.0), obs=y)


def test_data_that_count_twice():
    def column(y):
        sample("y", dist.Normal(jnp.zeros(4)).mask(jnp.ones(4, bool)), obs=y[:, None])

    def overlapping(y):
        sample("low", dist.Normal().mask(y <= 1.2), obs=y)
        sample("high", dist.Normal(1.0).mask(y >= 1.2), obs=y)

    for model in (column, overlapping):
        with pytest.raises(bo.ModelError, match="counted more than once"):
            bo.evidence(model, {"y": Y})


def test_a_mask_that_picks_one_column_for_each_row():
    def model(y):
        sample(
            "y", dist.Normal(jnp.arange(3.0)).mask(GROUP[:, None] == np.arange(3)), obs=y[:, None]
        )

    assert_right(bo.evidence(model, {"y": Y}), stats.norm.logpdf(Y, GROUP).sum())


@pytest.mark.parametrize("data", [{"y": Y}, {"y": Y, "later": None}])
def test_an_outcome_left_at_none(data):
    def model(y, later=None):
        mean = sample("m", dist.Normal())
        sample("y", dist.Normal(mean), obs=y)
        with plate("more", 3):
            sample("z", dist.Normal(mean), obs=None if later is None else jnp.log(later))

    with pytest.raises(bo.ModelError, match="'z' observes nothing, because 'later' is None"):
        bo.evidence(model, data)
    with pytest.raises(bo.ModelError, match="'later' is None"):
        bo.sweep({"m": lambda y, later=None, c=0.0: model(y + c, later)}, data, {"c": [0.0, 1.0]})


def test_none_may_ask_for_a_parameter():
    def model(y, m=None):
        m = sample("m", dist.Normal()) if m is None else m
        sample("y", dist.Normal(m, 1.0), obs=y)

    assert_right(bo.evidence(model, {"y": Y}), ONE_MEAN)


def chain(y):
    scan(lambda _, v: (0, sample("y", dist.Normal(sample("x", dist.Normal()), 1), obs=v)), 0, y)


def test_a_substituted_site_is_a_constant():
    found = bo.evidence(handlers.substitute(one_mean, {"m": 0.5}), {"y": Y})
    assert_right(found, stats.norm.logpdf(Y, 0.5).sum())
    assert (found.draws["m"] == 0.5).all()
    found = bo.evidence(handlers.substitute(chain, {"x": jnp.array(GROUP * 1.0)}), {"y": Y})
    assert_right(found, stats.norm.logpdf(Y, GROUP).sum())


def test_a_models_own_seed_does_not_freeze_its_prior_draws():
    result = bo.compare({"m": handlers.seed(one_mean, 0)}, {"y": Y}, method="prior")
    assert_right(result.evidence["m"], ONE_MEAN)
    assert result.predict().sd == pytest.approx(np.sqrt(1.2), abs=0.06)


def test_scopes_round_a_scan():
    def model(y):
        handlers.scope(handlers.scope(chain, "b"), "a")(y[:2])
        handlers.scope(chain, "c")(y[2:])

    found = bo.evidence(model, {"y": Y})
    assert_right(found, stats.norm.logpdf(Y, 0, 2**0.5).sum())
    assert set(found.draws) == {"a/b/x", "c/x"}


def test_a_scope_round_a_hidden_markov_chain():
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])

    def model(y):
        def step(state, value):
            state = sample("state", dist.Categorical(jnp.asarray(moves)[state]))
            return state, sample("y", dist.Normal(state * 1.0), obs=value)

        scan(step, 0, y)

    forward = np.array([1.0, 0.0])
    for value in Y:
        forward = forward @ moves * stats.norm.pdf(value, [0, 1])
    assert_right(bo.evidence(handlers.scope(model, "a"), {"y": Y}), np.log(forward.sum()))


def test_a_circular_reparameterisation():
    def model(y):
        sample("y", dist.VonMises(sample("angle", dist.VonMises(3.0, 2.0)), 1.0), obs=y)

    length = abs(2 * np.exp(3j) + np.exp(1j * Y).sum())
    truth = np.log(special.i0(length) / special.i0(2.0) / (2 * np.pi * special.i0(1.0)) ** 4)
    reparameterised = handlers.reparam(model, {"angle": CircularReparam()})
    assert_right(bo.evidence(reparameterised, {"y": Y}), truth)


def as_in_stan(y, power=1.0):
    mean = sample("m", dist.ImproperUniform(dist.constraints.real, (), ()))
    factor("prior", power * dist.Normal().log_prob(mean))
    sample("y", dist.Normal(mean, 1.0), obs=y)


def test_a_flat_site_with_a_factor_for_its_prior():
    assert_right(bo.evidence(as_in_stan, {"y": Y}), ONE_MEAN)
    with pytest.raises(bo.ModelError, match=r"mass is not 1 but 2\.24"):
        bo.evidence(partial(as_in_stan, power=0.5), {"y": Y})
    with pytest.raises(bo.ModelError, match="'m' has an improper"):
        bo.evidence(partial(as_in_stan, power=0.0), {"y": Y})


def test_training_leaves_the_priors_factors_alone():
    models = {"stan": as_in_stan, "plain": one_mean}
    for training in (0.25, [0]):
        found = bo.compare(models, {"y": Y}, training=training).bayes_factor("stan", "plain")
        assert abs(found.log) <= 4 * found.se < 1e-4


def scale_model(y, effect=0.0):
    flat = dist.ImproperUniform(dist.constraints.positive, (), ())
    sigma = sample("sigma", flat, infer={"shared_improper": True})
    factor("jeffreys", -jnp.log(sigma))
    delta = sample("delta", dist.Cauchy(0, effect)) if effect else 0.0
    sample("y", dist.Normal(delta * sigma, sigma), obs=y)


def test_a_fraction_of_the_likelihood_under_an_improper_prior():
    def log_z(rows):
        return special.gammaln(rows / 2) - rows / 2 * np.log(np.pi * rows / 4 * (Y @ Y))

    found = bo.compare({"m": scale_model}, {"y": Y}, training=0.5).evidence["m"]
    assert_right(found, log_z(4) - log_z(2))


def test_a_posterior_that_is_improper_along_a_curve():
    with pytest.raises(bo.ModelError, match="'sigma' is improper too"):
        bo.evidence(partial(scale_model, effect=0.7), {"y": [2.0, 2.0]})


def test_a_posterior_that_is_improper_far_below_its_peak():
    def hierarchy(y):
        scale = jnp.exp(sample("t", dist.Normal().mask(False), infer={"shared_improper": True}))
        sample("y", dist.Normal(0.0, jnp.hypot(scale, 1.0)), obs=y)

    with pytest.raises(bo.ModelError, match="'t' is improper too"):
        bo.evidence(hierarchy, {"y": 10 * Y})


def test_prior_draws_respect_a_cut():
    def model(y):
        mean = sample("m", dist.Normal())
        factor("cut", jnp.where(mean > 0, np.log(2), -jnp.inf))
        sample("y", dist.Normal(mean, 1.0), obs=y)

    draws = bo.compare({"m": model}, {"y": Y}).prior_draws("m")["m"]
    assert stats.kstest(draws, stats.halfnorm.cdf).pvalue > 0.001
