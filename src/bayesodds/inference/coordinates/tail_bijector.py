"""Draw in a posterior's power-law tails, wherever they come from, by a sinh of the coordinate."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.scans import along_axes
from bayesodds.numerics.arrays import Vector, namespace
from bayesodds.targets.target import Target

# So many widths out, a Cauchy has fallen 11 nats, a t with 3 degrees 21 and an exponential 300.
_FAR, _LEAST_FALL = 300.0, 20.0


class TailBijector(NamedTuple):
    """Where `active`, x = centre + width sinh(u / 2)."""

    active: Bool[Any, " dim"]
    centre: Vector
    width: Vector

    def forward(self, points: Any) -> Any:
        xp = namespace(points)
        angles = xp.where(self.active, points, 0.0) / 2
        return xp.where(self.active, self.centre + self.width * xp.sinh(angles), points)

    def inverse(self, points: Any) -> Any:
        return np.where(self.active, 2 * np.arcsinh((points - self.centre) / self.width), points)

    def log_slopes(self, points: Any) -> Any:
        xp = namespace(points)
        log_slopes = xp.logaddexp(points / 2, -points / 2) + np.log(self.width / 4)
        return xp.where(self.active, log_slopes, 0.0)


def find_tail_bijector(target: Target, modes: list[Mode]) -> TailBijector | None:
    if len(modes) > 1:  # the other modes would be squeezed together
        return None
    mode, widths = modes[0], modes[0].widths
    values = mode.centre[:, None] + np.outer(widths, [-_FAR, _FAR])
    heights = along_axes(target.log_joints, mode.centre, np.arange(target.dim), values)
    active = heights.min(axis=1) > mode.peak - _LEAST_FALL
    return TailBijector(active, mode.centre, 2 * widths) if active.any() else None
