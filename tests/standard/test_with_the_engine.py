"""A ready-made model among NumPyro ones. benchmarks/studies checks every test's program."""

from functools import partial

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import assert_right

import bayesodds as bo


def test_the_engine_checks_the_short_integral():
    found = bo.ttest(t=-0.9, n=(8, 9), prior=dist.StudentT(3, 0.35, 0.2))
    model = found.models["alternative"]
    plain = partial(model.function, **model.hyperparameters)
    assert_right(bo.evidence(plain, model.data), found.evidence["alternative"].log_z, 0.01, 1e-6)


def test_its_improper_prior_cannot_be_set_against_a_proper_one():
    def proper(y):
        numpyro.sample("y", dist.Normal(jnp.zeros(3), 1), obs=y)

    model = bo.ttest([0.3, 1.2, 2.1]).models["alternative"]
    with pytest.raises(bo.ModelError, match="improper prior of 'sigma'"):
        bo.compare({"ready": model.family, "mine": proper}, model.data)
