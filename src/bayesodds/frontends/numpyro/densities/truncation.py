"""Densities and draws of truncated and censored distributions that hold far out in a tail."""

from collections.abc import Callable
from copy import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import log1mexp
from numpyro.distributions.transforms import biject_to

from bayesodds.frontends.numpyro.densities.tail_masses import log_between, log_tail

TRUNCATED = (
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
    dist.LeftTruncatedGamma,
    dist.RightTruncatedGamma,
    dist.TwoSidedTruncatedGamma,
)
# So many scales from its location, a distribution's tail is exponential to 1e-8 or better.
_EXPONENTIAL_FROM = {dist.Normal: 1e4} | dict.fromkeys(
    (dist.Laplace, dist.Logistic, dist.SoftLaplace), 40.0
)
_LEAST_INVERTIBLE = np.log(1e-8)  # a smaller mass leaves the inverse CDF too few digits
_BISECTIONS = 64


def _bounds(fn: Any) -> tuple[Any, Any]:
    return vars(fn).get("low"), vars(fn).get("high")


def _within_reach(fn: Any) -> Any:
    """Return a base with the same shape between the bounds, whose log density there is modest."""
    if (most := _EXPONENTIAL_FROM.get(type(fn.base_dist))) is None:
        return fn.base_dist
    base, nearest = copy(fn.base_dist), jnp.clip(fn.base_dist.loc, *_bounds(fn))
    distance = (base.loc - nearest) / base.scale
    far = jnp.abs(distance) > most
    if type(base) is dist.Normal:  # its rate of decay is distance / scale
        base.scale = base.scale * (most / jnp.where(far, jnp.abs(distance), most))
    base.loc = jnp.where(far, nearest + jnp.sign(distance) * most * base.scale, base.loc)
    return base


def truncated_log_prob(fn: Any, value: Any) -> Array:
    base = _within_reach(fn)
    return base.log_prob(value) - log_between(base, *_bounds(fn))


def truncated_sample(
    original: Callable[..., Array], fn: Any, key: Array, sample_shape: tuple[int, ...] = ()
) -> Array:
    """Keep NumPyro's `original` draws where they are good, and elsewhere invert by bisection."""
    base, (low, high), shape = _within_reach(fn), _bounds(fn), fn.shape(sample_shape)
    log_mass, to_support = log_between(base, low, high), biject_to(fn.support)
    level = log_mass + jnp.log(jax.random.uniform(key, shape, minval=1e-300))
    # NumPyro needs another library to invert Student's t.
    invertible = type(base) is not dist.StudentT
    hard = (log_mass < _LEAST_INVERTIBLE) | (not invertible)
    rising = hasattr(fn.support, "lower_bound")  # whether x rises with the free value

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        step, free = state
        x = to_support(free)
        if high is None:
            too_high = log_tail(base, x, upper=True) < level
        else:
            too_high = log_between(base, low, x) > level
        return step / 2, free + jnp.where(too_high == rising, -step, step)

    first = 350.0
    _, free = jax.lax.while_loop(
        lambda state: jnp.any(hard) & (state[0] > first * 2.0**-_BISECTIONS),
        halve,
        (jnp.asarray(first), jnp.zeros(shape)),
    )
    return jnp.where(hard, to_support(free), original(fn, key, sample_shape) if invertible else 0.0)


def one_sided_log_prob(upper: bool, fn: Any, value: Any) -> Array:
    """The censored rows have the probability of a tail."""
    return jnp.where(
        fn.censored, log_tail(fn.base_dist, value, upper), fn.base_dist.log_prob(value)
    )


def interval_kinds(fn: Any, value: Any) -> tuple[Array, ...]:
    """Return which rows lie below their second end, above their first, or at one point."""
    left, right = fn.left_censored, fn.right_censored
    return left & ~right, right & ~left, ~left & ~right & (value[..., 0] == value[..., 1])


def interval_log_prob(fn: Any, value: Any) -> Array:
    base, value = fn.base_dist, jnp.asarray(value, float)
    below, above, point = interval_kinds(fn, value)
    # An end that does not count may be infinite, and would spoil the gradient.
    inside = base.support.feasible_like(value[..., 0])
    low, high = jnp.where(below, inside, value[..., 0]), jnp.where(above, inside, value[..., 1])
    plain = ~(below | above | point)
    between = log_between(base, jnp.where(plain, low, inside), jnp.where(plain, high, inside + 1))
    outside = fn.left_censored & fn.right_censored
    return jnp.select(
        jnp.broadcast_arrays(below, above, point, outside),
        [
            log_tail(base, high, upper=False),
            log_tail(base, low, upper=True),
            base.log_prob(low),
            log1mexp(jnp.where(outside, -between, 1.0)),
        ],
        between,
    )
