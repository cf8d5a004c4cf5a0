"""Draw in a posterior's power-law tails, wherever they come from, by a sinh of the coordinate."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.inference.modes import Mode
from bayesodds.model.centring import Centring
from bayesodds.model.density import Density
from bayesodds.model.program import Program
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats

# So many widths out, a Cauchy has fallen 11 nats, a t with 3 degrees 21 and an exponential 300.
_FAR, _LEAST_FALL = 300.0, 20.0


class Stretch(NamedTuple):
    """Where `active`, x = centre + width sinh(u / 2)."""

    active: Any
    centre: Any
    width: Any

    def forward(self, points: Any, xp: Any = np) -> Any:
        angles = xp.where(self.active, points, 0.0) / 2
        return xp.where(self.active, self.centre + self.width * xp.sinh(angles), points)

    def inverse(self, points: Floats) -> Floats:
        return np.where(self.active, 2 * np.arcsinh((points - self.centre) / self.width), points)


def find_stretch(target: Target, mode: Mode) -> Stretch:
    widths = mode.widths
    steps = np.diag(_FAR * widths)
    heights = target.log_joints(mode.centre + np.concatenate([steps, -steps])).reshape(2, -1)
    return Stretch(heights.min(axis=0) > mode.peak - _LEAST_FALL, mode.centre, 2 * widths)


def stretched(target: Target, stretch: Stretch) -> Target:
    def density(arguments: list[Any], centring: Centring, point: Array) -> Density:
        found = target.density(arguments, centring, stretch.forward(point, jnp))
        log_slopes = jnp.logaddexp(point / 2, -point / 2) + np.log(stretch.width / 4)
        return found.with_volume(jnp.where(stretch.active, log_slopes, 0.0).sum())

    example = target.arguments, target.centring, stretch.centre
    return replace(target, density=Program.trace(density, *example))
