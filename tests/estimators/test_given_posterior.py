"""`posterior=`: a fit that the user already has."""

import jax
import numpy as np
import pytest
from arviz_base import from_numpyro
from helpers import FLIPS, TAILS, assert_right, coin
from numpyro.infer import MCMC, NUTS
from problems import eight_schools, noncentred
from scipy import signal, stats

import bayesodds as bo

EXACT = stats.beta(9.5, 11.5)


@pytest.mark.quick
def test_an_mcmc_and_its_datatree_agree():
    problem = eight_schools(noncentred)
    mcmc = MCMC(
        NUTS(noncentred),
        num_warmup=500,
        num_samples=1000,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), **problem.data)
    results = [
        bo.evidence(noncentred, problem.data, posterior=fit) for fit in (mcmc, from_numpyro(mcmc))
    ]
    assert_right(results[0], problem.log_z)
    assert results[0].log_z == results[1].log_z
    np.testing.assert_allclose(
        results[0].draws["tau"].ravel(), mcmc.get_samples()["tau"], rtol=1e-6
    )


@pytest.mark.parametrize("method", ["auto", "gelfand-dey", "importance"])
def test_exact_draws(method):
    draws = {"theta": EXACT.rvs((4, 1000), random_state=0)}
    assert_right(bo.evidence(coin, FLIPS, posterior=draws, method=method), TAILS)


def test_the_error_accounts_for_autocorrelation():
    def estimate(correlation, seed):
        noise = np.random.default_rng(seed).normal(size=(4, 8200))
        normals = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[:, 200:]
        draws = {"theta": EXACT.ppf(stats.norm.cdf(normals))}
        return bo.evidence(coin, FLIPS, posterior=draws, method="gelfand-dey", target_se=0.05)

    sticky = [estimate(0.95, seed) for seed in range(12)]
    assert np.mean([result.se for result in sticky]) > 2 * estimate(0.0, 0).se
    assert (
        0.4
        < np.sqrt(np.mean([((result.log_z - TAILS) / result.se) ** 2 for result in sticky]))
        < 1.7
    )


def test_too_few_draws_are_extended():
    draws = {"theta": EXACT.rvs((1, 400), random_state=0)}
    result = bo.evidence(coin, FLIPS, posterior=draws, method="gelfand-dey", target_se=0.004)
    assert_right(result, TAILS, 0.004)
    assert "given draws alone" in result.attempts[0]


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"theta": stats.beta(20, 8).rvs((4, 1000), random_state=0)}, "do not follow"),
        ({"theta": stats.beta(40, 48).rvs((4, 1000), random_state=0)}, "do not follow"),
        ({"theta": stats.beta(10.5, 10.5).rvs((4, 1000), random_state=0)}, "do not follow"),
        ({"theta": EXACT.rvs((2, 1000), random_state=0) * [[1], [0.5]]}, "R-hat"),
        ({"theta": np.full((2, 500), 0.4)}, "stuck"),
        ({"theta": np.full((2, 500), 1.4)}, "impossible"),
        ({"theta": EXACT.rvs((1, 30), random_state=0)}, "needs 200 draws"),
        ({"theta": np.full((2, 500, 3), 0.4)}, "shape"),
        ({"mu": np.zeros((2, 500))}, "no draws of 'theta'"),
        ("fit.nc", "NumPyro MCMC"),
    ],
)
def test_unfit_draws_are_refused(draws, message):
    with pytest.raises(bo.BayesOddsError, match=message):
        bo.evidence(coin, FLIPS, posterior=draws)
