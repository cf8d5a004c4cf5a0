"""Coordinates that remove the funnel of a hierarchical prior, however strong the data are.

A coordinate whose prior has a location and a scale is combined with a Gaussian summary of its
data, and then standardised. Weak data make that the non-centred form, and strong data the
centred one. Power-law tails are also drawn in. All this is a change of variables with its
Jacobian, so any summary leaves Z unchanged.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from bayesodds.model.distributions import place, unwrap
from bayesodds.numerics.weights import Floats

_TAIL_ONSET = 2.0  # in prior scales
_MOST_UNROLLED = 6


class PriorShape(NamedTuple):
    """A rough description of each coordinate's prior. `heavy` is 1 for power-law tails."""

    location: Any
    scale: Any
    heavy: Any


class Centring(NamedTuple):
    """Where `active`, a coordinate's data are summarised as exp(pull x - precision x^2 / 2)."""

    active: Any
    precision: Any
    pull: Any

    @classmethod
    def as_written(cls, dim: int) -> "Centring":
        return cls(np.zeros(dim, bool), np.zeros(dim), np.zeros(dim))

    def affine(self, location: Any, scale: Any, xp: Any = jnp) -> tuple[Any, Any]:
        """Return the shift and slope from a new coordinate to (x - location) / scale."""
        squared = 1 / (1 + self.precision * scale**2)
        return squared * scale * (self.pull - self.precision * location), xp.sqrt(squared)

    def restore(self, points: Floats, prior: PriorShape) -> Floats:
        """Map points in the new coordinates to those as written."""
        with np.errstate(all="ignore"):
            shift, slope = self.affine(prior.location, prior.scale, np)
            moves = slope * points
            moves = np.where(prior.heavy, _TAIL_ONSET * np.sinh(moves / _TAIL_ONSET), moves)
            return np.where(self.active, prior.location + prior.scale * (shift + moves), points)

    def convert(self, points: Floats, prior: PriorShape) -> Floats:
        """Map points as written to the new coordinates."""
        with np.errstate(all="ignore"):
            shift, slope = self.affine(prior.location, prior.scale, np)
            moves = (points - prior.location) / prior.scale - shift
            moves = np.where(prior.heavy, _TAIL_ONSET * np.arcsinh(moves / _TAIL_ONSET), moves)
            return np.where(self.active, moves / slope, points)


def _conditionals(base: Any, free: Array, centring: Centring) -> tuple[Array, Array]:
    """Return a multivariate normal's locations and scales, each given the earlier components."""
    lower = base.scale_tril
    scale, location = (
        jnp.diagonal(lower, axis1=-2, axis2=-1),
        jnp.broadcast_to(base.loc, free.shape),
    )
    for j in range(free.shape[-1] - 1):
        shift, slope = centring.affine(location, scale)
        standard = jnp.where(centring.active, shift + slope * free, (free - location) / scale)
        location += jnp.tril(lower, -1)[..., j] * standard[..., j : j + 1]
    return location, scale


def _location_and_scale(base: Any, free: Array, centring: Centring) -> tuple[Any, Any] | None:
    """Return those of the prior on the unconstrained scale. Rough values will do."""
    kind = type(base)
    if kind in (
        dist.Normal,
        dist.LogNormal,
        dist.StudentT,
        dist.Cauchy,
        dist.Laplace,
        dist.Logistic,
    ):
        return base.loc, base.scale
    if kind in (dist.Beta, dist.BetaProportion):
        a, b = base.concentration1, base.concentration0
        return jnp.log(a / b), jnp.sqrt(1 / a + 1 / b)
    if kind is dist.Gamma:
        return jnp.log(base.concentration / base.rate), jnp.sqrt(1 / base.concentration)
    if kind is dist.MultivariateNormal:
        if (
            free.shape[-1] <= _MOST_UNROLLED
            and jnp.broadcast_shapes(base.shape(), free.shape) == free.shape
        ):
            return _conditionals(base, free, centring)
        return base.loc, jnp.sqrt((base.scale_tril**2).sum(axis=-1))
    return None


def place_centred(
    fn: Any, free: Array, centring: Centring | None
) -> tuple[Array, Array, Array, PriorShape]:
    """Like `place`, in the new coordinates. Also returns the prior's shape."""
    base = unwrap(fn)[0]
    found = None if centring is None else _location_and_scale(base, free, centring)
    # A prior that depends on a summed-out site has an extra axis, and no single location.
    if found is None or jnp.broadcast_shapes(free.shape, *map(jnp.shape, found)) != free.shape:
        return *place(fn, free), PriorShape(*(jnp.full(free.shape, v) for v in (0.0, 1.0, 0.0)))
    assert centring is not None
    location, scale = (jnp.broadcast_to(jnp.asarray(part, float), free.shape) for part in found)
    active = centring.active
    # Inactive coordinates pass through the same formula as the identity.
    origin, unit = jnp.where(active, location, 0.0), jnp.where(active, scale, 1.0)
    shift, slope = centring.affine(origin, unit)
    moves, heavy = slope * free, type(base) in (dist.Cauchy, dist.StudentT)
    if heavy:
        angle = jnp.where(active, moves, 0.0) / _TAIL_ONSET
        moves, slope = (
            jnp.where(active, _TAIL_ONSET * jnp.sinh(angle), moves),
            slope * jnp.cosh(angle),
        )
    standard = shift + moves
    value, log_density, log_jacobian = place(fn, origin + unit * standard)
    event_axes = tuple(range(-fn.event_dim, 0))
    log_volume = jnp.log(unit * slope).sum(event_axes)
    if type(base) is dist.Normal:  # deep in a funnel, value - location has no digits left
        residual = jnp.where(active, standard, (free - location) / scale)
        log_density = (-(residual**2 + np.log(2 * np.pi)) / 2 - jnp.log(scale)).sum(event_axes)
    return (
        value,
        log_density + log_volume,
        log_jacobian + log_volume,
        PriorShape(location, scale, jnp.full(free.shape, float(heavy))),
    )
