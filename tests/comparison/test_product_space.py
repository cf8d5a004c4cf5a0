"""`enumerate` and `gibbs`, on models with a closed form."""

import math
from itertools import pairwise

import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import COUNTS, assert_right
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import betaln

import bayesodds as bo
from bayesodds.comparison.product_space import estimate
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.inference.mcmc.draws import Thinned

factory = BetaBernoulli.from_mode
both_methods = pytest.mark.parametrize("method", ["enumerate", "gibbs"])
APART = {"low": factory(0.1, 20), "high": factory(0.9, 20)}
SEVENTEEN = {"successes": 17, "trials": 30}
FAR_APART = {"low": factory(0.1, 200), "high": factory(0.9, 200)}
MANY = {"successes": 170, "trials": 300}


def assert_low_is_right(result):
    assert result.reliable
    assert abs(result.probability["low"] - 0.0810376) <= 4 * result.probability_se["low"]


@pytest.mark.quick
@both_methods
def test_automatic_pseudo_priors_mix_freely(method):
    result = bo.compare(APART, SEVENTEEN, method=method)
    assert_low_is_right(result)
    assert result.probability_se["low"] < 1e-4
    assert result.index.ess > 0.9 * result.index.draws.size
    assert result.index.visits["low"] == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(result.index.transitions, 0.5, atol=0.03)
    for name, model in APART.items():
        a, b = model.a + 17, model.b + 13
        assert_right(result.evidence[name], betaln(a, b) - betaln(model.a, model.b))
        draws = result.evidence[name].draws["theta"].ravel()[::3]
        assert stats.kstest(draws, stats.beta(a, b).cdf).pvalue > 1e-3


@both_methods
def test_a_seed_repeats_and_new_data_compile_nothing(method, compiled):
    first = bo.compare(APART, SEVENTEEN, method=method, seed=3)
    compiled.clear()
    assert bo.compare(APART, SEVENTEEN, method=method, seed=3).probability == first.probability
    assert bo.compare(APART, COUNTS, method=method).probability != first.probability
    assert not compiled


def test_true_priors_mix_slowly_but_give_the_same_answer():
    result = bo.compare(APART, SEVENTEEN, method="enumerate", pseudo_prior="prior", target_se=0.03)
    assert_low_is_right(result)
    assert 0.03 < result.index.ess / result.index.draws.size < 0.08
    inactive = result.evidence["low"].inactive_draws["theta"].ravel()[::4]
    assert stats.kstest(inactive, stats.beta(2.8, 17.2).cdf).pvalue > 1e-3


@both_methods
def test_an_extreme_factor(method):
    result = bo.compare(FAR_APART, MANY, method=method, prior={"low": 1e-6, "high": 1})
    factor = result.bayes_factor("low", "high")
    assert abs(factor.log + 26.370934) <= 4 * factor.se < 0.01
    assert result.log_probability["low"] == pytest.approx(factor.log + math.log(1e-6))
    assert result.evidence["low"].draws["theta"].size > 4000


@both_methods
def test_identical_models(method):
    twins = {"a": APART["low"], "b": APART["low"]}
    factor = bo.compare(twins, SEVENTEEN, method=method).bayes_factor("a", "b")
    assert abs(factor.log) <= 4 * factor.se < 0.01


def test_a_smaller_target_is_met():
    result = bo.compare(APART, SEVENTEEN, method="enumerate", target_se=2e-4)
    assert_low_is_right(result)
    assert result.bayes_factor("low", "high").se <= 2e-4


def test_a_stuck_index_is_a_failure():
    options = {"method": "enumerate", "pseudo_prior": "prior"}
    with pytest.raises(bo.UnreliableError, match="hardly switches"):
        bo.compare(FAR_APART, MANY, **options)
    result = bo.compare(FAR_APART, MANY, on_failure="flag", **options)
    assert (result.index.switches, result.index.ess) == (0, 0)
    assert 0 < result.probability["low"] < 1
    assert not result.bayes_factor("low", "high").reliable
    assert not result.average("theta").reliable


