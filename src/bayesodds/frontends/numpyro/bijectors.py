"""Give a latent site its value, and its density, from unconstrained numbers.

With small shapes many priors have mass closer to a bound than float64 can represent. Their
densities are written here on the unconstrained scale, where it is not lost.
"""

from copy import copy
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import log_sigmoid, softplus
from numpyro.distributions import transforms
from numpyro.distributions.util import sum_rightmost

from bayesodds.frontends.numpyro.densities.truncated_beta import TruncatedBeta
from bayesodds.frontends.numpyro.distributions import is_known_to_be_normalised, is_real, unwrap
from bayesodds.numerics.beta import BetaKernel
from bayesodds.numerics.gamma import exp_remainder, log_gamma_peak

_TINY = 1e-300
EXP_REACH = 690.0  # past this, exp leaves float64
LOCATION_SCALE = (
    *(dist.Normal, dist.LogNormal, dist.StudentT, dist.Cauchy, dist.Laplace, dist.Logistic),
    *(dist.Gumbel, dist.SoftLaplace, dist.AsymmetricLaplace),
)
_MONOTONE = (
    transforms.AffineTransform,
    transforms.ExpTransform,
    transforms.PowerTransform,
    transforms.SigmoidTransform,
    transforms.SoftplusTransform,
)


def _beta(base: Any, free: Array) -> Array:
    return BetaKernel.of(base.concentration1, base.concentration0).log_density(free)


def _truncated_beta(base: Any, free: Array) -> Array:
    log_span = jnp.log(base.high - base.low)
    log_theta = jnp.logaddexp(jnp.log(base.low), log_span + log_sigmoid(free))
    log_rest = jnp.logaddexp(jnp.log1p(-base.high), log_span + log_sigmoid(-free))
    jacobian = log_span + log_sigmoid(free) + log_sigmoid(-free) - log_theta - log_rest
    return base.kernel.log_density(log_theta - log_rest) + jacobian


def _uniform(base: Any, free: Array) -> Array:
    return jnp.where(base.low < base.high, -softplus(free) - softplus(-free), -jnp.inf)


def _kumaraswamy(base: Any, free: Array) -> Array:
    a, b, near = base.concentration1, base.concentration0, jnp.minimum(free, 40.0)
    log_rest = jnp.log(-jnp.expm1(a * log_sigmoid(near))) + near - free  # of 1 - x^a
    return jnp.log(a * b) + a * log_sigmoid(free) + (b - 1) * log_rest + log_sigmoid(-free)


def _gamma_from_mode(base: Any, offset: Array) -> Array:
    return log_gamma_peak(base.concentration) - base.concentration * exp_remainder(offset)


def _gamma(base: Any, free: Array) -> Array:
    return _gamma_from_mode(base, free - jnp.log(base.concentration / base.rate))


def _weibull(base: Any, free: Array) -> Array:
    scaled = base.concentration * (free - jnp.log(base.scale))
    return jnp.log(base.concentration) + scaled - jnp.exp(scaled)


def _exponential(base: Any, free: Array) -> Array:
    scaled = free + jnp.log(base.rate)
    return scaled - jnp.exp(scaled)


def _log_normal(base: Any, free: Array) -> Array:
    return base.base_dist.log_prob(free)


def stick_shapes(dirichlet: Any) -> tuple[Array, Array, Array]:
    """Stick breaking makes independent Betas. Returns their shapes and their logits' offsets."""
    shapes = jnp.asarray(dirichlet.concentration, float)
    remaining = jnp.flip(jnp.cumsum(jnp.flip(shapes, -1), -1), -1)[..., 1:]
    return shapes[..., :-1], remaining, jnp.log(jnp.arange(shapes.shape[-1] - 1, 0.0, -1.0))


def _dirichlet(base: Any, free: Array) -> Array:
    own, remaining, offsets = stick_shapes(base)
    return BetaKernel.of(own, remaining).log_density(free - offsets).sum(-1)


def _lkj(base: Any, free: Array) -> Array:
    # The partial correlations tanh(free) are independent Betas (Lewandowski et al., 2009).
    factor = getattr(base, "base_dist", base)
    columns = np.tril_indices(factor.dimension, -1)[1]
    shapes = jnp.asarray(factor.concentration)[..., None] + (factor.dimension - 2 - columns) / 2
    return (BetaKernel.of(shapes, shapes).log_density(2 * free) + np.log(2)).sum(-1)


