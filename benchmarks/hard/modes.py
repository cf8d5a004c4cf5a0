"""Separated modes of unequal mass."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import logsumexp
from numpyro import factor, sample
from problems import Problem
from scipy import special, stats

from hard.quadrature import log_integral


def blobs(size: int, widths: tuple[float, ...], shares: tuple[float, ...]) -> Problem:
    centres = np.random.default_rng(0).normal(0, 4, (len(widths), size))
    spreads = np.array(widths)[:, None]

    def model() -> None:
        x = sample("x", dist.Normal(jnp.zeros(size), 5.0))
        factor("blobs", logsumexp(dist.Normal(centres, spreads).log_prob(x).sum(1) + log_shares))

    masses = stats.norm.logpdf(centres, 0, np.hypot(5, spreads)).sum(1)
    log_shares = np.log(shares) - masses
    return Problem(model, {}, np.log(sum(shares)))


def squares(size: int) -> Problem:
    """Each coordinate has two signs of unequal mass, which makes 2 ** size modes."""

    def model(y: Array) -> None:
        sample("y", dist.Normal(sample("x", dist.Normal(jnp.full(size, 0.5), 2)) ** 2, 0.3), obs=y)

    y, x = np.linspace(3, 9, size), np.linspace(-6, 6, 12_001)[:, None]
    terms = stats.norm.logpdf(x, 0.5, 2) + stats.norm.logpdf(y, x**2, 0.3)
    return Problem(model, {"y": y}, log_integral(terms, x).sum())


def frequency(amplitude: float, span: float = 200) -> Problem:
    """A sinusoid, whose frequency has about half as many narrow peaks as the times span."""

    def model(t: Array, y: Array) -> None:
        angle = t * sample("frequency", dist.Uniform(0, 3))
        a, b = sample("amplitudes", dist.Normal(jnp.zeros(2), 1))
        sample("y", dist.Normal(a * jnp.sin(angle) + b * jnp.cos(angle)), obs=y)

    rng = np.random.default_rng(1)
    t = np.sort(rng.uniform(0, span, 40))
    y = amplitude * np.sin(1.3 * t) + rng.normal(size=40)
    nodes = (np.arange(300 * span) + 0.5) / (100 * span)
    x = np.stack([np.sin(np.outer(nodes, t)), np.cos(np.outer(nodes, t))], axis=1)
    precision, pull = np.eye(2) + x @ x.mT, x @ y
    gain = (pull * np.linalg.solve(precision, pull[..., None])[..., 0]).sum(1)
    terms = (gain - np.linalg.slogdet(precision)[1]) / 2 + stats.norm.logpdf(y).sum()
    return Problem(model, {"t": t, "y": y}, special.logsumexp(terms) - np.log(len(nodes)))


def prior_peak(others: int) -> Problem:
    """A narrow prior far from robust data. Its peak is lower than the main mode."""

    def model(y: Array) -> None:
        if others:
            sample("others", dist.Normal(jnp.zeros(others)))
        sample("y", dist.StudentT(2, sample("mean", dist.Cauchy(-10, 0.01)), 0.5), obs=y)

    y, t = np.array([0.3, 1.4]), np.linspace(-20, 20, 40_001)
    terms = stats.t.logpdf(y, 2, 0.01 * np.sinh(t)[:, None] - 10, 0.5).sum(1) + log_cauchy(t)
    return Problem(model, {"y": y}, log_integral(terms, t))


def far_model(x: Array, y: Array, noise: float = 0.0) -> None:
    """A regression. With `noise`, its rows are the true values of groups, measured so exactly."""
    mean = x @ sample("slopes", dist.Normal(jnp.zeros(x.shape[1])))
    rows = dist.Normal(mean, sample("spread", dist.HalfCauchy(1.0)))
    sample("y", dist.Normal(sample("groups", rows), noise) if noise else rows, obs=y)


def far_log_z(x: np.ndarray, y: np.ndarray, noise: float = 0.0) -> float:
    values, vectors = np.linalg.eigh(x @ x.T)
    t = np.linspace(-20, 12, 6401)
    variances = np.exp(2 * t)[:, None] + noise**2 + np.where(values > 1e-9, values, 0)
    terms = stats.norm.logpdf(y @ vectors, 0, np.sqrt(variances)).sum(1)
    return log_integral(terms + log_cauchy(t), t)


def far_data(rows: int, columns: int, distance: float, noise: float = 0.0) -> Problem:
    """Precise data, many prior deviations away. All prior draws lead to a mode of no weight."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    data = {"x": x, "y": rng.normal(x.sum(1) * distance / columns**0.5, 0.05), "noise": noise}
    return Problem(far_model, data, far_log_z(**data))


def log_cauchy(t: np.ndarray) -> np.ndarray:
    """The density of t, where sinh t is Cauchy or exp t is half-Cauchy."""
    return -np.log(np.pi * np.cosh(t))


def spikes_and_slabs(size: int) -> Problem:
    def model(y: Array) -> None:
        parts = dist.Normal(0.0, jnp.array([0.01, 3.0]))
        prior = dist.MixtureSameFamily(dist.Categorical(jnp.full(2, 0.5)), parts)
        sample("y", dist.Normal(sample("x", prior.expand([size]))), obs=y)

    y = np.linspace(0, 4, size)
    each = stats.norm.pdf(y[:, None], 0, np.hypot(1, [0.01, 3.0])).mean(1)
    return Problem(model, {"y": y}, np.log(each).sum())


def concentric(size: int) -> Problem:
    def model(y: Array) -> None:
        x = sample("x", dist.Normal(jnp.zeros(size)))
        slab, spike = (dist.Normal(x, width).log_prob(y).sum() for width in (0.1, 0.01))
        factor("y", jnp.logaddexp(slab, np.log(5) + spike))

    slab, spike = size * stats.norm.logpdf(0, 0, np.hypot(1, [0.1, 0.01]))
    return Problem(model, {"y": np.zeros(size)}, np.logaddexp(slab, np.log(5) + spike))


PROBLEMS = {
    "2 blobs, 2": partial(blobs, 2, (1.0, 0.05), (0.3, 0.7)),
    "3 blobs, 10": partial(blobs, 10, (0.5, 0.4, 0.3), (0.05, 0.25, 0.7)),
    "wide and narrow blob, 5": partial(blobs, 5, (1.0, 0.3), (0.2, 0.8)),
    "2 blobs, 50": partial(blobs, 50, (0.3, 0.3), (0.9, 0.1)),
    "spike amid a slab, 20": partial(concentric, 20),
    "256 signs, 8": partial(squares, 8),
    "faint frequency, 3": partial(frequency, 0.6),
    "clear frequency, 3": partial(frequency, 1.5),
    "1,000 frequencies, 3": partial(frequency, 3.0, 2000),
    "far prior peak, 1": partial(prior_peak, 0),
    "far prior peak, 41": partial(prior_peak, 40),
    "far mean, 2": partial(far_data, 100, 1, 30.0),
    "far slopes, 6": partial(far_data, 100, 5, 28.0),
    "far slopes, 41": partial(far_data, 200, 40, 36.0),
    "far groups, 44": partial(far_data, 40, 3, 17.0, 0.02),
    "spikes and slabs, 3": partial(spikes_and_slabs, 3),
    "spikes and slabs, 8": partial(spikes_and_slabs, 8),
}
