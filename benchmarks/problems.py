"""Models with an independently computed log Z, for the benchmarks and the tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import deterministic, plate, sample
from scipy import integrate, special, stats


@dataclass(frozen=True)
class Problem:
    model: Callable[..., None]
    data: dict[str, Any]
    log_z: float


def logistic(x: Array, y: Array) -> None:
    with plate("coefficients", x.shape[1]):
        beta = sample("beta", dist.Normal(0.0, 10.0))
    sample("y", dist.Bernoulli(logits=x @ beta), obs=y)


def pima() -> Problem:
    """The smaller Pima regression, integrated by Gauss-Hermite quadrature round its mode."""
    path = Path(__file__).parent.parent / "configs/data/pima.csv"
    table = np.genfromtxt(path, delimiter=",", names=True)
    x = stats.zscore(np.column_stack([table[c] for c in ("npreg", "glu", "bmi", "ped")]), ddof=1)
    x, y = np.column_stack([np.ones(len(x)), x]), table["diabetes"].astype(int)
    mode = np.zeros(5)
    for _ in range(20):
        rate = special.expit(x @ mode)
        precision = (x.T * rate * (1 - rate)) @ x + np.eye(5) / 100
        mode += np.linalg.solve(precision, x.T @ (y - rate) - mode / 100)
    factor = np.linalg.cholesky(np.linalg.inv(precision))
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    z = nodes[np.indices((8,) * 5).reshape(5, -1).T]
    beta = mode + z @ factor.T
    terms = special.log_expit(beta @ x.T * (2 * y - 1)).sum(1) + stats.norm.logpdf(beta, 0, 10).sum(
        1
    )
    log_z = special.logsumexp(terms + (z**2).sum(1) / 2, b=reduce(np.outer, [weights] * 5).ravel())
    return Problem(logistic, {"x": x, "y": y}, log_z + np.log(np.diag(factor)).sum())


def regression(x: Array, y: Array, columns: tuple[int, ...]) -> None:
    """Regress y on an intercept and some columns of x, with conjugate priors."""
    noise = sample("precision", dist.Gamma(2.0, 2.0)) ** -0.5
    mean = sample("intercept", dist.Normal(0.0, 2 * noise))
    if columns:
        with plate("predictors", len(columns)):
            slopes = sample("slopes", dist.Normal(0.0, 2 * noise))
        mean += x[:, np.array(columns)] @ slopes
    with plate("rows", len(x)):
        sample("y", dist.Normal(mean, noise), obs=y)


def regression_log_z(x: Any, y: Any, columns: tuple[int, ...]) -> float:
    """With the parameters integrated out, y is multivariate t."""
    design = np.column_stack([np.ones(len(x)), x[:, list(columns)]])
    return stats.multivariate_t(shape=np.eye(len(x)) + 4 * design @ design.T, df=4).logpdf(y)


def regression_data(rows: int, seed: int = 0) -> dict[str, Any]:
    """Three predictors: one strong, one weak and one useless."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return {"x": x, "y": 1 + x @ [0.8, 0.3, 0.0] + rng.normal(size=rows)}


def centred(
    group: Array, y: Array, noise: Array, groups: int, scale: float = 5.0, mean_scale: float = 5.0
) -> None:
    mu = sample("mu", dist.Normal(0.0, mean_scale))
    tau = sample("tau", dist.HalfCauchy(scale))
    with plate("groups", groups):
        theta = sample("theta", dist.Normal(mu, tau))
    sample("y", dist.Normal(theta[group], noise), obs=y)


def noncentred(
    group: Array, y: Array, noise: Array, groups: int, scale: float = 5.0, mean_scale: float = 5.0
) -> None:
    mu = sample("mu", dist.Normal(0.0, mean_scale))
    tau = sample("tau", dist.HalfCauchy(scale))
    with plate("groups", groups):
        theta = deterministic("theta", mu + tau * sample("z", dist.Normal(0.0, 1.0)))
    sample("y", dist.Normal(theta[group], noise), obs=y)


def hierarchy_log_z(
    group: Any, y: Any, noise: Any, groups: int, scale: float = 5.0, mean_scale: float = 5.0
) -> float:
    """Integrate the normal levels in closed form, and log tau by Simpson's rule."""
    variance = 1 / np.bincount(group, noise**-2.0, groups)
    mean = variance * np.bincount(group, y / noise**2, groups)
    within = stats.norm.logpdf(y, mean[group], noise).sum() + np.log(2 * np.pi * variance).sum() / 2
    log_tau = np.linspace(-25, 12, 14_801)
    total = variance + np.exp(2 * log_tau)[:, None]
    precision, pull = (1 / total).sum(1) + mean_scale**-2, (mean / total).sum(1)
    between = (
        stats.norm.logpdf(mean, 0, total**0.5).sum(1)
        + (pull**2 / precision - np.log(mean_scale**2 * precision)) / 2
    )
    terms = between + stats.halfcauchy.logpdf(np.exp(log_tau), 0, scale) + log_tau
    return within + terms.max() + np.log(integrate.simpson(np.exp(terms - terms.max()), x=log_tau))


def eight_schools(model: Callable[..., None]) -> Problem:
    """Rubin's (1981) coaching effects, as rounded in Gelman et al., Bayesian Data Analysis."""
    effects, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    data = {
        "group": np.arange(8),
        "y": np.array(effects, float),
        "noise": np.array(errors, float),
        "groups": 8,
    }
    return Problem(model, data, hierarchy_log_z(**data))


def simulated_groups(
    model: Callable[..., None], groups: int, rows: int, tau: float = 1.0, seed: int = 0
) -> Problem:
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % groups
    y = rng.normal(1.0, tau, groups)[group] + rng.normal(size=rows)
    data = {"group": group, "y": y, "noise": np.ones(rows), "groups": groups}
    return Problem(model, data, hierarchy_log_z(**data))
