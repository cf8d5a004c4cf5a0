"""Every method on the two factories, and what all methods promise."""

import pickle
from functools import partial

import jax
import numpy as np
import pytest
from helpers import COUNTS, FLIPS, HEADS, TAILS, assert_right, coin
from scipy import special, stats

import bayesodds as bo
from bayesodds.estimators.api import METHODS
from bayesodds.families import BetaBernoulli
from bayesodds.options import METHOD_NAMES

NUMERICAL = [name for name in METHOD_NAMES if name != "exact"]


def test_configs_offer_every_method():
    assert tuple(METHODS) == METHOD_NAMES


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        *(pytest.param(m, "plain", marks=pytest.mark.quick) for m in NUMERICAL),
        *((m, "family") for m in METHOD_NAMES),
    ],
)
def test_two_factories(method, kind):
    if kind == "plain":
        models, data = {"tails": coin, "heads": partial(coin, a=8.5, b=3.5)}, FLIPS
    else:
        models, data = (
            {"tails": BetaBernoulli.from_mode(0.25, 12), "heads": BetaBernoulli(8.5, 3.5)},
            COUNTS,
        )
    result = bo.compare(models, data, method=method)
    assert_right(result.evidence["tails"], TAILS)
    assert_right(result.evidence["heads"], HEADS)
    factor = result.bayes_factor("tails", "heads")
    assert abs(factor.log - np.log(0.21352657)) <= 4 * factor.se + 3e-8
    assert (
        abs(result.probability["tails"] - 0.175955414) <= 4 * result.probability_se["tails"] + 1e-9
    )
    draws, posterior = result.evidence["tails"].draws["theta"], stats.beta(9.5, 11.5)
    assert draws.mean() == pytest.approx(posterior.mean(), abs=0.012)
    assert draws.std() == pytest.approx(posterior.std(), rel=0.08)


@pytest.mark.parametrize(
    ("method", "target_se"),
    [
        ("auto", 1e-5),
        ("importance", 2e-5),
        ("bridge", 1e-4),
        ("prior", 3e-3),
        ("gelfand-dey", 2e-3),
        ("smc", 5e-4),
    ],
)
def test_a_smaller_target_is_met(method, target_se):
    assert_right(bo.evidence(coin, FLIPS, method=method, target_se=target_se), TAILS, target_se)


@pytest.mark.parametrize("method", NUMERICAL)
def test_new_values_compile_nothing_and_a_seed_repeats(method, compiled):
    first = bo.evidence(coin, FLIPS, method=method, seed=3)
    compiled.clear()
    again = bo.evidence(coin, FLIPS, method=method, seed=3)
    other = bo.evidence(partial(coin, a=2, b=4.5), {"y": 1 - FLIPS["y"]}, method=method, seed=4)
    assert compiled == []
    assert (again.log_z, again.se) == (first.log_z, first.se)
    assert np.array_equal(again.draws["theta"], first.draws["theta"])
    assert_right(other, special.betaln(5, 10.5) - special.betaln(2, 4.5))


def test_the_compilation_counter_counts(compiled):
    jax.jit(lambda x: x + 12345)(np.zeros(3))
    assert len(compiled) == 1


@pytest.mark.parametrize("method", ["grid", "prior", "importance"])
def test_an_interval_prior_integrates_like_its_closed_form(method):
    assert_right(
        bo.evidence(BetaBernoulli(low=0.5), COUNTS, method=method), -6.2288459, truth_error=1e-7
    )


def test_the_grid_keeps_prior_likelihood_and_posterior():
    grid = bo.evidence(coin, FLIPS, method="grid").grid
    theta, bulk = grid.values["theta"], grid.mass > 1e-9
    np.testing.assert_allclose(
        grid.log_prior[bulk], stats.beta.logpdf(theta[bulk], 3.5, 8.5), atol=1e-8
    )
    np.testing.assert_allclose(np.exp(grid.log_likelihood), theta**6 * (1 - theta) ** 3, atol=1e-12)
    np.testing.assert_allclose(
        grid.log_posterior[bulk], stats.beta.logpdf(theta[bulk], 9.5, 11.5), atol=1e-6
    )
    assert grid.mass @ theta == pytest.approx(9.5 / 21)


@pytest.mark.quick
def test_results_are_plain_values_and_convert_to_arviz():
    result = pickle.loads(pickle.dumps(bo.evidence(coin, FLIPS, method="bridge")))
    assert (type(result.log_z), type(result.se), result.reliable) == (float, float, True)
    tree = result.to_datatree()
    assert tree.posterior["theta"].dims == ("chain", "draw")
    np.testing.assert_array_equal(tree.posterior["theta"], result.draws["theta"])
    assert not jax.config.jax_enable_x64


def test_a_hopeless_method_is_refused_or_flagged():
    models = {"far": BetaBernoulli(30, 3000), "near": BetaBernoulli(8.5, 3.5)}
    data = {"successes": 600, "trials": 900}
    with pytest.raises(bo.UnreliableError, match=r"(?s)'far'.*prior: .*'auto'"):
        bo.compare(models, data, method="prior")
    result = bo.compare(models, data, method="prior", on_failure="flag")
    assert result.evidence["near"].reliable
    assert not result.reliable
    assert not result.bayes_factor("near", "far").reliable
    assert "UNRELIABLE" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "brigde"}, "'bridge'"),
        ({"method": "exact"}, "families"),
        ({"target_se": 0}, "target_se"),
        ({"target_se": float("nan")}, "target_se"),
        ({"seed": -1}, "seed"),
        ({"on_failure": "warn"}, "on_failure"),
        ({"device": "tpu0"}, "device"),
        ({"method": "grid", "posterior": {}}, "posterior"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.evidence(coin, FLIPS, **options)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_an_absent_gpu_is_an_error():
    with pytest.raises(bo.InputError, match="no gpu"):
        bo.evidence(coin, FLIPS, device="gpu")
