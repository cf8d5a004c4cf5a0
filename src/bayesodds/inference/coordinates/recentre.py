"""Choose coordinates from the shape of the mode: a centring for a hierarchy, and lighter tails."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from bayesodds.inference.coordinates.tail_bijector import (
    TailBijector,
    find_tail_bijector,
    with_light_tails,
)
from bayesodds.inference.modes.mode import Mode, Modes
from bayesodds.inference.modes.multistart import find_modes
from bayesodds.inference.modes.scans import along_axes
from bayesodds.inference.modes.starts import Starts
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.centring import Centring
from bayesodds.targets.target import Target


@dataclass(frozen=True)
class Landscape:
    """A target in the coordinates that suit it, its modes, and the target as `written`."""

    target: Target
    modes: Modes
    written: Target
    bijector: TailBijector | None = None

    def convert(self, points: Points, centring: Centring | None = None) -> Floats:
        """Map points as written to these coordinates, or to those with another centring."""
        centring = jax.device_get(centring or self.target.centring)
        if centring.active.any():
            points = centring.convert(points, self.written.prior_shapes(points))
        return points if self.bijector is None else self.bijector.inverse(points)

    def restore(self, points: Points) -> Floats:
        """Undo `convert`."""
        centring = jax.device_get(self.target.centring)
        plain = points if self.bijector is None else self.bijector.forward(points)
        if not centring.active.any():
            return plain
        return centring.restore(plain, self.target.prior_shapes(points))[0]


def _summarise_data(target: Target, mode: Mode, active: np.ndarray, scale: Floats) -> Centring:
    widths, centre = mode.widths[active], mode.centre[active]
    values = centre[:, None] + np.outer(widths, [-1, 1])
    aside = along_axes(target.log_parts, mode.centre, np.flatnonzero(active), values)
    middle = np.array(target.log_parts(mode.centre[None]))

    def differences(rises: Floats) -> tuple[Floats, Floats]:
        below, above = rises.T
        return (above - below) / (2 * widths), -(above + below) / widths**2

    with np.errstate(all="ignore"):
        prior, likelihood, _ = aside - middle[..., None]
        slope, curvature = differences(likelihood)
        # A middle level of a hierarchy meets the data only through the level below it.
        indirect = (np.abs(slope * widths) < 1e-7) & (np.abs(curvature * widths**2) < 1e-7)
        curvature = np.where(indirect, differences(prior)[1] - scale[active] ** -2, curvature)
        usable = (curvature > 0) & np.isfinite(curvature)
        precision, pull = np.zeros((2, target.dim))
        precision[active] = np.where(usable, curvature, 0.0)
        pull[active] = np.where(usable, curvature * centre + slope, 0.0)
    return Centring(active, precision, pull)


def _recentre(target: Target, starts: Starts, modes: Modes, rng: np.random.Generator) -> Landscape:
    """Recentre every coordinate whose prior is heavy-tailed or has a latent scale."""
    best = modes.found[0]
    _, scales, heavy = target.prior_shapes(
        np.stack([best.centre, best.centre + best.factor @ rng.normal(size=target.dim)])
    )
    active = (np.abs(scales[1] - scales[0]) > 1e-12 * scales[0]) | (heavy[0] > 0)
    if not active.any():
        return Landscape(target, modes, target)
    centring = _summarise_data(target, best, active, scales[0])
    points = np.stack([mode.centre for mode in modes.found])
    if len(points) > 1:  # some may have been artefacts of a funnel, so search afresh
        points = np.concatenate([points, starts.points])
    points = centring.convert(points, target.prior_shapes(points))
    widths = np.where(active, 1.0, best.spreads)
    recentred = replace(target, centring=jax.device_put(centring))
    starts = Starts(points[np.isfinite(points).all(axis=1)], widths)
    pools = [starts.points] if len(modes.found) > 1 else []
    return Landscape(recentred, find_modes(recentred, starts, pools), target)


def recentre(target: Target, starts: Starts, modes: Modes, rng: np.random.Generator) -> Landscape:
    landscape = _recentre(target, starts, modes, rng)
    if len(landscape.modes.found) > 1:
        return landscape
    (mode,) = landscape.modes.found
    bijector = find_tail_bijector(landscape.target, mode)
    if not bijector.active.any():
        return landscape
    drawn_in = with_light_tails(landscape.target, bijector)
    widths = np.where(bijector.active, 1.0, mode.spreads)
    centre = bijector.inverse(mode.centre[None])
    return Landscape(drawn_in, find_modes(drawn_in, Starts(centre, widths)), target, bijector)
