"""Thicken a normal's tails without touching its bulk, so that importance weights stay bounded."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jaxtyping import Bool
from scipy import special

from bayesodds.numerics.arrays import Points, Scalar, Vector, namespace
from bayesodds.numerics.weights import Floats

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

    def _radius_of(self, z: Any) -> Any:
        xp = namespace(z)
        return xp.sqrt(xp.where(self.joint, z * z, 0.0).sum(axis=-1) + 1e-300)

    def _grow(self, radius: Any) -> tuple[Any, Any]:
        """Return the factor by which a radius grows, and the log Jacobian."""
        xp = namespace(radius)
        excess = xp.maximum(radius - self.radius, 0.0)
        factor = 1 + _CURVE * excess**2 / radius
        return factor, xp.log1p(2 * _CURVE * excess) + (self.joint.sum() - 1) * xp.log(factor)

    def forward(self, z: Any) -> tuple[Any, Any]:
        """Return the stretched vector and the log Jacobian. In NumPy there may be many rows."""
        xp, (factor, log_jacobian) = namespace(z), self._grow(self._radius_of(z))
        z = xp.where(self.joint, factor[..., None] * z, z)
        excess = xp.maximum(xp.abs(z) - self.onsets, 0.0)
        return z + xp.sign(z) * (xp.exp(excess) - 1 - excess), log_jacobian + excess.sum(axis=-1)

    def control(self, normals: Points) -> Floats:
        """Return the unstretched density over the stretched one, less its mean of 1.

        Stretching makes most of the weights' variance, and this control variate takes that out
        again (Owen and Zhou, 2000).
        """
        with np.errstate(over="ignore"):
            stretched, log_jacobian = self.forward(normals)
            return np.expm1(log_jacobian - (stretched**2 - normals**2).sum(axis=-1) / 2)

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
