"""Scales that are themselves parameters."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import factor, plate, sample
from problems import Problem
from scipy import special, stats

from hard.quadrature import log_half_cauchy, log_integral


def neal(size: int) -> Problem:
    def model(y: Array) -> None:
        v = sample("v", dist.Normal(0, 3))
        sample("y", dist.Normal(sample("x", dist.Normal(jnp.zeros(size), jnp.exp(v / 2)))), obs=y)

    y, v = np.random.default_rng(0).normal(size=size), np.linspace(-30, 15, 4501)
    terms = stats.norm.logpdf(y, 0, np.sqrt(1 + np.exp(v))[:, None]).sum(1)
    return Problem(model, {"y": y}, log_integral(terms + stats.norm.logpdf(v, 0, 3), v))


def in_the_likelihood(size: int) -> Problem:
    """No prior has a latent scale here, so there is nothing to recentre."""

    def model() -> None:
        v, x = sample("v", dist.Normal(0, 3)), sample("x", dist.Normal(jnp.zeros(size), 10))
        factor("funnel", dist.Normal(0, jnp.exp(v / 2)).log_prob(x).sum())

    v = np.linspace(-30, 30, 6001)
    terms = size * stats.norm.logpdf(0, 0, np.sqrt(100 + np.exp(v))) + stats.norm.logpdf(v, 0, 3)
    return Problem(model, {}, log_integral(terms, v))


def horseshoe(size: int, centred: bool) -> Problem:
    """Sparse means. Each has a funnel of its own, and the middling ones have two peaks."""

    def model(y: Array) -> None:
        tau = sample("tau", dist.HalfCauchy(1.0))
        with plate("means", size):
            scale = tau * sample("local", dist.HalfCauchy(1.0))
            if centred:
                theta = sample("theta", dist.Normal(0, scale))
            else:
                theta = scale * sample("z", dist.Normal())
            sample("y", dist.Normal(theta), obs=y)

    y = np.random.default_rng(1).normal(size=size)
    y[:3] += [6.0, -4.0, 3.0]
    local, tau = np.linspace(-30, 40, 701), np.linspace(-25, 10, 351)
    spread = np.sqrt(1 + np.exp(2 * (local[:, None] + tau)))[..., None]
    each = stats.norm.logpdf(y, 0, spread) + log_half_cauchy(local)[:, None, None]
    terms = log_integral(each, local).sum(1) + log_half_cauchy(tau)
    return Problem(model, {"y": y}, log_integral(terms, tau))


def random_walk(size: int) -> Problem:
    """A level that hardly moves, so that its steps' scale may be near 0."""

    def model(y: Array) -> None:
        step, noise = sample("step", dist.HalfCauchy(1.0)), sample("noise", dist.HalfCauchy(1.0))
        level = sample("level", dist.GaussianRandomWalk(step, size))
        sample("y", dist.Normal(level, noise), obs=y)

    rng = np.random.default_rng(2)
    y = np.cumsum(rng.normal(0, 0.05, size)) + rng.normal(size=size)
    values, vectors = np.linalg.eigh(np.minimum.outer(*[np.arange(1.0, size + 1)] * 2))
    step, noise = np.linspace(-25, 4, 581)[:, None], np.linspace(-12, 3, 501)
    spread = np.sqrt(np.exp(2 * step)[..., None] * values + np.exp(2 * noise)[:, None])
    terms = stats.norm.logpdf(y @ vectors, 0, spread).sum(-1)
    terms += log_half_cauchy(step) + log_half_cauchy(noise)
    return Problem(model, {"y": y}, log_integral(terms, step, noise))


def sparse_counts(size: int) -> Problem:
    """Gamma rates with an unknown shape. Half the counts are 0, so many log rates are skewed."""

    def model(y: Array) -> None:
        shape, rate = sample("shape", dist.Exponential(1.0)), sample("rate", dist.Gamma(0.1, 1.0))
        with plate("units", size):
            sample("y", dist.Poisson(sample("mean", dist.Gamma(shape, rate))), obs=y)

    rng = np.random.default_rng(3)
    y = rng.poisson(rng.gamma(0.3, 10, size))
    shape, rate = np.linspace(-10, 4, 561)[:, None], np.linspace(-25, 4, 581)
    chance = special.expit(rate)[:, None]
    terms = stats.nbinom.logpmf(y, np.exp(shape)[..., None], chance).sum(-1)
    terms += shape - np.exp(shape) + stats.loggamma.logpdf(rate, 0.1)
    return Problem(model, {"y": y}, log_integral(terms, shape, rate))


