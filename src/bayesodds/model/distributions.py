"""Look inside NumPyro distributions, and place a latent site from unconstrained values."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.nn import log_sigmoid
from jax.scipy.special import gammaln
from numpyro.distributions.transforms import biject_to
from numpyro.distributions.util import sum_rightmost

from bayesodds.model.truncated_beta import TruncatedBeta
from bayesodds.numerics.beta import BetaKernel

_WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
_TINY = 1e-300


def unwrap(fn: Any) -> tuple[Any, list[Any]]:
    """Return the distribution under expand, to_event and mask, and masks for its batch."""
    masks: list[Any] = []
    while isinstance(fn, _WRAPPERS):
        if isinstance(fn, dist.MaskedDistribution):
            masks.append(fn._mask)
        elif isinstance(fn, dist.Independent):
            added = (..., *[None] * fn.reinterpreted_batch_ndims)
            masks = [mask[added] if jnp.ndim(mask) else mask for mask in masks]
        fn = fn.base_dist
    return fn, masks


def unmask(fn: Any) -> Any:
    """Return the distribution without its masks."""
    if isinstance(fn, dist.MaskedDistribution):
        return unmask(fn.base_dist).expand(fn.batch_shape)
    if isinstance(fn, dist.ExpandedDistribution):
        return unmask(fn.base_dist).expand(fn.batch_shape)
    if isinstance(fn, dist.Independent):
        return unmask(fn.base_dist).to_event(fn.reinterpreted_batch_ndims)
    return fn


def widen(fn: Any) -> Any:
    """Return the distribution with float32 parameters, made outside our scope, in float64."""

    def narrow(leaf: Any) -> bool:
        return getattr(leaf, "dtype", None) == jnp.float32

    if not any(map(narrow, jax.tree.leaves(fn))):
        return fn
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float) if narrow(leaf) else leaf, fn)


def _beta(base: Any, free: Array) -> Array:
    return BetaKernel.of(base.concentration1, base.concentration0).log_density(free)


def _truncated_beta(base: Any, free: Array) -> Array:
    log_span = jnp.log(base.high - base.low)
    log_theta = jnp.logaddexp(jnp.log(base.low), log_span + log_sigmoid(free))
    log_rest = jnp.logaddexp(jnp.log1p(-base.high), log_span + log_sigmoid(-free))
    jacobian = log_span + log_sigmoid(free) + log_sigmoid(-free) - log_theta - log_rest
    return base.kernel.log_density(log_theta - log_rest) + jacobian


def _gamma(base: Any, free: Array) -> Array:
    scaled = free + jnp.log(base.rate)
    return base.concentration * scaled - jnp.exp(scaled) - gammaln(base.concentration * 1.0)


def _dirichlet(base: Any, free: Array) -> Array:
    # Stick breaking turns a Dirichlet into independent Betas.
    shapes = jnp.asarray(base.concentration, float)
    remaining = jnp.flip(jnp.cumsum(jnp.flip(shapes, -1), -1), -1)[..., 1:]
    logits = free - jnp.log(jnp.arange(free.shape[-1], 0.0, -1.0))
    return BetaKernel.of(shapes[..., :-1], remaining).log_density(logits).sum(-1)


# With small shapes these have mass closer to a bound than float64 can represent.
_FREE_DENSITIES = {
    dist.Beta: _beta,
    dist.BetaProportion: _beta,
    TruncatedBeta: _truncated_beta,
    dist.Gamma: _gamma,
    dist.Chi2: _gamma,
    dist.Dirichlet: _dirichlet,
}


def is_exact_at_bounds(fn: Any) -> bool:
    """Whether `place` keeps the density of this distribution right arbitrarily near a bound."""
    return type(unwrap(fn)[0]) in _FREE_DENSITIES


def place(fn: Any, free: Array) -> tuple[Array, Array, Array]:
    """Return a site's value, the log density of `free` by batch entry, and the log Jacobian."""
    transform = biject_to(fn.support)
    # A support that depends on a summed-out site has an axis for it.
    bounds = [jnp.shape(getattr(fn.support, name, 0.0)) for name in ("lower_bound", "upper_bound")]
    free = jnp.broadcast_to(free, jnp.broadcast_shapes(free.shape, *bounds))
    value = transform(free)
    log_jacobian = transform.log_abs_det_jacobian(free, value)
    log_jacobian = sum_rightmost(log_jacobian, jnp.ndim(log_jacobian) - value.ndim + fn.event_dim)
    base, _ = unwrap(fn)
    if type(base) not in _FREE_DENSITIES:
        return value, fn.log_prob(value) + log_jacobian, log_jacobian
    log_density = _FREE_DENSITIES[type(base)](base, free)
    log_density = sum_rightmost(log_density, fn.event_dim - base.event_dim)
    return jnp.maximum(value, _TINY), log_density, log_jacobian
