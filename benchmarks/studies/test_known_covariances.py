"""A covariance that is factorised once must follow the data and the hyperparameters."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_right
from numpyro import sample
from scipy import special, stats

import bayesodds as bo

TIMES = np.sort(np.random.default_rng(0).uniform(0, 30, 64))
Y = np.sin(TIMES / 2) + np.random.default_rng(1).normal(0, 0.7, 64)


def jittered(y, times, length=20.0):
    kernel = 2 * jnp.exp(-((times[:, None] - times) ** 2) / length)
    noise = sample("noise", dist.LogNormal())
    sample("y", dist.MultivariateNormal(0.0, kernel + noise * jnp.eye(len(y))), obs=y)


def by_quadrature(y, times, length=20.0):
    kernel, logs = 2 * np.exp(-((times[:, None] - times) ** 2) / length), np.arange(-4, 4, 0.05)
    whole = kernel + np.multiply.outer(np.exp(logs), np.eye(len(y)))
    terms = -(np.linalg.solve(whole, y) @ y + np.linalg.slogdet(2 * np.pi * whole)[1]) / 2
    return special.logsumexp(terms + stats.norm.logpdf(logs)) + np.log(0.05)


def test_the_evidence():
    assert_right(bo.evidence(jittered, {"y": Y, "times": TIMES}), by_quadrature(Y, TIMES))


@pytest.mark.parametrize("varied", ["y", "times"])
def test_each_data_set_gets_its_own_covariance(varied):
    data = {"y": Y, "times": TIMES}
    rows = np.linspace(0.9, 1.1, 10)[:, None] * data.pop(varied)
    found = bo.evidences(jittered, data, each={varied: rows})
    truth = [by_quadrature(**data, **{varied: row}) for row in rows]
    assert (np.abs(found.log_z - truth) < 4 * found.se + 1e-8).all()


def test_a_hyperparameter_of_the_kernel_can_be_swept():
    lengths = [15.0, 20.0, 30.0]
    models = {"free": jittered, "fixed": lambda y, times: jittered(y, times)}
    surface = bo.sweep(models, {"y": Y, "times": TIMES}, {"free.length": lengths})
    found, se = (surface[name].sel(model="free").values for name in ("log_z", "se"))
    truth = [by_quadrature(Y, TIMES, length) for length in lengths]
    assert (np.abs(found - truth) < 4 * se + 1e-8).all()
