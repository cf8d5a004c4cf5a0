"""Local parameters are integrated out. The slower cases are among the studies."""

import numpy as np
import numpyro.distributions as dist
import pytest
import structured
from helpers import assert_right
from numpyro import sample
from scipy import stats

import bayesodds as bo


@pytest.mark.quick
def test_a_gaussian_model_is_exact_and_so_are_its_draws():
    def model(y):
        u = sample("u", dist.Normal(sample("mean", dist.Normal(0, 2)), 1).expand([len(y)]))
        sample("y", dist.Normal(u, 0.5), obs=y)

    y, prior = np.random.default_rng(0).normal(size=30), 4 + np.eye(30)
    result = bo.evidence(model, {"y": y})
    assert_right(result, stats.multivariate_normal(cov=prior + np.eye(30) / 4).logpdf(y), 2e-6)
    assert result.integrated == dict.fromkeys(["mean", "u"], "exactly, as a Gaussian")
    covariance = np.linalg.inv(np.linalg.inv(prior) + 4 * np.eye(30))
    standard = np.linalg.solve(
        np.linalg.cholesky(covariance), (result.draws["u"][0] - 4 * covariance @ y).T
    )
    assert np.abs(standard.mean(axis=1)).max() < 4.5 / np.sqrt(4000)
    assert np.abs(np.cov(standard) - np.eye(30)).max() < 6 / np.sqrt(4000)


def test_binary_pairs_with_a_large_variance():
    problem = structured.binary_pairs()
    result = bo.evidence(problem.model, problem.data)
    assert_right(result, problem.log_z)
    assert list(result.integrated) == ["u"]
    assert {"structure", "inner integral"} <= {*result.checks}
    # The posterior mean of a group's rate, averaged over the groups, is about the share of ones.
    logits = result.draws["mean"][..., None] + result.draws["sd"][..., None] * result.draws["u"]
    assert np.mean(1 / (1 + np.exp(-logits))) == pytest.approx(problem.data["y"].mean(), abs=0.005)
