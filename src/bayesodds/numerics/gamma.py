"""Ratios of Gamma functions and Gamma kernels that keep their digits for any shape.

Each is written with Stirling's series, so that its large terms cancel on paper and not in float64.
"""

from functools import reduce
from operator import mul

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

_SHIFT = 8  # from here up, `stirling_series` holds
_EXP_SERIES = 1.0 / np.cumprod(np.arange(1.0, 12.0))[:0:-1]


def _polynomial(coefficients: np.ndarray, x: Array) -> Array:
    """JAX's `polyval` is a scan, which would pass for a recurrence of the model's own."""
    return reduce(lambda total, c: total * x + c, coefficients[1:], jnp.asarray(coefficients[0]))


def exp_remainder(x: Array) -> Array:
    """Return exp(x) - 1 - x."""
    small = jnp.clip(x, -0.1, 0.1)
    return jnp.where(jnp.abs(x) < 0.1, x * x * _polynomial(_EXP_SERIES, small), jnp.expm1(x) - x)


def stirling_series(inverse: Array) -> Array:
    """Return `stirling_remainder` at 1 / inverse, to 1e-13 from 8 up."""
    terms = np.array([-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12])
    return _polynomial(terms, inverse**2) * inverse


def stirling_remainder(x: Array) -> Array:
    """Return log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2."""
    small, large = jnp.where(x < 15.0, x, 15.0), jnp.where(x < 15.0, 15.0, x)
    direct = gammaln(small) - (small - 0.5) * jnp.log(small) + small - 0.5 * np.log(2 * np.pi)
    return jnp.where(x < 15.0, direct, stirling_series(1 / large))


def log_factorial(n: ArrayLike) -> Array:
    """It is exactly 0 at 0, as a hurdle model needs the chance of a zero to all its digits."""
    return jnp.where(n == 0, 0.0, gammaln(n + 1.0))


@jax.jit
def log_rising(x: ArrayLike, n: ArrayLike) -> Array:
    """Return log Gamma(x + n) - log Gamma(x), with both arguments shifted up to Stirling's."""
    x, n = jnp.asarray(x, float), jnp.asarray(n, float)
    low, high = x + _SHIFT, x + n + _SHIFT
    unit = 1 / high  # keeps the products below within float64
    skipped = [reduce(mul, ((start + i) * unit for i in range(1, _SHIFT))) for start in (x, x + n)]
    return (
        (low - 0.5) * jnp.log1p(n / low)
        + n * (jnp.log(high) - 1)
        + (stirling_series(unit) - stirling_series(1 / low))
        + (jnp.log(skipped[0] / skipped[1]) - jnp.log1p(n / x))
    )


def log_gamma_peak(shape: ArrayLike) -> Array:
    """Return the highest log density of log X, where X has a Gamma distribution."""
    shape = jnp.asarray(shape, float)
    return jnp.log(shape / (2 * np.pi)) / 2 - stirling_remainder(shape)


@jax.jit
def log_gamma_kernel(shape: ArrayLike, rate: ArrayLike, x: ArrayLike) -> Array:
    """Return the log of x times the Gamma density at x, in Loader's (2000) saddle-point form."""
    ratio = jnp.asarray(rate / shape * x)
    in_range = (ratio > 1e-300) & (ratio < 1e300)
    safe = jnp.where(in_range, ratio, 1.0)
    log_ratio = jnp.log(rate) - jnp.log(shape) + jnp.log(x)
    far = shape * (log_ratio + 1) - rate * x
    return log_gamma_peak(shape) + jnp.where(in_range, shape * (jnp.log(safe) - (safe - 1)), far)


def log_dirichlet_kernel(shapes: Array, x: Array) -> Array:
    """Return the log of the Dirichlet density at x times the product of x, along the last axis."""
    total = shapes.sum(axis=-1, keepdims=True)
    return log_gamma_kernel(shapes, total, x).sum(axis=-1) - log_gamma_peak(total[..., 0])
