"""Models that come as a plain function: a likelihood with priors, or a density with draws."""

import math
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import assert_right
from scipy import special, stats

import bayesodds as bo
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.numerics.scope import computing

Y = np.array([0.3, 1.9, 1.1, 0.8, 1.6, -0.2])


def log_z(scale=1.0, y=Y):
    return stats.multivariate_normal(cov=np.eye(len(y)) + scale**2).logpdf(y)


def plain(mean, y):
    try:  # tracing would end up in the handler, and give another model
        spread = math.exp(0 * mean)
    except TypeError:
        spread = 2.0
    return -(((y - mean) / spread) ** 2 + np.log(2 * np.pi)).sum() / 2


def in_jax(mean, y):
    return -jnp.sum((y - mean) ** 2 + jnp.log(2 * jnp.pi)) / 2


def priors(scale=1.0):
    return {"mean": dist.Normal(0, scale)}


def in_numpyro(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, 3))), obs=y)


def test_functions_are_compared_beside_a_numpyro_model(tmp_path):
    models = {
        "plain": bo.from_likelihood(plain, priors()),
        "jax": partial(bo.from_likelihood(in_jax, priors), scale=2.0),
        "numpyro": in_numpyro,
    }
    result = bo.compare(models, {"y": Y})
    for found, scale in zip(result.evidence.values(), (1, 2, 3), strict=True):
        assert_right(found, log_z(scale))
    assert [result.models[name].function.is_jax for name in ("plain", "jax")] == [False, True]
    bo.save_run(tmp_path / "run", result, figures=False)
    assert bo.load_run(tmp_path / "run").comparison.evidence["plain"].modes[0].share == 1


def test_batches_with_a_simplex_and_a_region_that_is_ruled_out():
    counts = np.array([7.0, 2.0, 4.0])

    def log_likelihood(p, top):
        assert np.allclose(p.sum(axis=1), 1)
        return np.log(p) @ counts + np.where(top > 3, -4 * np.log(top), -1e300)

    given = {"p": dist.Dirichlet(np.ones(3)), "top": dist.Uniform(0, 10)}
    found = bo.evidence(bo.from_likelihood(log_likelihood, given, vectorised=True))
    of_p = special.gammaln(counts + 1).sum() - special.gammaln(16) + np.log(2)
    assert_right(found, of_p + np.log((3.0**-3 - 10.0**-3) / 30))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda mean: math.log(mean - 5), "raised ValueError.* at mean = "),
        (lambda mean: np.nan if 1 < mean < 1.2 else -(mean**2), "returns nan at mean = 1"),
        (lambda mean: (Y - mean) ** 2, r"one number, but gave shape \(6,\)"),
        (lambda mean: None, "one number, but gave None"),
        (lambda mean: np.float32(mean), "float32"),
        (lambda mean: np.random.default_rng().normal(mean), "must not be random"),
        (lambda meen: 0.0, "no parameter 'mean'. Did you mean 'meen'"),
    ],
)
def test_a_faulty_function_is_refused_with_the_cause(function, words):
    with pytest.raises(bo.BayesOddsError, match=words):
        bo.evidence(bo.from_likelihood(function, priors()))


def gamma_density(rate, shift):
    """It has mass 1 times exp(-3.5)."""
    of_rate = 2 * np.log(rate) - rate - np.log(2)
    return of_rate - ((shift - [1e4, -2]) ** 2 + np.log(2 * np.pi)).sum(axis=-1) / 2 - 3.5


def gamma_draws():
    rng = np.random.default_rng(0)
    columns = {"rate": rng.gamma(3, size=4000), "lp__": np.zeros(4000)}
    columns |= {"shift[2]": rng.normal(-2, 1, 4000), "shift[1]": rng.normal(1e4, 1, 4000)}
    return pd.DataFrame(columns | {"chain": np.arange(4000) % 4})


def test_draws_with_their_density_and_bounds():
    model = bo.from_draws(gamma_draws(), gamma_density, {"rate": (0, None)}, vectorised=True)
    assert model.draws["shift"].shape == (4, 1000, 2)
    assert_right(bo.evidence(model), -3.5)
    for option in ({"training": 0.5}, {"prior_only": True}):
        with pytest.raises(bo.NotApplicableError, match="no prior apart"):
            bo.compare({"only": model}, **option)


@pytest.mark.parametrize(
    ("draws", "bounds", "words"),
    [
        (gamma_draws(), {"rate": (1, None)}, "outside its bounds"),
        (gamma_draws(), {"rat": (0, None)}, "Did you mean 'rate'"),
        (gamma_draws().iloc[1:], {}, "different lengths"),
        ({"rate": np.ones((4, 1000))}, {}, "one row a draw"),
        ({"rate": np.arange(1000)}, {}, "discrete"),
        ({"other": np.arange(1000)}, {}, "none of the function's parameters"),
    ],
)
def test_faulty_draws_are_refused(draws, bounds, words):
    with pytest.raises(bo.InputError, match=words):
        bo.from_draws(draws, gamma_density, bounds)


def test_data_reach_a_function_as_they_were_given():
    def null(before, after, weights, **lists):
        change = (after - before)["b"] + after.std()
        return -(change**2) - next(iter(weights.values())) - len(lists["u"] + lists["v"])

    data = {
        "before": pd.Series([1.0, 5.0], ["a", "b"]),
        "after": pd.Series([7.0, 2.0], ["b", "a"]),
        "weights": {"z": 1.0, "a": 9.0},
        "u": [1, 2],
        "v": [3, 4],
    }
    assert bo.evidence(bo.from_likelihood(null, {}), data).log_z == null(**data)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_lists_as_bounds_and_a_function_that_is_not_vectorised():
    given = {"mean": dist.Uniform([0, 1], [2, 3])}
    with pytest.raises(bo.ModelError, match="rows at once"):
        bo.evidence(bo.from_likelihood(lambda mean: float(*mean[:, 0]), given, vectorised=True))


def test_rounded_draws_and_the_columns_that_r_writes():
    p = np.random.default_rng(0).dirichlet([2, 3, 4], 400).round(5)
    table = pd.DataFrame(p, columns=["p.1.", "p.2.", "p.3."]).assign(CHAIN=np.arange(400) // 200)
    model = bo.from_draws(table, lambda p: 0.0, {"p": dist.constraints.simplex})
    assert model.draws["p"] == pytest.approx(p.reshape(2, 200, 3), abs=1e-4)
    with pytest.raises(bo.InputError, match="as if they were rounded"):
        bo.from_draws({"p": p[:, 0].round(1)}, lambda p: 0.0, {"p": (0, 1)})


def test_a_prior_draw_costs_no_call_unless_it_is_checked():
    calls = []
    model = bo.from_likelihood(lambda mean: calls.append(mean) or 0.0, {"mean": dist.Normal()})
    with computing():
        target = build_target(bind(model, {}))
        calls.clear()
        plain = target.prior_draws(256, np.random.default_rng(0))
        assert not calls
        checked, _ = target.checked_prior_draws(256, np.random.default_rng(0))
    np.testing.assert_array_equal(checked, plain)
    np.testing.assert_array_equal(calls, plain[:, 0])
