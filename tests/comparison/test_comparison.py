"""Bayes factors, probabilities and how they print."""

import math
from decimal import Decimal

import numpy as np
import pytest
from helpers import COUNTS, FLIPS, HEADS, TAILS, coin
from hypothesis import given
from hypothesis import strategies as st

import bayesodds as bo
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.numerics.printing import from_log

pytestmark = pytest.mark.quick
FACTORIES = {"tails": BetaBernoulli(3.5, 8.5), "heads": BetaBernoulli(8.5, 3.5)}


def comparison(log_zs, errors):
    results = {
        k: bo.Evidence(*pair, "bridge") for k, pair in enumerate(zip(log_zs, errors, strict=True))
    }
    return bo.Comparison(results, dict.fromkeys(results, 1 / len(results)))


def test_prior_odds_weigh_the_probabilities_and_not_the_factor():
    result = bo.compare(
        FACTORIES | {"fair": PointBernoulli(0.5)}, COUNTS, prior={"tails": 6, "heads": 1, "fair": 3}
    )
    joint = np.array([6 * math.exp(TAILS), math.exp(HEADS), 3 / 512])
    np.testing.assert_allclose(list(result.probability.values()), joint / joint.sum(), rtol=1e-8)
    assert result.bayes_factor("tails", "heads").value == pytest.approx(0.21352657)
    assert result.best == "fair"


def test_a_huge_factor_stays_on_the_log_scale():
    result = bo.compare(
        {"free": BetaBernoulli(), "fair": PointBernoulli(0.5)},
        {"successes": 60_000, "trials": 100_000},
    )
    assert result.bayes_factor("free", "fair").log == pytest.approx(2008.000265, abs=1e-6)
    assert result.log_probability["fair"] == pytest.approx(-2008.000265, abs=1e-6)
    assert "1.157e872" in str(result)
    assert "8.6" in str(result).splitlines()[3]
    assert "decisive evidence for free" in result._repr_html_()


def test_impossible_data():
    models = {"never": PointBernoulli(0), "always": PointBernoulli(1)}
    result = bo.compare(models | {"free": BetaBernoulli()}, COUNTS)
    assert result.probability == {"never": 0, "always": 0, "free": 1}
    assert result.bayes_factor("free", "never").log == math.inf
    with pytest.raises(bo.InputError, match="0/0"):
        result.bayes_factor("never", "always")
    with pytest.raises(bo.ModelError, match="impossible under every"):
        bo.compare(models, COUNTS)


def test_probability_errors_match_a_simulation():
    log_zs, errors = np.array([-10.0, -10.5, -12.0]), np.array([0.01, 0.03, 0.02])
    weights = np.exp(np.random.default_rng(0).normal(log_zs, errors, (200_000, 3)))
    spread = (weights / weights.sum(axis=1, keepdims=True)).std(axis=0)
    result = comparison(log_zs, errors)
    np.testing.assert_allclose(list(result.probability_se.values()), spread, rtol=0.01)
    assert result.bayes_factor(0, 1).se == pytest.approx(math.sqrt(0.001))


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=6))
def test_probabilities_sum_to_one_and_factors_invert(log_zs):
    result = comparison(log_zs, [0.01] * len(log_zs))
    assert sum(result.probability.values()) == pytest.approx(1)
    forwards, backwards = result.bayes_factor(0, 1), result.bayes_factor(1, 0)
    assert (forwards.log, forwards.verdict) == (-backwards.log, backwards.verdict)


@given(st.floats(-1e5, 1e5))
def test_printing_keeps_four_digits(log_value):
    assert abs(Decimal(from_log(log_value)).ln() - Decimal(log_value)) < 5.1e-4


@pytest.mark.parametrize(
    ("factor", "error", "verdict"),
    [
        (1, 0, "no evidence either way"),
        (1.01, 0.01, "no evidence either way"),
        (2.99, 0, "anecdotal evidence for 0"),
        (3, 0, "substantial evidence for 0"),
        (1 / 3, 0, "substantial evidence for 1"),
        (3.01, 0.01, "anecdotal to substantial evidence for 0"),
        (1 / 50, 0, "very strong evidence for 1"),
    ],
)
def test_verdicts(factor, error, verdict):
    assert comparison([math.log(factor), 0], [error, 0]).bayes_factor(0, 1).verdict == verdict


def test_names_stay_text():
    result = bo.compare({"<script>": BetaBernoulli(), "\x1b[2J": PointBernoulli(0.5)}, COUNTS)
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert "\x1b" not in str(result)


def test_each_model_gets_its_own_data_and_random_numbers():
    result = bo.compare(
        {"a": coin, "b": coin, "family": FACTORIES["tails"]}, FLIPS | COUNTS, method="prior"
    )
    for other in ("b", "family"):
        factor = result.bayes_factor("a", other)
        assert 0 < abs(factor.log) < 4 * factor.se


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"tails": -0.5, "heads": 1.5}}, "from 0 up"),
        ({"prior": {"tails": 1}}, "'heads' has no prior"),
        ({"prior": {"tails": 1, "head": 1}}, "Did you mean 'heads'"),
        ({"prior": {"tails": 0, "heads": 0}}, "all 0"),
        ({"data": COUNTS | {"trails": 9}}, "Did you mean 'trials'"),
        ({"models": list(FACTORIES.values())}, "dict of models"),
    ],
)
def test_invalid_requests(options, message):
    with pytest.raises(bo.InputError, match=message):
        bo.compare(**({"models": FACTORIES, "data": COUNTS} | options))


@pytest.mark.parametrize(
    ("value", "text"), [(2.9999, "2.9999"), (3.0001, "3.000"), (1 / 9.9999, "0.100001")]
)
def test_a_printed_factor_stays_in_its_grade(value, text):
    assert f"= {text}," in repr(bo.BayesFactor("a", "b", np.log(value), 0.0, True))
