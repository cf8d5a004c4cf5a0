"""Posteriors with power-law tails."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import sample
from problems import Problem
from scipy import special, stats


def cauchy_sums(size: int) -> Problem:
    """Cauchy data on Cauchy means. The wider gaps give two peaks."""

    def model(y: Array) -> None:
        sample("y", dist.Cauchy(sample("x", dist.Cauchy(jnp.zeros(size)))), obs=y)

    y = np.linspace(0, 8, size)
    return Problem(model, {"y": y}, stats.cauchy.logpdf(y, 0, 2).sum())


def untouched(size: int, df: float) -> Problem:
    """The data reach only one of the parameters."""

    def model(y: float) -> None:
        sample("x", dist.StudentT(df, jnp.zeros(size)))
        sample("y", dist.Normal(sample("mean", dist.Cauchy())), obs=y)

    return Problem(model, {"y": 3.0}, np.log(special.voigt_profile(3.0, 1, 1)))


def in_the_likelihood(size: int) -> Problem:
    """The tails run for six decades before the prior cuts them off."""

    def model(y: Array) -> None:
        sample("y", dist.Cauchy(sample("x", dist.Normal(jnp.zeros(size), 1e6))), obs=y)

    y = np.arange(float(size))
    return Problem(model, {"y": y}, np.log(special.voigt_profile(y, 1e6, 1)).sum())


def multivariate(size: int) -> Problem:
    def model() -> None:
        sample("x", dist.MultivariateStudentT(1.0, jnp.zeros(size), jnp.tri(size)))

    return Problem(model, {}, 0.0)


def separation(size: int) -> Problem:
    """Each group has only successes, so its log odds keep the prior's right tail."""

    def model(y: Array) -> None:
        odds = sample("odds", dist.Cauchy(jnp.zeros(size), 2.5))
        sample("y", dist.Binomial(y, logits=odds), obs=y)

    y, share = np.arange(1, size + 1), (np.arange(200_000) + 0.5) / 200_000
    each = np.exp(y * special.log_expit(stats.cauchy.ppf(share, 0, 2.5))[:, None]).mean(0)
    return Problem(model, {"y": y}, np.log(each).sum())


PROBLEMS = {
    "Cauchy on Cauchy, 3": partial(cauchy_sums, 3),
    "Cauchy on Cauchy, 12": partial(cauchy_sums, 12),
    "idle Cauchy, 31": partial(untouched, 30, 1.0),
    "idle t(0.3), 5": partial(untouched, 4, 0.3),
    "Cauchy likelihood, 1": partial(in_the_likelihood, 1),
    "Cauchy likelihood, 6": partial(in_the_likelihood, 6),
    "multivariate Cauchy, 8": partial(multivariate, 8),
    "separation, 10": partial(separation, 10),
}
