"""Find the location and scale of a site's prior, and place the site in recentred coordinates."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions.util import sum_rightmost

from bayesodds.frontends.numpyro.bijectors import (
    LOCATION_SCALE,
    log_density_at_offset,
    place,
    stick_shapes,
)
from bayesodds.frontends.numpyro.densities.atoms import has_atoms, place_with_atoms
from bayesodds.frontends.numpyro.distributions import unwrap
from bayesodds.targets.centring import TAIL_ONSET, Centring, PriorShape

_MOST_UNROLLED = 6
_TRUNCATED = (
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
)
_WITH_MOMENTS = (dist.LowRankMultivariateNormal, dist.GaussianStateSpace, dist.CirculantNormal)
_HEAVY = (dist.Cauchy, dist.StudentT, dist.MultivariateStudentT)


def _conditionals(base: Any, free: Array, centring: Centring) -> tuple[Array, Array]:
    """Return a multivariate normal's locations and scales, each given the earlier components."""
    lower = base.scale_tril
    scale = jnp.diagonal(lower, axis1=-2, axis2=-1)
    location = jnp.broadcast_to(base.loc, free.shape)
    if free.shape[-1] > _MOST_UNROLLED:
        # Each standardised value is linear in those before it.
        shift, slope = centring.affine(location, scale)
        own = jnp.where(centring.active, shift + slope * free, (free - location) / scale)
        pushed = jnp.where(centring.active, slope**2 * scale * centring.precision, 1 / scale)
        strict = jnp.broadcast_to(jnp.tril(lower, -1), (*free.shape, free.shape[-1]))
        standard = solve_triangular(
            pushed[..., None] * strict, own[..., None], lower=True, unit_diagonal=True
        )
        return location + (strict @ standard)[..., 0], scale
    for j in range(free.shape[-1] - 1):
        shift, slope = centring.affine(location, scale)
        standard = jnp.where(centring.active, shift + slope * free, (free - location) / scale)
        location += jnp.tril(lower, -1)[..., j] * standard[..., j : j + 1]
    return location, scale


def _steps(scale: Array, free: Array, centring: Centring) -> tuple[Array, Array] | None:
    """Return a random walk's locations and scales, each given the steps before."""
    if jnp.broadcast_shapes(scale.shape, free.shape) != free.shape:
        return None
    shift, slope = centring.affine(0.0, scale)
    # Each value is linear in the one before it.
    kept = jnp.where(centring.active, slope**2, 0.0)
    added = jnp.where(centring.active, scale * (shift + slope * free), free)

    def step(before: Array, terms: tuple[Array, Array]) -> tuple[Array, Array]:
        return terms[0] * before + terms[1], before

    terms = jnp.moveaxis(kept, -1, 0), jnp.moveaxis(added, -1, 0)
    return jnp.moveaxis(jax.lax.scan(step, jnp.zeros(free.shape[:-1]), terms)[1], 0, -1), scale


def _within_bounds(cut: Any) -> tuple[Array, Array]:
    """Return the location and scale of a truncated distribution's log distances to its bounds."""
    inner, location, scale = cut.base_dist, jnp.zeros(()), jnp.zeros(())
    for name, sign in (("low", 1), ("high", -1)):
        if (bound := vars(cut).get(name)) is not None:
            # A typical distance from the bound, in scales, wherever the location lies.
            distance = jnp.exp(jnp.arcsinh(sign * (inner.loc - bound) / inner.scale / 2))
            sign = 1 if isinstance(cut, dist.RightTruncatedDistribution) else sign
            location += sign * jnp.log(distance * inner.scale)
            scale += 1 / (1 + distance)
    return location, scale


def _location_and_scale(base: Any, free: Array, centring: Centring) -> tuple[Any, Any] | None:
    """Return those of the prior on the unconstrained scale. Rough values will do."""
    kind = type(base)
    if kind in LOCATION_SCALE:
        return base.loc, base.scale
    if kind in (dist.Beta, dist.BetaProportion):
        a, b = base.concentration1, base.concentration0
        return jnp.log(a / b), jnp.sqrt(1 / a + 1 / b)
    if kind is dist.Dirichlet:
        a, b, offsets = stick_shapes(base)
        return jnp.log(a / b) + offsets, jnp.sqrt(1 / a + 1 / b)
    if kind in _TRUNCATED and type(base.base_dist) in LOCATION_SCALE:
        return _within_bounds(base)
    if kind is dist.ZeroSumNormal:
        return 0.0, jnp.expand_dims(base.scale, tuple(range(-base.event_dim, 0)))
    if kind is dist.GaussianRandomWalk:
        return _steps(jnp.asarray(base.scale)[..., None], free, centring)
    if kind is dist.Gamma:
        return jnp.log(base.concentration / base.rate), jnp.sqrt(1 / base.concentration)
    if kind in (dist.MultivariateNormal, dist.MultivariateStudentT):
        fits = jnp.broadcast_shapes(base.shape(), free.shape) == free.shape
        if kind is dist.MultivariateNormal and fits:
            return _conditionals(base, free, centring)
        return base.loc, jnp.sqrt((base.scale_tril**2).sum(axis=-1))
    if kind in _WITH_MOMENTS:
        return base.mean, jnp.sqrt(base.variance)
    return None


def place_centred(
    fn: Any, free: Array, centring: Centring | None
) -> tuple[Array, Array, Array, PriorShape]:
    """Like `place`, in the new coordinates. Also returns the prior's shape."""
    base = unwrap(fn)[0]
    found = None if centring is None else _location_and_scale(base, free, centring)
    # A prior that depends on a summed-out site has an extra axis, and no single location.
    if found is None or jnp.broadcast_shapes(free.shape, *map(jnp.shape, found)) != free.shape:
        placed = (place_with_atoms if has_atoms(fn) else place)(fn, free)
        return *placed, PriorShape(*(jnp.full(free.shape, v) for v in (0.0, 1.0, 0.0)))
    assert centring is not None
    location, scale = (jnp.broadcast_to(jnp.asarray(part, float), free.shape) for part in found)
    active = centring.active
    # Inactive coordinates pass through the same formula as the identity.
    origin, unit = jnp.where(active, location, 0.0), jnp.where(active, scale, 1.0)
    shift, slope = centring.affine(origin, unit)
    moves, heavy = slope * free, type(base) in _HEAVY
    if heavy:
        angle = jnp.where(active, moves, 0.0) / TAIL_ONSET
        moves = jnp.where(active, TAIL_ONSET * jnp.sinh(angle), moves)
        slope = slope * jnp.cosh(angle)
    standard = shift + moves
    value, log_density, log_jacobian = place(fn, origin + unit * standard)
    event_axes = tuple(range(-fn.event_dim, 0))
    log_volume = jnp.log(unit * slope).sum(event_axes)
    exact = log_density_at_offset(base, jnp.where(active, scale * standard, free - location))
    if exact is not None:
        log_density = sum_rightmost(exact, fn.event_dim - base.event_dim)
    return (
        value,
        log_density + log_volume,
        log_jacobian + log_volume,
        PriorShape(location, scale, jnp.full(free.shape, float(heavy))),
    )
