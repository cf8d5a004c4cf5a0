"""The log probability of a tail or an interval, for truncated and censored distributions.

NumPyro works these out from a CDF, which rounds to 0 or 1 some eight standard deviations out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import log1mexp, log_sigmoid, softplus
from jax.scipy.special import erf, log_ndtr

from bayesodds import internals
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.numerics.beta import BetaKernel
from bayesodds.numerics.gamma import exp_remainder, log_gamma_peak, log_rising
from bayesodds.numerics.log_concave import log_upper_tail
from bayesodds.targets.rounding import UNTESTED

_NARROW = 1e-4  # of its tail; the mass of a narrower interval is integrated, not subtracted
_MOST_EXPONENT = 705.0


def _student(fn: Any, z: Array) -> Array:
    df = jnp.asarray(fn.df, float)

    def log_density(u: Array) -> Array:  # of arcsinh(z / sqrt(df))
        near = jnp.log1p(2 * jnp.sinh(jnp.clip(u, -2, 2) / 2) ** 2)
        log_cosh = jnp.where(jnp.abs(u) < 2, near, jnp.logaddexp(u, -u) - np.log(2))
        return log_rising(df / 2, 0.5) - np.log(np.pi) / 2 - df * log_cosh

    return log_upper_tail(log_density, jnp.arcsinh(z / jnp.sqrt(df)), jnp.zeros(()), df)


def _laplace(_: Any, z: Array) -> Array:
    return jnp.where(z > 0, -z - np.log(2), jnp.log1p(-jnp.exp(jnp.minimum(z, 0)) / 2))


def _soft_laplace(_: Any, z: Array) -> Array:
    near = jnp.clip(z, -40, 40)
    return jnp.log(jnp.arctan(jnp.exp(-near)) * 2 / np.pi) - jnp.maximum(z - 40, 0)


# The upper tail at a standardised value.
_SYMMETRIC: dict[type, Callable[[Any, Array], Array]] = {
    dist.Normal: lambda _, z: log_ndtr(-z),
    dist.Cauchy: lambda _, z: jnp.log(jnp.arctan2(1.0, z) / np.pi),
    dist.Logistic: lambda _, z: log_sigmoid(-z),
    dist.Laplace: _laplace,
    dist.SoftLaplace: _soft_laplace,
    dist.StudentT: _student,
}


def _from_hazard(cumulative_hazard: Array, upper: bool) -> Array:
    # The cap keeps the gradient finite where the lower tail is 1.
    return -cumulative_hazard if upper else log1mexp(jnp.minimum(cumulative_hazard, _MOST_EXPONENT))


def _half_normal(z: Array, upper: bool) -> Array:
    return np.log(2) + log_ndtr(-z) if upper else jnp.log(erf(z / np.sqrt(2)))


def _half_cauchy(z: Array, upper: bool) -> Array:
    return jnp.log((jnp.arctan2(1.0, z) if upper else jnp.arctan(z)) * 2 / np.pi)


def _gamma(shape: Any, rate: Any, x: Any, upper: bool) -> Array:
    shape, sign = jnp.asarray(shape, float), 1 if upper else -1

    def log_density(t: Array) -> Array:  # of the log, from its mode
        offset = jnp.minimum(sign * t, _MOST_EXPONENT - jnp.log(jnp.maximum(shape, 1.0)))
        return log_gamma_peak(shape) - shape * exp_remainder(offset)

    offset = jnp.log(rate / shape) + jnp.log(jnp.maximum(x, 1e-300))
    bend = -jnp.log(jnp.minimum(shape, 1.0))
    found = log_upper_tail(log_density, sign * offset, sign * bend, 1.0 if upper else shape)
    return jnp.where(x > 0, found, 0.0 if upper else -jnp.inf)


def _beta(a: Any, b: Any, logit: Array, upper: bool) -> Array:
    if not upper:
        return _beta(b, a, -logit, True)
    kernel = BetaKernel.of(a, b)
    bend = jnp.log(jnp.minimum(kernel.b, 1.0) / jnp.minimum(kernel.a, 1.0))
    offset = jnp.clip(logit, -_MOST_EXPONENT, _MOST_EXPONENT) - kernel.centre
    found = log_upper_tail(kernel.log_height, offset, bend, kernel.b) - kernel.log_width()
    return jnp.where(jnp.isinf(logit), jnp.minimum(-logit, 0.0), found)


def _asymmetric_laplace(fn: Any, x: Array, upper: bool) -> Array:
    z, total = x - fn.loc, fn.left_scale + fn.right_scale
    scale = jnp.where(z < 0, fn.left_scale, fn.right_scale)
    outward = jnp.log(scale / total) - jnp.abs(z) / scale
    inward = jnp.where(z < 0, fn.right_scale, fn.left_scale) - scale * jnp.expm1(
        -jnp.abs(z) / scale
    )
    return jnp.where((z >= 0) == upper, outward, jnp.log(inward / total))


def _transformed(fn: Any, x: Array, upper: bool) -> Array:
    sign = 1
    for transform in reversed(fn.transforms):
        sign, x = sign * transform.sign, transform.inv(x)
    rising, falling = (log_tail(fn.base_dist, x, side) for side in (upper, not upper))
    return jnp.where(sign > 0, rising, falling)


# Each stands in for that class's `cdf`, and so for its subclasses that inherit it.
_TAILS: dict[type, Callable[[Any, Array, bool], Array]] = {
    dist.AsymmetricLaplace: _asymmetric_laplace,
    dist.AsymmetricLaplaceQuantile: lambda f, x, up: _asymmetric_laplace(
        internals.as_asymmetric_laplace(f), x, up
    ),
    dist.Beta: lambda f, x, up: _beta(
        f.concentration1, f.concentration0, jax.scipy.special.logit(x), up
    ),
    dist.Dagum: lambda f, x, up: _from_hazard(
        f.concentration * softplus(f.sharpness * jnp.log(f.scale / x)), not up
    ),
    dist.Exponential: lambda f, x, up: _from_hazard(f.rate * x, up),
    dist.Gamma: lambda f, x, up: _gamma(f.concentration, f.rate, x, up),
    dist.GammaPoisson: lambda f, x, up: _beta(
        f.concentration, jnp.floor(x) + 1, jnp.log(f.rate), up
    ),
    dist.Gompertz: lambda f, x, up: _from_hazard(f.concentration * jnp.expm1(f.rate * x), up),
    dist.Gumbel: lambda f, x, up: _from_hazard(jnp.exp((f.loc - x) / f.scale), not up),
    dist.HalfCauchy: lambda f, x, up: _half_cauchy(x / f.scale, up),
    dist.HalfNormal: lambda f, x, up: _half_normal(x / f.scale, up),
    dist.Levy: lambda f, x, up: _half_normal(jnp.sqrt(f.scale / (x - f.loc)), not up),
    dist.Poisson: lambda f, x, up: _gamma(jnp.floor(x) + 1, 1.0, f.rate, not up),
    dist.TransformedDistribution: _transformed,
    dist.Weibull: lambda f, x, up: _from_hazard((x / f.scale) ** f.concentration, up),
}


def log_tail(fn: Any, x: Any, upper: bool) -> Array:
    """Return log P(X > x) if `upper`, and else log P(X <= x)."""
    fn, x = unwrap(fn)[0], jnp.asarray(x, float)
    owner = next(kind for kind in type(fn).__mro__ if "cdf" in vars(kind))
    with jax.named_scope(UNTESTED):  # a ratio of two tiny tails can still lose digits
        if owner in _SYMMETRIC:
            return _SYMMETRIC[owner](fn, (x - fn.loc if upper else fn.loc - x) / fn.scale)
        if owner in _TAILS:
            return _TAILS[owner](fn, x, upper)
        return jnp.log1p(-fn.cdf(x)) if upper else jnp.log(fn.cdf(x))


def log_between(fn: Any, low: Any, high: Any) -> Array:
    """Return log P(low < X <= high). A bound of None is no bound."""
    if low is None or high is None:
        return log_tail(fn, high if low is None else low, upper=high is None)
    above, below = partial(log_tail, fn, upper=True), partial(log_tail, fn, upper=False)
    # Subtract within the smaller tail, where the digits are.
    upward = (from_low := above(low)) < (to_high := below(high))
    whole = jnp.where(upward, from_low, to_high)
    gap = whole - jnp.where(upward, above(high), below(low))
    if fn.support.is_discrete:
        return whole + log1mexp(gap)
    narrow = gap < _NARROW
    middle, half = (low + high) / 2, (high - low) / 2
    gauss = [fn.log_prob(middle + side * half / np.sqrt(3)) for side in (-1, 1)]
    subtracted = whole + log1mexp(jnp.where(narrow, 1.0, jnp.minimum(gap, _MOST_EXPONENT)))
    return jnp.where(narrow, jnp.logaddexp(*gauss) + jnp.log(half), subtracted)
