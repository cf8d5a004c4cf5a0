"""Coordinates that remove the funnel of a hierarchical prior, however strong the data are.

A coordinate whose prior has a location m and a scale s is combined with a Gaussian summary of its
data, exp(b x - p x^2 / 2), and then standardised:

    x = (m + b s^2) / (1 + p s^2) + u s / sqrt(1 + p s^2).

Weak data make that the non-centred form, and strong data the centred one (Papaspiliopoulos, Roberts
and Skold, 2007). Power-law tails are also drawn in. All this is a change of variables with its
Jacobian, so any summary leaves Z unchanged.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from bayesodds.numerics.arrays import Points, Vector
from bayesodds.numerics.weights import Floats

TAIL_ONSET = 2.0  # in prior scales


class PriorShape(NamedTuple):
    """A rough description of each coordinate's prior. `heavy` is 1 for power-law tails."""

    location: Float[Any, "*batch dim"]
    scale: Float[Any, "*batch dim"]
    heavy: Float[Any, "*batch dim"]


class Centring(NamedTuple):
    """Where `active`, a coordinate's data are summarised as exp(pull x - precision x^2 / 2)."""

    active: Bool[Any, " dim"]
    precision: Vector
    pull: Vector

    @classmethod
    def as_written(cls, dim: int) -> Centring:
        return cls(np.zeros(dim, bool), np.zeros(dim), np.zeros(dim))

    def affine(self, location: Any, scale: Any, xp: Any = jnp) -> tuple[Any, Any]:
        """Return the shift and slope from a new coordinate to (x - location) / scale."""
        squared = 1 / (1 + self.precision * scale**2)
        return squared * scale * (self.pull - self.precision * location), xp.sqrt(squared)

    @np.errstate(all="ignore")
    def restore(self, points: Any, prior: PriorShape, xp: Any = np) -> tuple[Any, Any]:
        """Map points in the new coordinates to those as written. Also returns the log Jacobian."""
        location = xp.where(self.active, prior.location, 0)
        scale = xp.where(self.active, prior.scale, 1)
        shift, slope = self.affine(location, scale, xp)
        heavy = self.active & (prior.heavy > 0)
        angles = xp.where(heavy, slope * points / TAIL_ONSET, 0.0)
        moves = xp.where(heavy, TAIL_ONSET * xp.sinh(angles), slope * points)
        return location + scale * (shift + moves), xp.log(scale * slope * xp.cosh(angles)).sum(-1)

    def convert(self, points: Points, prior: PriorShape) -> Floats:
        """Map points as written to the new coordinates."""
        with np.errstate(all="ignore"):
            shift, slope = self.affine(prior.location, prior.scale, np)
            moves = (points - prior.location) / prior.scale - shift
            moves = np.where(prior.heavy, TAIL_ONSET * np.arcsinh(moves / TAIL_ONSET), moves)
            return np.where(self.active, moves / slope, points)
