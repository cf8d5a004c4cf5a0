"""Choose coordinates from the shape of the modes: a centring, lighter tails, straighter ridges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np

from bayesodds.inference.coordinates.bound_bijector import find_bound_bijector
from bayesodds.inference.coordinates.tail_bijector import find_tail_bijector
from bayesodds.inference.modes.mode import Mode, Modes
from bayesodds.inference.modes.multistart import find_modes
from bayesodds.inference.modes.scans import along_axes
from bayesodds.inference.modes.starts import Starts
from bayesodds.numerics.arrays import Point, Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.centring import Centring
from bayesodds.targets.density import Density
from bayesodds.targets.target import Target


class Bijector(Protocol):
    """Maps each new coordinate on its own to an old one, in NumPy or JAX."""

    def forward(self, points: Any, /) -> Any: ...

    def inverse(self, points: Any, /) -> Any: ...

    def log_slopes(self, points: Any, /) -> Any: ...


_FINDERS: list[Callable[[Target, list[Mode]], Bijector | None]] = [
    find_tail_bijector,
    partial(find_bound_bijector, side=1),
    partial(find_bound_bijector, side=-1),
]


@dataclass(frozen=True)
class Landscape:
    """A target in the coordinates that suit it, its modes, and the target as `written`."""

    target: Target
    modes: Modes
    written: Target
    bijectors: tuple[Bijector, ...] = ()

    def convert(self, points: Points, centring: Centring | None = None) -> Floats:
        """Map points as written to these coordinates, or to those with another centring."""
        centring = jax.device_get(centring or self.target.centring)
        if centring.active.any():
            points = centring.convert(points, self.written.prior_shapes(points))
        for bijector in self.bijectors:
            points = bijector.inverse(points)
        return points

    def unwarped(self, points: Points) -> Points:
        """Undo the bijectors alone."""
        for bijector in reversed(self.bijectors):
            points = bijector.forward(points)
        return points

    def restore(self, points: Points) -> Floats:
        """Undo `convert`."""
        centring, plain = jax.device_get(self.target.centring), self.unwarped(points)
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


def _warped(landscape: Landscape, bijector: Bijector) -> Landscape:
    def wrapper(density: Callable[[Point], Density], point: Point) -> Density:
        return density(bijector.forward(point)).with_volume(bijector.log_slopes(point).sum())

    target, modes = landscape.target.wrapped(wrapper), landscape.modes
    centres = bijector.inverse(np.array([mode.centre for mode in modes.found]))
    spreads = modes.found[0].spreads * np.exp(-bijector.log_slopes(centres[0]))
    modes = replace(modes, found=find_modes(target, Starts(centres, spreads)).found)
    return Landscape(target, modes, landscape.written, (*landscape.bijectors, bijector))


def recentre(target: Target, starts: Starts, modes: Modes, rng: np.random.Generator) -> Landscape:
    landscape = _recentre(target, starts, modes, rng)
    for find in _FINDERS:
        if not landscape.modes.failures and (one := find(landscape.target, landscape.modes.found)):
            landscape = _warped(landscape, one)
    return landscape