_FREE_DENSITIES = {
    dist.Beta: _beta,
    dist.BetaProportion: _beta,
    TruncatedBeta: _truncated_beta,
    dist.Uniform: _uniform,
    dist.Kumaraswamy: _kumaraswamy,
    dist.Gamma: _gamma,
    dist.Chi2: _gamma,
    dist.Weibull: _weibull,
    dist.Exponential: _exponential,
    dist.LogNormal: _log_normal,
    dist.Dirichlet: _dirichlet,
    dist.LKJ: _lkj,
    dist.LKJCholesky: _lkj,
}


def _kernel_from_mode(a: Array, b: Array, offset: Array) -> Array:
    kernel = BetaKernel.of(a, b)
    return kernel.log_height(offset) - kernel.log_width()


def log_density_at_offset(base: Any, offset: Array) -> Array | None:
    """Return the density of a free value from its distance to the prior's location, if we can.

    In the neck of a funnel, the sum of the two has no digits left of that distance.
    """
    kind = type(base)
    if not is_known_to_be_normalised(base):
        return None
    if kind in LOCATION_SCALE:
        centred = copy(base.base_dist if kind is dist.LogNormal else base)
        centred.loc = 0.0
        return centred.log_prob(offset)
    if kind is dist.Gamma:
        return _gamma_from_mode(base, offset)
    if kind in (dist.Beta, dist.BetaProportion):
        return _kernel_from_mode(base.concentration1, base.concentration0, offset)
    if kind is dist.Dirichlet:
        return _kernel_from_mode(*stick_shapes(base)[:2], offset).sum(-1)
    return None


def _peel(fn: Any) -> tuple[Any, list[Any]]:
    """Return the bounded distribution that `fn` only rescales, if any, and the steps from it.

    NumPyro gives a shifted Beta all the reals as its support, and so a density with hard edges.
    """
    base = unwrap(fn)[0]
    if (
        isinstance(base, dist.TransformedDistribution)
        and type(base).log_prob is dist.TransformedDistribution.log_prob
        and all(type(step) in _MONOTONE for step in base.transforms)
        and not is_real(base.base_dist.support)
        and base.base_dist.event_dim == 0
        and is_known_to_be_normalised(base)
    ):
        return unwrap(base.base_dist)[0], base.transforms
    return base, []


def is_exact_at_bounds(fn: Any) -> bool:
    """Whether `place` keeps the density of this distribution right arbitrarily near a bound."""
    source = _peel(fn)[0]
    return type(source) in _FREE_DENSITIES and "support" not in vars(source)


def free_support(fn: Any) -> Any:
    """Return the support onto which `place` first maps the unconstrained numbers."""
    return _peel(fn)[0].support


def unplace(fn: Any, value: Array) -> Array:
    """Return the unconstrained numbers for a value."""
    source, steps = _peel(fn)
    for step in reversed(steps):
        value = step.inv(value)
    return jnp.asarray(transforms.biject_to(source.support).inv(value), float)


def place(fn: Any, free: Array) -> tuple[Array, Array, Array]:
    """Return a site's value, the log density of `free` by batch entry, and the log Jacobian."""
    (source, steps), exact = _peel(fn), is_exact_at_bounds(fn)
    support = source.support
    transform = transforms.biject_to(support)
    # A support that depends on a summed-out site has an axis for it.
    bounds = [jnp.shape(getattr(support, name, 0.0)) for name in ("lower_bound", "upper_bound")]
    free = jnp.broadcast_to(free, jnp.broadcast_shapes(free.shape, *bounds))
    value = transform(jnp.clip(free, -EXP_REACH, EXP_REACH) if exact else free)
    if exact and support is dist.constraints.simplex:
        value = jnp.maximum(value, _TINY)
    log_jacobian = transform.log_abs_det_jacobian(free, value)
    log_jacobian = sum_rightmost(
        log_jacobian, jnp.ndim(log_jacobian) - value.ndim + source.event_dim
    )
    if exact:
        log_density = _FREE_DENSITIES[type(source)](source, free)
    else:
        log_density = source.log_prob(value) + log_jacobian
    for step in steps:
        before, value = value, jnp.clip(step(value), -1 / _TINY, 1 / _TINY)
        log_jacobian += step.log_abs_det_jacobian(before, value)
    added = fn.event_dim - source.event_dim
    shape = jnp.broadcast_shapes(
        log_density.shape, fn.shape()[: len(fn.shape()) - source.event_dim]
    )
    return value, *(
        sum_rightmost(jnp.broadcast_to(part, shape), added) for part in (log_density, log_jacobian)
    )
