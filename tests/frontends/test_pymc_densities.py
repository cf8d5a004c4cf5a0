"""A translated distribution has the density that PyMC gives it."""

import numpy as np
import pytest
from numpyro import handlers

import bayesodds as bo
from bayesodds.frontends.numpyro.densities.repairs import tracing
from bayesodds.frontends.numpyro.distributions import is_known_to_be_normalised
from bayesodds.numerics.scope import computing

pm = pytest.importorskip("pymc")

COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
REALS, POSITIVE, UNIT, COUNTS = [-1.3, 0.4, 2.9], [0.3, 2.2, 4.1], [0.1, 0.5, 0.8], [1, 2, 4]
SIMPLEX, LOGITS = [0.2, 0.5, 0.3], np.array([-1.0, 0.3, 2.0])
# No two parameters are equal or reciprocal, so that a swap or a rate for a scale shows.
TWINS = [
    ("Bernoulli", {"p": 0.3}, [0, 1, 1]),
    ("Bernoulli", {"logit_p": LOGITS}, [0, 1, 1]),
    ("Beta", {"alpha": 2, "beta": 5}, UNIT),
    ("BetaBinomial", {"n": 7, "alpha": 2, "beta": 5}, COUNTS),
    ("Binomial", {"n": 7, "p": 0.3}, COUNTS),
    ("Binomial", {"n": 7, "logit_p": LOGITS}, COUNTS),
    ("Categorical", {"p": SIMPLEX}, [0, 2, 1]),
    ("Cauchy", {"alpha": 2, "beta": 3}, REALS),
    ("ChiSquared", {"nu": 3}, POSITIVE),
    ("Dirichlet", {"a": [2, 3, 5]}, SIMPLEX),
    ("DirichletMultinomial", {"n": 7, "a": [2, 3, 5]}, COUNTS),
    ("DiscreteUniform", {"lower": 1, "upper": 5}, COUNTS),
    ("Exponential", {"lam": 3}, POSITIVE),
    ("Gamma", {"alpha": 2, "beta": 3}, POSITIVE),
    ("Gumbel", {"mu": 2, "beta": 3}, REALS),
    ("HalfCauchy", {"beta": 3}, POSITIVE),
    ("HalfNormal", {"sigma": 3}, POSITIVE),
    ("HalfStudentT", {"nu": 4, "sigma": 3}, POSITIVE),
    ("InverseGamma", {"alpha": 2, "beta": 3}, POSITIVE),
    ("Kumaraswamy", {"a": 2, "b": 3}, UNIT),
    ("Laplace", {"mu": 2, "b": 3}, REALS),
    ("LKJCorr", {"n": 3, "eta": 2.5}, [[1, 0, 0], [0.6, 0.8, 0], [0.48, 0.6, 0.64]]),
    ("Logistic", {"mu": 2, "s": 3}, REALS),
    ("LogNormal", {"mu": 2, "sigma": 3}, POSITIVE),
    ("Multinomial", {"n": 7, "p": SIMPLEX}, COUNTS),
    ("MvNormal", {"mu": [1, 2], "cov": COVARIANCE}, [[0.3, -1], [2, 1]]),
    ("MvNormal", {"mu": [1, 2], "chol": np.tril(COVARIANCE)}, [0.3, -1]),
    ("MvStudentT", {"nu": 4, "mu": [1, 2], "scale": COVARIANCE}, [[0.3, -1], [2, 1]]),
    ("NegativeBinomial", {"mu": 2, "alpha": 3}, COUNTS),
    ("NegativeBinomial", {"n": 2, "p": 0.3}, COUNTS),
    ("Normal", {"mu": 2, "tau": 3}, REALS),
    ("NormalMixture", {"w": [0.3, 0.7], "mu": [0, 2], "sigma": 3}, REALS),
    ("OrderedLogistic", {"eta": LOGITS, "cutpoints": [-1.0, 0.5]}, [0, 2, 1]),
    ("OrderedProbit", {"eta": LOGITS, "cutpoints": [-1.0, 0.5]}, [0, 2, 1]),
    ("Pareto", {"alpha": 3, "m": 0.2}, POSITIVE),
    ("Poisson", {"mu": 3}, COUNTS),
    ("StudentT", {"nu": 4, "mu": 2, "sigma": 3}, REALS),
    ("Truncated", {"dist": pm.Cauchy.dist(2, 3), "upper": 5}, REALS),
    ("TruncatedNormal", {"mu": 2, "sigma": 3, "lower": -2}, REALS),
    ("TruncatedNormal", {"mu": 2, "sigma": 3, "lower": -2, "upper": 5}, REALS),
    ("Uniform", {"lower": -2, "upper": 5}, REALS),
    ("VonMises", {"mu": 1, "kappa": 3}, REALS),
    ("Weibull", {"alpha": 2, "beta": 3}, POSITIVE),
    ("ZeroSumNormal", {"sigma": 3}, [-1.0, 0.25, 0.75]),
]
OTHERS = [
    ("Censored", {"dist": pm.Normal.dist(1, 2), "lower": -1.3, "upper": 2.9}, REALS),
    ("HurdleGamma", {"psi": 0.3, "alpha": 2, "beta": 3}, [0, 1.2, 3]),
    ("Mixture", {"w": [0.3, 0.7], "comp_dists": [pm.Normal.dist(), pm.Laplace.dist(1, 2)]}, REALS),
    ("SkewNormal", {"mu": 2, "sigma": 3, "alpha": 4}, REALS),
    ("Truncated", {"dist": pm.Gamma.dist(2, 3), "lower": 0.2}, POSITIVE),
    ("ZeroInflatedPoisson", {"psi": 0.3, "mu": 2}, [0, 1, 3]),
]


@pytest.mark.parametrize("case", TWINS + OTHERS, ids=lambda case: case[0])
def test_the_density_is_pymcs(case):
    name, parameters, data = case
    with pm.Model() as model:
        variable = getattr(pm, name)("y", **parameters, observed=np.array(data))
    expected = pm.logp(variable, np.array(data)).eval(mode="FAST_COMPILE")
    with computing(), tracing():
        site = handlers.trace(bo.from_pymc(model)).get_trace()["y"]
        found = site["fn"].log_prob(site["value"])
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert is_known_to_be_normalised(site["fn"]) == any(case is twin for twin in TWINS)


def test_every_twin_is_checked_above():
    from bayesodds.frontends.pymc.native import _MAKERS

    assert {kind.__name__ for kind in _MAKERS} - {case[0] for case in TWINS} == {"Flat", "HalfFlat"}
