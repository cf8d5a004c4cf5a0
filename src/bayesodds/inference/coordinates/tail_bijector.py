"""Draw in a posterior's power-law tails, wherever they come from, by a sinh of the coordinate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.scans import along_axes
from bayesodds.numerics.arrays import Point, Points, Vector
from bayesodds.numerics.weights import Floats
from bayesodds.targets.density import Density
from bayesodds.targets.target import Target

# So many widths out, a Cauchy has fallen 11 nats, a t with 3 degrees 21 and an exponential 300.
_FAR, _LEAST_FALL = 300.0, 20.0


class TailBijector(NamedTuple):
    """Where `active`, x = centre + width sinh(u / 2)."""

    active: Bool[Any, " dim"]
    centre: Vector
    width: Vector

    def forward(self, points: Any, xp: Any = np) -> Any:
        angles = xp.where(self.active, points, 0.0) / 2
        return xp.where(self.active, self.centre + self.width * xp.sinh(angles), points)

    def inverse(self, points: Points) -> Floats:
        return np.where(self.active, 2 * np.arcsinh((points - self.centre) / self.width), points)


def find_tail_bijector(target: Target, mode: Mode) -> TailBijector:
    widths = mode.widths
    values = mode.centre[:, None] + np.outer(widths, [-_FAR, _FAR])
    heights = along_axes(target.log_joints, mode.centre, np.arange(target.dim), values)
    return TailBijector(heights.min(axis=1) > mode.peak - _LEAST_FALL, mode.centre, 2 * widths)


def with_light_tails(target: Target, bijector: TailBijector) -> Target:
    def wrapper(density: Callable[[Point], Density], point: Point) -> Density:
        log_slopes = jnp.logaddexp(point / 2, -point / 2) + np.log(bijector.width / 4)
        log_volume = jnp.where(bijector.active, log_slopes, 0.0).sum()
        return density(bijector.forward(point, jnp)).with_volume(log_volume)

    return target.wrapped(wrapper)
