"""Thin curved ridges, and parameters of very different size."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import factor, sample
from problems import Problem
from scipy import special, stats

from hard.quadrature import log_integral


def bananas(pairs: int, width: float) -> Problem:
    def model(y: Array) -> None:
        a, b = (sample(name, dist.Normal(jnp.zeros(pairs), 2.0)) for name in "ab")
        sample("y", dist.Normal(b - a**2, width), obs=y)

    y, a = np.linspace(0, -2, pairs), np.linspace(-8, 8, 8001)[:, None]
    terms = stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(y, -(a**2), np.hypot(2, width))
    return Problem(model, {"y": y}, log_integral(terms, a).sum())


def shell(size: int, width: float) -> Problem:
    def model(y: float) -> None:
        x = sample("x", dist.Normal(jnp.zeros(size), 2.0))
        sample("y", dist.Normal(jnp.linalg.norm(x), width), obs=y)

    radius = 3 + width * np.linspace(-10, 10, 2001)
    terms = stats.chi.logpdf(radius, size, scale=2) + stats.norm.logpdf(3, radius, width)
    return Problem(model, {"y": 3.0}, log_integral(terms, radius))


def product(size: int, width: float) -> Problem:
    """Only a product is identified: the ridge is a hyperbola with two branches."""

    def model(y: Array) -> None:
        a, b = sample("a", dist.Normal(0, 2)), sample("b", dist.Normal(jnp.zeros(size), 2))
        sample("y", dist.Normal(a * b, width), obs=y)

    y, a = np.linspace(1, 2, size), np.linspace(-20, 20, 40_001)
    terms = stats.norm.logpdf(y, 0, np.hypot(2 * a, width)[:, None]).sum(1)
    return Problem(model, {"y": y}, log_integral(terms + stats.norm.logpdf(a, 0, 2), a))


def unknown_trials() -> Problem:
    """A count's size and rate trade off along a curve."""

    def model(y: Array) -> None:
        size, rate = sample("size", dist.Gamma(2.0, 0.01)), sample("rate", dist.Beta(1.0, 1.0))
        sample("y", dist.Poisson(size * rate), obs=y)

    y = np.random.default_rng(0).poisson(30, 2000)
    mean = y.mean() + np.linspace(-2, 2, 2001)  # whose prior is Exponential(0.01)
    terms = y.sum() * np.log(mean) - len(y) * mean + stats.expon.logpdf(mean, scale=100)
    return Problem(model, {"y": y}, log_integral(terms, mean) - special.gammaln(y + 1).sum())


def scales(size: int, ratio: float) -> Problem:
    """A regression whose correlated coefficients span this ratio in size."""

    def model(x: Array, y: Array, sizes: Array) -> None:
        precision = sample("precision", dist.Gamma(2.0, 2.0))
        beta = sample("beta", dist.Normal(3 * sizes, 10 * sizes * precision**-0.5))
        sample("y", dist.Normal(x @ beta, precision**-0.5), obs=y)

    rng, sizes = np.random.default_rng(1), np.geomspace(ratio**-0.5, ratio**0.5, size)
    x = rng.normal(size=(100, size)) + 3 * rng.normal(size=(100, 1))
    y = x @ rng.normal(size=size) + rng.normal(size=100)
    log_z = stats.multivariate_t(3 * x.sum(1), np.eye(100) + 100 * x @ x.T, df=4).logpdf(y)
    return Problem(model, {"x": x / sizes, "y": y, "sizes": sizes}, log_z)


def pinpoint(size: int) -> Problem:
    """Equal priors, of which the data narrow some by a factor of 1e9 and others not at all."""

    def model(y: Array, noise: Array) -> None:
        x = sample("x", dist.Normal(jnp.zeros(size), 1e4))
        sample("y", dist.Normal(jnp.cumsum(x), noise), obs=y)

    noise, y = np.geomspace(1e-5, 1e4, size), np.random.default_rng(2).normal(0, 1e4, size)
    covariance = 1e8 * np.minimum.outer(*[np.arange(1.0, size + 1)] * 2) + np.diag(noise**2)
    log_z = stats.multivariate_normal(cov=covariance).logpdf(y)
    return Problem(model, {"y": y, "noise": noise}, log_z)


def phases(
    turns: tuple[int, ...], effects: int = 0, places: tuple[float, float] = (4.7, 0.7)
) -> Problem:
    """The data fix a sum of phases, along which the first has two modes half a turn apart."""

    def along(first: Any, cos: Any = jnp.cos) -> Any:
        return 2 * cos(2 * (first - places[1])) + 0.4 * cos(first - places[1])

    def model(y: Array) -> None:
        angles = sample("angles", dist.Uniform(jnp.zeros(len(turns)), 2 * np.pi))
        factor("sum", 200 * jnp.cos(angles @ np.array(turns) - places[0]) + along(angles[0]))
        sample("y", dist.Normal(sample("effects", dist.Normal(jnp.zeros(len(y)))), 1.0), obs=y)

    y, circle = np.linspace(-1, 2, 1 + effects), np.arange(64) * 2 * np.pi / 64
    log_z = 200 + np.log(special.i0e(200)) + np.log(np.exp(along(circle, np.cos)).mean())
    return Problem(model, {"y": y}, log_z + stats.norm.logpdf(y, 0, 2**0.5).sum())


PROBLEMS = {
    "two phases, 3": partial(phases, (1, 1)),
    "three phases, 4": partial(phases, (1, -2, 1)),
    "banana, 2": partial(bananas, 1, 0.01),
    "bananas, 10": partial(bananas, 5, 0.1),
    "ring, 2": partial(shell, 2, 0.01),
    "shell, 3": partial(shell, 3, 0.03),
    "shell, 10": partial(shell, 10, 0.1),
    "hyperbola, 2": partial(product, 1, 0.01),
    "hyperbola, 6": partial(product, 5, 0.03),
    "size and rate, 2": unknown_trials,
    "sizes 1e9 apart, 3": partial(scales, 2, 1e9),
    "sizes 1e12 apart, 41": partial(scales, 40, 1e12),
    "widths 1e9 apart, 2": partial(pinpoint, 2),
    "widths 1e9 apart, 10": partial(pinpoint, 10),
}