def truncated_groups(size: int) -> Problem:
    """Positive effects that hardly differ."""

    def model(y: Array) -> None:
        mu, tau = sample("mu", dist.Normal(1.0, 1.0)), sample("tau", dist.HalfCauchy(1.0))
        with plate("groups", size):
            sample("y", dist.Normal(sample("x", dist.TruncatedNormal(mu, tau, low=0.0))), obs=y)

    y = np.random.default_rng(4).normal(1.5, 1, size)
    mu, log_tau = np.linspace(-6, 4, 801)[:, None], np.linspace(-9, 4, 1301)
    centre, variance = mu[..., None], np.exp(2 * log_tau)[:, None]
    inside = (centre + variance * y) / np.sqrt(variance * (1 + variance))
    terms = stats.norm.logpdf(y, centre, np.sqrt(1 + variance)) + special.log_ndtr(inside)
    terms = (terms - special.log_ndtr(centre / variance**0.5)).sum(-1)
    terms += stats.norm.logpdf(mu, 1, 1) + log_half_cauchy(log_tau)
    terms[:, 0] -= np.log(1 - np.exp(-0.01))  # stands for all the smaller scales
    return Problem(model, {"y": y}, log_integral(terms, mu, log_tau))


def gaussian_process(size: int) -> Problem:
    """A latent curve that may be flat, with an unknown length scale."""
    gaps = np.subtract.outer(*[np.linspace(0, 1, size)] * 2) ** 2

    def model(y: Array) -> None:
        height, length = sample("height", dist.HalfCauchy()), sample("length", dist.LogNormal(-1))
        kernel = jnp.exp(-gaps / length**2) + 1e-4 * jnp.eye(size)
        curve = sample("curve", dist.MultivariateNormal(0.0, height**2 * kernel))
        sample("y", dist.Normal(curve), obs=y)

    y = np.random.default_rng(5).normal(np.sin(np.linspace(0, 6, size)))
    height, length = np.linspace(-25, 8, 661)[:, None], np.linspace(-8, 6, 281)
    values, vectors = np.linalg.eigh(np.exp(-gaps / np.exp(2 * length)[:, None, None]))
    spread = np.sqrt(1 + np.exp(2 * height)[..., None] * (values + 1e-4))
    terms = stats.norm.logpdf(y @ vectors, 0, spread).sum(-1)
    terms += log_half_cauchy(height) + stats.norm.logpdf(length, -1)
    return Problem(model, {"y": y}, log_integral(terms, height, length))


def wide_regression(rows: int, predictors: int) -> Problem:
    """With more predictors than rows the fit can be perfect, so the noise can shrink to 0."""

    def model(x: Array, y: Array) -> None:
        slopes = sample("slopes", dist.Normal(jnp.zeros(predictors)))
        sample("y", dist.Normal(x @ slopes, sample("noise", dist.HalfCauchy(1.0))), obs=y)

    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, predictors))
    y, noise = x[:, 0] + rng.normal(size=rows), np.linspace(-40, 15, 5501)
    values, vectors = np.linalg.eigh(x @ x.T)
    terms = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + np.exp(2 * noise)[:, None])).sum(1)
    return Problem(model, {"x": x, "y": y}, log_integral(terms + log_half_cauchy(noise), noise))


def rates(size: int) -> Problem:
    """Gamma-Poisson groups. A proposal's tails reach shapes at which lgamma has no digits left."""

    def model(y: Array) -> None:
        shape, mean = sample("shape", dist.LogNormal(1.0)), sample("mean", dist.LogNormal())
        with plate("groups", size):
            sample("y", dist.Poisson(sample("rate", dist.Gamma(shape, shape / mean))), obs=y)

    y = np.random.default_rng(size).negative_binomial(3, 0.7, size)
    shape, mean = np.linspace(-3, 8, 221)[:, None], np.linspace(-2, 2, 161)
    chance = special.expit(shape - mean)
    terms = stats.nbinom.logpmf(y, np.exp(shape)[..., None], chance[..., None]).sum(-1)
    terms += stats.norm.logpdf(shape, 1) + stats.norm.logpdf(mean)
    return Problem(model, {"y": y}, log_integral(terms, shape, mean))


PROBLEMS = {
    "Neal's funnel, 31": partial(neal, 30),
    "funnel in a factor, 10": partial(in_the_likelihood, 9),
    "horseshoe, 21": partial(horseshoe, 10, centred=True),
    "horseshoe, non-centred, 21": partial(horseshoe, 10, centred=False),
    "horseshoe, non-centred, 101": partial(horseshoe, 50, centred=False),
    "random walk, 52": partial(random_walk, 50),
    "truncated groups, 22": partial(truncated_groups, 20),
    "Gaussian process, 22": partial(gaussian_process, 20),
    "sparse counts, 42": partial(sparse_counts, 40),
    "more predictors than rows, 9": partial(wide_regression, 4, 8),
    "more predictors than rows, 61": partial(wide_regression, 30, 60),
    "Gamma-Poisson groups, 82": partial(rates, 80),
}
