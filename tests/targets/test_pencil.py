"""Covariances that are factorised once, against SciPy's density of the whole matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import linalg, stats

import bayesodds as bo
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.numerics.scope import computing
from bayesodds.targets.fingerprint import digest

N = 64
rng = np.random.default_rng(0)
TIMES, ERRORS, FAMILY = np.sort(rng.uniform(0, 30, N)), rng.uniform(0.5, 2, N), np.arange(N) // 4
KERNEL, EYE = np.exp(-((TIMES[:, None] - TIMES) ** 2) / 20), np.eye(N)
Y = rng.multivariate_normal(np.zeros(N), 2 * KERNEL + EYE / 2, 3)


@jax.jit
def cholesky(matrix):
    return jnp.linalg.cholesky(matrix + EYE)


PENCILS = {
    "two variances": lambda a, b, k: a**2 * k + b**2 * jnp.eye(N),
    "one variance": lambda a, b, k: (k + EYE) / a,
    "known errors and a jitter": lambda a, b, k: 3 * k + jnp.diag(ERRORS**2 + b**2),
    "a constant nugget too": lambda a, b, k: a * k + b * EYE + 1e-6 * EYE,
    "Pagel's lambda": lambda a, b, k: a * (k * (share := b / (1 + b)) + (1 - share) * EYE),
    "rows picked": lambda a, b, k: (
        (a * (k + EYE))[FAMILY][:, FAMILY] + jnp.diag(jnp.full(N, b) ** 2)
    ),
    "diagonal added in place": lambda a, b, k: (a * k).at[jnp.diag_indices(N)].add(b),
}
OTHERS = {
    "a length scale": lambda a, b, k: k**a + b * EYE,
    "three matrices": lambda a, b, k: a * k + b * EYE + jnp.diag(1e-20 * ERRORS),
    "the square of a sum": lambda a, b, k: a * k + jnp.diag((ERRORS + b) ** 2),
    "variances far apart": lambda a, b, k: a * (k + EYE) + b * jnp.diag(np.logspace(-9, 0, N)),
    "a filled-in entry": lambda a, b, k: (
        k + jnp.diag(jnp.full(N - 1, b).at[np.arange(N)].get(mode="fill", fill_value=1.0))
    ),
}


def model_of(covariance):
    def model(kernel, y):
        a, b = (sample(name, dist.LogNormal()) for name in "ab")
        sample("y", dist.MultivariateNormal(0.1 * a, covariance(a, b, kernel)), obs=y)

    return model


def is_factorised(model, covariance, y=Y[0]):
    """Also checks the likelihood, whichever way it is computed."""
    points = 1.5 * np.random.default_rng(1).normal(size=(4, 2))
    with computing():
        target = build_target(bind(model, {"kernel": KERNEL, "y": y}))
        found = target.log_parts(points)[1]
        for (a, b), value in zip(np.exp(points), found, strict=True):
            matrix = np.asarray(covariance(a, b, jnp.asarray(KERNEL)))
            expected = stats.multivariate_normal(np.full(N, 0.1 * a), matrix).logpdf(y)
            assert value == pytest.approx(np.sum(expected), rel=1e-10)
    return "kernel" not in target.names


@pytest.mark.parametrize("name", PENCILS)
def test_a_pencil_is_factorised_once(name):
    assert is_factorised(model_of(PENCILS[name]), PENCILS[name], Y if "two" in name else Y[0])


@pytest.mark.parametrize("name", OTHERS)
def test_other_covariances_are_left_as_written(name):
    assert not is_factorised(model_of(OTHERS[name]), OTHERS[name])


def test_a_users_own_cholesky_is_not_taken_for_the_librarys():
    def model(kernel, y):
        a, b = (sample(name, dist.LogNormal()) for name in "ab")
        factor = cholesky(a * kernel + b * EYE)
        sample("y", dist.MultivariateNormal(jnp.full(N, 0.1 * a), scale_tril=factor), obs=y)

    assert not is_factorised(model, lambda a, b, k: a * k + (b + 1) * EYE)


def test_an_index_from_one_is_still_refused():
    model = model_of(lambda a, b, k: a * k[np.arange(N) + 1][:, np.arange(N) + 1] + b * EYE)
    with pytest.raises(bo.ModelError, match="count from 0"):
        bo.evidence(model, {"kernel": KERNEL, "y": Y[0]})


def test_a_store_is_keyed_by_the_model_and_not_by_its_factors(monkeypatch):
    def key(kernel):
        model = model_of(lambda a, b, _: a * kernel + b * EYE)
        with computing():
            return digest(build_target(bind(model, {"kernel": KERNEL, "y": Y[0]})))

    first, eigh = key(KERNEL), linalg.eigh
    monkeypatch.setattr(linalg, "eigh", lambda *given: [-part for part in eigh(*given)])
    assert key(KERNEL) == first != key(KERNEL**2)
