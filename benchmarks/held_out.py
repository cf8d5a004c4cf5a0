"""Models that no estimator was tuned to, each with a log Z found by quadrature.

In each, all but one or two parameters integrate out in closed form or group by group.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample
from problems import Problem
from scipy import special, stats


def log_integral(
    log_density: Callable[..., Any], *box: tuple[float, float], points: int = 100
) -> float:
    """Integrate by the midpoint rule, with the density's points along the first axis.

    The error falls exponentially with the points, provided that at each edge the density either
    vanishes or, as for a half-normal scale at zero, is symmetric.
    """
    axes = [np.linspace(low, high, 2 * points + 1)[1::2] for low, high in box]
    terms = log_density(*(axis.reshape(-1, 1) for axis in np.meshgrid(*axes)))
    return float(special.logsumexp(terms) + np.log(np.diff(box) / points).sum())


def total(terms: Any) -> Any:
    return terms.sum(-1, keepdims=True)


def poisson(x: Array, y: Array) -> None:
    intercept = sample("intercept", dist.Normal(0.0, 2.0))
    slope = sample("slope", dist.Normal(0.0, 2.0))
    with plate("rows", len(y)):
        sample("y", dist.Poisson(jnp.exp(intercept + slope * x)), obs=y)


def poisson_regression() -> Problem:
    """Counts in 60 rows against one predictor: 2 parameters."""
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 2, 60)
    y = rng.poisson(np.exp(0.3 + 0.6 * x))

    def log_joint(intercept: Any, slope: Any) -> Any:
        prior = stats.norm.logpdf(intercept, 0, 2) + stats.norm.logpdf(slope, 0, 2)
        return prior + total(stats.poisson.logpmf(y, np.exp(intercept + slope * x)))

    return Problem(poisson, {"x": x, "y": y}, log_integral(log_joint, (-1.5, 2), (-1, 2)))


def linear(x: Array, y: Array) -> None:
    with plate("coefficients", x.shape[1]):
        beta = sample("beta", dist.Normal(0.0, 1.0))
    sigma = sample("sigma", dist.HalfNormal(2.0))
    with plate("rows", len(y)):
        sample("y", dist.Normal(x @ beta, sigma), obs=y)


def correlated_regression() -> Problem:
    """An intercept and 23 predictors, each pair correlated at 0.95, in 150 rows: 25 parameters."""
    rng = np.random.default_rng(2)
    predictors = 0.95**0.5 * rng.normal(size=(150, 1)) + 0.05**0.5 * rng.normal(size=(150, 23))
    x = np.column_stack([np.ones(150), predictors])
    y = x @ rng.normal(0, 0.5, 24) + rng.normal(size=150)
    variances, axes = np.linalg.eigh(x @ x.T)

    def log_joint(sigma: Any) -> Any:
        likelihood = total(stats.norm.logpdf(y @ axes, 0, np.sqrt(variances + sigma**2)))
        return stats.halfnorm.logpdf(sigma, 0, 2) + likelihood

    return Problem(linear, {"x": x, "y": y}, log_integral(log_joint, (0.3, 3)))


def logit_normal(trials: Array, y: Array) -> None:
    mu = sample("mu", dist.Normal(0.0, 1.5))
    tau = sample("tau", dist.HalfNormal(1.0))
    with plate("groups", len(y)):
        theta = sample("theta", dist.Normal(mu, tau))
        sample("y", dist.Binomial(trials, logits=theta), obs=y)


def binomial_groups() -> Problem:
    """Successes in 10 to 49 trials for each of 40 groups: 42 parameters."""
    rng = np.random.default_rng(3)
    trials = rng.integers(10, 50, 40)
    y = rng.binomial(trials, special.expit(rng.normal(-1.0, 0.8, 40)))
    theta, step = np.linspace(-12, 8, 501, retstep=True)
    likelihoods = stats.binom.pmf(y, trials, special.expit(theta)[:, None])

    def log_joint(mu: Any, tau: Any) -> Any:
        prior = stats.norm.logpdf(mu, 0, 1.5) + stats.halfnorm.logpdf(tau)
        return prior + total(np.log(step * stats.norm.pdf(theta, mu, tau) @ likelihoods))

    log_z = log_integral(log_joint, (-3, 1), (0.05, 3))
    return Problem(logit_normal, {"trials": trials, "y": y}, log_z)


def random_walk(y: Array) -> None:
    step = sample("step", dist.HalfNormal(1.0))
    level = sample("level", dist.GaussianRandomWalk(step, len(y)))
    noise = sample("noise", dist.HalfNormal(1.0))
    with plate("times", len(y)):
        sample("y", dist.Normal(level, noise), obs=y)


def local_level() -> Problem:
    """A random walk from zero, seen through noise at 80 times: 82 parameters."""
    rng = np.random.default_rng(4)
    y = rng.normal(0, 0.5, 80).cumsum() + rng.normal(size=80)
    times = np.arange(1, 81)
    variances, axes = np.linalg.eigh(np.minimum.outer(times, times))

    def log_joint(step: Any, noise: Any) -> Any:
        prior = stats.halfnorm.logpdf(step) + stats.halfnorm.logpdf(noise)
        spread = np.sqrt(step**2 * variances + noise**2)
        return prior + total(stats.norm.logpdf(y @ axes, 0, spread))

    return Problem(random_walk, {"y": y}, log_integral(log_joint, (0, 3), (0, 3)))


def poisson_gamma(exposure: Array, y: Array) -> None:
    alpha = sample("alpha", dist.Exponential(0.1))
    beta = sample("beta", dist.Exponential(0.1))
    with plate("units", len(y)):
        rate = sample("rate", dist.Gamma(alpha, beta))
        sample("y", dist.Poisson(rate * exposure), obs=y)


def failure_rates() -> Problem:
    """Counts of failures in 998 units, each with its own rate: 1,000 parameters."""
    rng = np.random.default_rng(5)
    exposure = rng.uniform(1, 10, 998)
    y = rng.poisson(rng.gamma(4.0, 1 / 2.0, 998) * exposure)

    # The mean, alpha / beta, is nearly independent of alpha, so a coarse grid is enough.
    def log_joint(alpha: Any, mean: Any) -> Any:
        beta = alpha / mean
        prior = stats.expon.logpdf(alpha, 0, 10) + stats.expon.logpdf(beta, 0, 10)
        likelihood = total(stats.nbinom.logpmf(y, alpha, beta / (beta + exposure)))
        return prior + likelihood + np.log(beta / mean)

    log_z = log_integral(log_joint, (2, 8), (1.6, 2.4), points=40)
    return Problem(poisson_gamma, {"exposure": exposure, "y": y}, log_z)
