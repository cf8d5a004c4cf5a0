"""Pseudo-priors that the user gives. Each compiles a product space of its own."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from comparison.test_product_space import (
    APART,
    SEVENTEEN,
    assert_low_is_right,
    both_methods,
    factory,
)
from helpers import assert_right
from numpyro.infer import DiscreteHMCGibbs
from scipy import stats

import bayesodds as bo


@both_methods
@pytest.mark.parametrize(
    ("low", "high"), [(factory(0.4, 50), factory(0.7, 50)), (factory(0.5, 2.1),) * 2]
)
def test_given_pseudo_priors(method, low, high):
    given = {"low": low, "high": high}
    result = bo.compare(APART, SEVENTEEN, method=method, pseudo_prior=given, target_se=0.02)
    assert_low_is_right(result)
    inactive = result.evidence["high"].inactive_draws["theta"].ravel()[::4]
    assert stats.kstest(inactive, stats.beta(high.a, high.b).cdf).pvalue > 1e-3


@pytest.mark.parametrize("bounds", [(-0.5, 1.2), (0.4, 0.65)], ids=["wider", "narrower"])
def test_a_pseudo_prior_may_have_another_support(bounds):
    given = {"low": {"theta": dist.Uniform(*bounds)}, "high": dist.Uniform(*bounds)}
    assert_low_is_right(
        bo.compare(APART, SEVENTEEN, method="enumerate", pseudo_prior=given, target_se=0.02)
    )


def test_a_narrow_pseudo_prior_does_not_disturb_the_other_model():
    given = {"low": dist.Uniform(0.38, 0.42), "high": dist.Uniform(0.0, 1.0)}
    result = bo.compare(APART, SEVENTEEN, method="enumerate", pseudo_prior=given, target_se=0.02)
    assert_low_is_right(result)
    assert result.evidence["high"].inactive_draws["theta"].mean() == pytest.approx(0.5, abs=0.04)


def two_peaks(y):
    sign_free = numpyro.sample("theta", dist.Normal(0.5, 1.0))
    numpyro.sample("y", dist.Normal(sign_free**2, 0.1), obs=y)


def no_parameters(y):
    numpyro.sample("y", dist.Normal(0.0, 3.0), obs=y)


def impossible(y):
    numpyro.factor("y", -np.inf * y)


@both_methods
def test_separated_modes_against_models_without_parameters(method, monkeypatch):
    steps, step = [], DiscreteHMCGibbs.sample
    monkeypatch.setattr(DiscreteHMCGibbs, "sample", lambda *a: steps.append(1) or step(*a))
    models = {"peaks": two_peaks, "fixed": no_parameters, "never": impossible}
    # The pseudo-prior covers only the lighter of the two modes.
    given = {"peaks": dist.Normal(-2.0, 0.04)}
    result = bo.compare(models, {"y": 4.0}, method=method, pseudo_prior=given, target_se=0.03)
    theta, width = np.linspace(-3, 3, 60_001, retstep=True)
    joint = stats.norm.pdf(theta, 0.5) * stats.norm.pdf(4, theta**2, 0.1) * width
    assert_right(result.evidence["peaks"], np.log(joint.sum()), most_se=0.03)
    assert_right(result.evidence["fixed"], stats.norm.logpdf(4, 0, 3))
    assert result.probability["never"] == 0
    lighter = (result.evidence["peaks"].draws["theta"] < 0).mean()
    assert lighter == pytest.approx(joint[theta < 0].sum() / joint.sum(), abs=0.03)
    assert bool(steps) == (method == "gibbs")