def test_chains_that_contradict_a_pilot_are_refused(monkeypatch):
    honest = estimate.pilot

    def biased(problem):
        found = honest(problem)
        return bo.Evidence(found.log_z + 0.5 * (problem.model.family.a > 5), found.se, "biased")

    monkeypatch.setattr(estimate, "pilot", biased)
    with pytest.raises(bo.UnreliableError, match="contradict the pilot"):
        bo.compare(APART, SEVENTEEN, method="enumerate")


def test_a_prior_only_run():
    prior = {"low": 0.2, "high": 0.8}
    result = bo.compare(APART, SEVENTEEN, method="gibbs", prior=prior, prior_only=True)
    assert result.probability == pytest.approx(prior)
    assert result.index.visits == pytest.approx(prior, abs=0.015)
    draws = result.to_datatree()["models/low/prior"]["theta"].values.ravel()
    assert stats.kstest(draws, stats.beta(2.8, 17.2).cdf).pvalue > 1e-3
    assert "likelihood was left out" in str(result)


@pytest.mark.quick
def test_the_tree_keeps_the_rebalanced_index_apart():
    models = {"a/b": APART["low"], "a.b": APART["high"]}
    tree = bo.compare(models, SEVENTEEN, method="enumerate").to_datatree()
    assert float((tree["posterior"]["model_index"] == 0).mean()) == pytest.approx(0.081, abs=1e-3)
    assert float((tree["sampler"]["model_index"] == 0).mean()) == pytest.approx(0.5, abs=0.02)
    assert {node: set(child.children) for node, child in tree["models"].children.items()} == {
        node: {"posterior", "pseudo_prior"} for node in ("a.b", "a.b_")
    }


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({"low": APART["low"]}, {}, "takes 2 to"),
        (dict.fromkeys(range(65), APART["low"]), {"method": "gibbs"}, "2 to 64 models"),
        (APART, {"pseudo_prior": "priors"}, "Did you mean 'prior'"),
        (APART, {"pseudo_prior": {"lo": "prior"}}, "Did you mean 'low'"),
        (APART, {"pseudo_prior": {"low": {"thta": dist.Normal()}}}, "Did you mean 'theta'"),
        (APART, {"pseudo_prior": {"low": dist.Normal(np.ones(2))}}, "cannot fill"),
        (APART, {"pseudo_prior": {"low": dist.Poisson(1.0)}}, "continuous distribution"),
        (APART, {"pseudo_prior": {"low": dist.Uniform(2.0, 3.0)}}, "outside the parameters'"),
        (APART, {"pseudo_prior": {"low": PointBernoulli()}}, "but the model has"),
        (APART, {"pseudo_prior": "prior", "method": "auto"}, "Only the methods"),
        (APART | {"low": BetaBernoulli(0.01, 0.01)}, {"pseudo_prior": "prior"}, "closer to a"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.compare(models, SEVENTEEN, **{"method": "enumerate"} | options)


@given(st.lists(st.lists(st.integers(0, 2), min_size=6, max_size=6), min_size=1, max_size=4))
def test_index_counts(chains):
    index = bo.IndexChain(("a", "b", "c"), np.array(chains))
    moves = [pair for chain in chains for pair in pairwise(chain)]
    assert index.switches == sum(before != after for before, after in moves)
    leaving = [after for before, after in moves if before == 0]
    assert index.transitions[0, 1] == pytest.approx(leaving.count(1) / max(len(leaving), 1))
    assert index.failures


@given(st.integers(8, 64), st.lists(st.integers(1, 8), min_size=1, max_size=40))
def test_thinned_draws_stay_evenly_spaced(most, lengths):
    thinned = Thinned(most)
    for length in lengths:
        thinned.add(thinned.seen + np.arange(length)[None, :, None])
    kept = thinned.kept.ravel()
    assert len(set(np.diff(kept))) <= 1
    assert min(most // 2, sum(lengths)) <= len(kept) <= most
