"""Each ready-made model is a NumPyro model too, and the general engine finds the same log Z."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
from dense_linear import crossed
from helpers import assert_right

import bayesodds as bo

X, Y = np.random.default_rng(0).normal([[0.6], [0]], [[1], [2]], (2, 9))
TABLE = [[7, 2], [4, 6]]
CASES = {
    "two samples": lambda: bo.ttest(X, Y, alternative="greater"),
    "interval": lambda: bo.ttest(t=2.1, n=12, interval=(-0.1, 0.3), prior=dist.Normal(0, 1)),
    "unequal variances": lambda: bo.ttest(X, Y, equal_var=False),
    "correlation": lambda: bo.correlation(X, Y, kappa=0.5),
    "a/b": lambda: bo.ab_test((3, 9), (12, 14)),
    "meta-analysis": lambda: bo.meta_analysis(X[:4], [0.3, 0.5, 0.4, 1]),
    "meta t": lambda: bo.meta_ttest([1.0, 2.5], [9, 20]),
    "ranks": lambda: bo.rank_sum([1, 2, 2, 3, 3], [1, 1, 2, 2]),
    "poisson table": lambda: bo.contingency(TABLE, "poisson", 2).only("null"),
    "rows": lambda: bo.contingency(TABLE, "rows", 2),
    "both margins": lambda: bo.contingency(TABLE, "both", 2),
    "ancova": lambda: bo.anova("y ~ A + x", crossed(0, 0.9, r=5, A=3), covariates="x"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_engine_agrees(case):
    found = CASES[case]()
    name = found.names[0]
    model = found.models[name]
    plain = partial(model.function, **model.hyperparameters)
    assert_right(bo.evidence(plain, model.data), found.evidence[name].log_z, truth_error=1e-6)
