"""Thicken a normal's tails without touching its bulk, so that importance weights stay bounded."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import chdtri, ndtri

from bayesodds.numerics.weights import Floats

_ALL_JOINT_UP_TO = 12
_CURVE = 0.4
_CLEARLY_DISTORTED = 0.2


class Tails(NamedTuple):
    """Two stretches: of the radius of the `joint` coordinates, then of each coordinate alone.

    The first grows quadratically past `radius`, the second exponentially past `onsets`.
    """

    joint: Any
    radius: Any
    onsets: Any

    @classmethod
    def suited_to(cls, drivers: int, distortions: Floats, funnelling: float) -> "Tails":
        """Thicken the tails as far as the fit's departures from a Gaussian suggest.

        `distortions` has one for each coordinate, and `funnelling` is how much the scales follow
        the drivers. Each stretched draw is partly wasted, so the rest share a fixed allowance.
        """
        dim, worst = len(distortions), max(distortions.max(), funnelling)
        # No departure at all means an unfitted start, about which nothing is known.
        caution = np.clip(worst / _CLEARLY_DISTORTED, 0.25, 1.0) ** 2 if worst else 1.0
        shares = np.clip(0.3 * distortions[drivers:] - 0.003, 0.02 / dim, 0.1)
        shares /= max(1.0, shares.sum() / 0.4)
        shares = caution * np.concatenate([np.full(drivers, 0.07), shares])
        joint = np.arange(dim) < (dim if dim <= _ALL_JOINT_UP_TO else drivers)
        return cls(joint, np.sqrt(chdtri(joint.sum(), 0.15 * caution)), -ndtri(shares / 2))

    def _radius_of(self, z: Array) -> Array:
        return jnp.sqrt(jnp.where(self.joint, z * z, 0.0).sum() + 1e-300)

    def _grow(self, radius: Array) -> tuple[Array, Array]:
        """Return the factor by which a radius grows, and the log Jacobian."""
        excess = jnp.maximum(radius - self.radius, 0.0)
        factor = 1 + _CURVE * excess**2 / radius
        return factor, jnp.log1p(2 * _CURVE * excess) + (self.joint.sum() - 1) * jnp.log(factor)

    def forward(self, z: Array) -> tuple[Array, Array]:
        """Return the stretched vector and the log Jacobian."""
        factor, log_jacobian = self._grow(self._radius_of(z))
        z = jnp.where(self.joint, factor * z, z)
        excess = jnp.maximum(jnp.abs(z) - self.onsets, 0.0)
        return z + jnp.sign(z) * (jnp.exp(excess) - 1 - excess), log_jacobian + excess.sum()

    def inverse(self, z: Array) -> tuple[Array, Array]:
        """Return the original vector and the log Jacobian of `forward` there."""
        excess = jnp.log1p(jnp.maximum(jnp.abs(z) - self.onsets, 0.0))
        z = jnp.sign(z) * (jnp.minimum(jnp.abs(z), self.onsets) + excess)
        grown = self._radius_of(z)
        beyond = jnp.maximum(grown - self.radius, 0.0)
        radius = jnp.minimum(grown, self.radius) + 2 * beyond / (
            1 + jnp.sqrt(1 + 4 * _CURVE * beyond)
        )
        factor, log_jacobian = self._grow(radius)
        return jnp.where(self.joint, z / factor, z), log_jacobian + excess.sum()
