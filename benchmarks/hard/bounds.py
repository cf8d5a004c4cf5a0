"""Mass at a bound, much of it closer than float64 can resolve, and hard edges."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import sample
from problems import Problem
from scipy import stats


def all_heads(coins: int) -> Problem:
    def model(y: Array) -> None:
        sample("y", dist.Binomial(10, sample("p", dist.Beta(jnp.full(coins, 0.01), 0.01))), obs=y)

    y = np.resize([10, 0, 3], coins)
    return Problem(model, {"y": y}, stats.betabinom.logpmf(y, 10, 0.01, 0.01).sum())


def no_events(rates: int) -> Problem:
    def model(y: Array) -> None:
        sample("y", dist.Poisson(sample("rate", dist.Gamma(jnp.full(rates, 0.001), 0.001))), obs=y)

    y = np.resize([0, 0, 4], rates)
    return Problem(model, {"y": y}, stats.nbinom.logpmf(y, 0.001, 0.001 / 1.001).sum())


def empty_cells(cells: int) -> Problem:
    def model(y: Array) -> None:
        sample("y", dist.Multinomial(y.sum(), sample("p", dist.Dirichlet(shapes))), obs=y)

    shapes, y = np.full(cells, 0.01), np.resize([0, 5, 0, 1, 0], cells)
    return Problem(model, {"y": y}, stats.dirichlet_multinomial.logpmf(y, shapes, y.sum()))


def idle(make_prior: Any) -> Problem:
    """A prior that the data do not reach, beside one that they do."""

    def model(y: float) -> None:
        sample("idle", make_prior())
        sample("y", dist.Normal(sample("mean", dist.Normal())), obs=y)

    return Problem(model, {"y": 1.0}, stats.norm.logpdf(1, 0, 2**0.5))


def edges(size: int) -> Problem:
    """Each upper limit must exceed its data, and its posterior is highest there."""

    def model(y: Array) -> None:
        sample("y", dist.Uniform(0, sample("top", dist.Pareto(jnp.ones(size), 2.0))), obs=y)

    y = np.outer([0.3, 1.0, 0.7], np.linspace(2, 9, size))
    return Problem(model, {"y": y}, np.log(2 / 5 / y.max(0) ** 5).sum())


def long_wait() -> Problem:
    def model(y: Array) -> None:
        sample("y", dist.Poisson(1 / sample("wait", dist.InverseGamma(0.001, 0.001))), obs=y)

    return Problem(model, {"y": 0}, stats.nbinom.logpmf(0, 0.001, 0.001 / 1.001))


PROBLEMS = {
    "all heads, 1": partial(all_heads, 1),
    "all heads, 9": partial(all_heads, 9),
    "no events, 1": partial(no_events, 1),
    "no events, 6": partial(no_events, 6),
    "empty cells, 9": partial(empty_cells, 10),
    "inverse gamma, 1": long_wait,
    "idle inverse gamma, 2": partial(idle, lambda: dist.InverseGamma(0.001, 0.001)),
    "idle Kumaraswamy, 2": partial(idle, lambda: dist.Kumaraswamy(0.01, 0.01)),
    "idle Weibull, 2": partial(idle, lambda: dist.Weibull(1.0, 0.003)),
    "idle log-normal, 2": partial(idle, lambda: dist.LogNormal(0.0, 1000.0)),
    "idle Pareto, 2": partial(idle, lambda: dist.Pareto(1.0, 0.001)),
    "idle stretched beta, 2": partial(
        idle,
        lambda: dist.TransformedDistribution(
            dist.Beta(0.01, 0.01), dist.transforms.AffineTransform(-1.0, 2.0)
        ),
    ),
    "idle LKJ, 4": partial(idle, lambda: dist.LKJ(3, 0.05)),
    "idle LKJ factor, 7": partial(idle, lambda: dist.LKJCholesky(4, 0.05)),
    "edges, 1": partial(edges, 1),
    "edges, 8": partial(edges, 8),
}
