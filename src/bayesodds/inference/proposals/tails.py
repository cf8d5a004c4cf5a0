"""Thicken a normal's tails without touching its bulk, so that importance weights stay bounded."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jaxtyping import Bool
from scipy import special

from bayesodds.numerics.arrays import Scalar, Vector, namespace

_ALL_JOINT_UP_TO = 12
_CURVE = 0.4
_CAUTIONS = np.geomspace(1 / 16, 1, 17)
_CLEARLY_DISTORTED = 0.2


class Tails(NamedTuple):
    """Two stretches: of the radius of the `joint` coordinates, then of each coordinate alone.

    The first grows quadratically past `radius`, the second exponentially past `onsets`.
    """

    joint: Bool[Any, " dim"]
    radius: Scalar
    onsets: Vector

    @classmethod
    def suited_to(cls, global_count: int, distortions: Vector, funnelling: Any) -> Tails:
        """Thicken the tails as far as the fit's departures from a Gaussian suggest.

        `distortions` has one for each coordinate, and `funnelling` is how much the scales follow
        the globals. Each stretched draw is partly wasted, so the locals share a fixed allowance.
        """
        dim, xp = len(distortions), namespace(distortions)
        worst = xp.maximum(distortions.max(), funnelling)
        # No departure at all means an unfitted start, about which nothing is known.
        caution = xp.where(worst > 0, xp.clip(worst / _CLEARLY_DISTORTED, 0.25, 1.0) ** 2, 1.0)
        shares = xp.clip(0.3 * distortions[global_count:] - 0.003, 0.02 / dim, 0.1)
        shares /= xp.maximum(1.0, shares.sum() / 0.4)
        shares = caution * xp.concatenate([np.full(global_count, 0.07), shares])
        joint = np.arange(dim) < (dim if dim <= _ALL_JOINT_UP_TO else global_count)
        # JAX has no chi-squared quantile, and any radius near it will do.
        radius = xp.interp(
            caution, _CAUTIONS, np.sqrt(special.chdtri(joint.sum(), 0.15 * _CAUTIONS))
        )
        return cls(joint, radius, -(special.ndtri if xp is np else ndtri)(shares / 2))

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
