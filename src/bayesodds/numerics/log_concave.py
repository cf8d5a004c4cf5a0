"""The tail integral of a log-concave density, to the same relative accuracy however small it is.

JAX's incomplete Gamma and Beta functions underflow, never return for a huge shape, or have no
gradient in the shape. This is the double-exponential rule of Takahasi and Mori (1974) instead.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

LogDensity = Callable[[Array], Array]  # element by element, with any leading axes
_STEP = 1 / 7
_GRID = np.arange(-3.3, 11.5, _STEP)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_LOG_WEIGHTS = np.log(_STEP * _NODES * (1 + np.exp(-_GRID)))
_LINEAR_BEYOND = 750.0  # this far out on a log or logit scale, a log density is a straight line
_FLOOR = -1e300


def _slope(function: LogDensity) -> LogDensity:
    return lambda t: jax.jvp(function, (t,), (jnp.ones_like(t),))[1]


def _log_integral(log_density: LogDensity, start: Array, length: Array | float) -> Array:
    """Integrate upward from `start`, near which the density must be about at its highest."""
    slope, curvature = jax.jvp(_slope(log_density), (start,), (jnp.ones_like(start),))
    steepness = jnp.nan_to_num(1 + jnp.abs(slope) + jnp.sqrt(jnp.abs(curvature)), nan=1.0)
    width = jax.lax.stop_gradient(jnp.minimum(1 / steepness, length))
    nodes, log_weights = (part.reshape(-1, *[1] * start.ndim) for part in (_NODES, _LOG_WEIGHTS))
    # The rule is for a half line, which this maps onto the length.
    decay = nodes * (width / length)
    heights = log_density(start - length * jnp.expm1(-decay))
    return logsumexp(jnp.maximum(heights - decay + log_weights, _FLOOR), axis=0) + jnp.log(width)


def log_upper_tail(
    log_density: LogDensity, t: Array, bend: Array, least_slope: Array | float
) -> Array:
    """Return the log integral from t up. The density is on a log or logit scale.

    `bend` is where it turns downward. Far above that, it falls at least as fast as `least_slope`.
    """
    t, bend, least_slope = jnp.broadcast_arrays(t, bend, least_slope)
    below = t < bend
    start = jnp.where(below, bend, t)
    outer = jnp.logaddexp(
        _log_integral(log_density, start, _LINEAR_BEYOND),
        jnp.maximum(log_density(start + _LINEAR_BEYOND) - jnp.log(least_slope), _FLOOR),
    )
    inner = _log_integral(lambda u: log_density(-u), -bend, jnp.where(below, bend - t, 1.0))
    return jnp.where(below, jnp.logaddexp(outer, inner), outer)
