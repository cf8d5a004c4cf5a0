"""Start generators: each suggests where a mode may lie that scattered starts would miss.

docs/calibration.md names a posterior that needs each of them.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations, islice

import numpy as np

from bayesodds.inference.modes import torus
from bayesodds.inference.modes.catalogue import ROUND, Catalogue, Start
from bayesodds.inference.modes.climbing import one_lap
from bayesodds.inference.modes.curvature import MOST_PROBED, probe_widths
from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.prior_tempering import temper_the_prior
from bayesodds.inference.modes.rugged import is_peak
from bayesodds.inference.modes.scans import Scan, beyond_valleys
from bayesodds.inference.modes.starts import Starts
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.low_rank import diagonal_rows
from bayesodds.targets.target import Target

_MOST_MIRRORS = 63
_DEPTH = 30.0  # a mirror image further below the mode than this is no sign of anything


def with_long_steps(points: Points, starts: Starts) -> Start:
    return Start(points[:ROUND], starts.scale, 0.01 * np.minimum(starts.scale, 1.0))


def with_short_steps(points: Points, starts: Starts, target: Target, mode: Mode) -> Start:
    """Long steps would leap off a spike. Widths are measured where the points leave the mode."""
    points = points[:ROUND]
    widths, least = np.tile(mode.widths, (len(points), 1)), 1e-9 * starts.scale
    for point, width in zip(points, widths, strict=True):
        if 0 < len(axes := np.flatnonzero(point != mode.centre)) <= MOST_PROBED:
            width[axes] = least[axes] * probe_widths(target, point, diagonal_rows(least, axes)) / 2
    return Start(points, widths, widths)


def from_given_points(points: Points, starts: Starts, target: Target) -> Start:
    """Such a point may lie on a spike, so its first steps are as wide as the peak is there."""
    least = 1e-9 * starts.scale
    probed = np.array_split(np.arange(target.dim), -(-target.dim // MOST_PROBED))
    multiples = [
        [probe_widths(target, point, diagonal_rows(least, axes)) for axes in probed]
        for point in points
    ]
    widths = np.minimum(least * np.block(multiples) / 2, 0.01 * starts.scale)
    return Start(points, widths, widths, independent=False)


def high_prior_draws(known: Catalogue, starts: Starts, pools: Iterable[Points]) -> Start:
    """Many more prior draws can be evaluated than optimised. Take those that no mode explains."""
    highest = []
    for pool in pools:
        places = known.unexplained(pool)[:ROUND]
        highest.append(pool[places])
    odd = np.concatenate(highest)
    places = known.unexplained(odd)[: effort_for(known.target).starts]
    return with_long_steps(odd[places], starts)


def starts_above_every_mode(known: Catalogue, starts: Starts, _: Iterable[Points]) -> Start:
    """The smoothed optimisation must have stepped off a spike there."""
    heights = known.target.log_joints(starts.points) if starts.heights is None else starts.heights
    above = starts.points[heights > known.peak + 1]
    return with_short_steps(above[:: len(above) // 4 + 1], starts, known.target, known.modes[0])


def under_tempered_priors(known: Catalogue, starts: Starts, _: Iterable[Points]) -> Start:
    """Precise data far in the prior's tail have a mode that no prior draw leads to."""
    target = known.target
    shape = effort_for(target).tempered, target.dim
    if len(starts.points) == 1:  # a single start is a known mode, in new coordinates
        return Start(starts.points[:0], 1.0, 1.0)
    centres = np.resize([mode.centre for mode in known.found], shape)
    widths = np.resize([mode.widths for mode in known.found], shape)
    ends, loose = temper_the_prior(partial(one_lap, target), target.layout, centres, widths)
    odd = known.unexplained(ends)
    widths = np.minimum(widths, loose)[odd]
    return Start(ends[odd], widths, widths, independent=False)


def mirror_images(target: Target, mode: Mode, _: Scan) -> Points:
    """Return the mode with some sites' signs flipped, where that is about as high."""
    names = target.layout.by_coordinate("name")
    sites = [latent.name for latent in target.layout.latents if not latent.constrained]
    choices = (c for size in range(1, len(sites)) for c in combinations(sites, size))
    flipped = np.stack([np.isin(names, c) for c in (sites, *islice(choices, _MOST_MIRRORS))])
    points = np.where(flipped, -mode.centre, mode.centre)
    return points[target.log_joints(points) > mode.peak - _DEPTH]


def local_maxima(_: Target, mode: Mode, scan: Scan) -> Points:
    """Return the highest point beyond a valley along each axis.

    A low one counts too, as the other coordinates stood still. So is the far end of a phase found.
    """
    beyond = beyond_valleys(scan.heights, scan.values - mode.centre[:, None])
    tops = beyond.max(axis=1)
    axes = np.argsort(-tops)[: np.isfinite(tops).sum()]
    points = np.tile(mode.centre, (len(axes), 1))
    points[np.arange(len(axes)), axes] = scan.values[axes, beyond.argmax(axis=1)[axes]]
    return points


def pieces_of_a_ridge(target: Target, mode: Mode, _: Scan) -> Points:
    """Return the high points of a ridge that leaves by one end of an interval and comes back."""
    points, heights = torus.along_the_ridges(target, mode, torus.find_angles(target, mode))
    return points[is_peak(heights) & (heights > mode.peak - _DEPTH)]


ONCE: list[Callable[[Catalogue, Starts, Iterable[Points]], Start]] = [
    high_prior_draws,
    starts_above_every_mode,
    under_tempered_priors,
]
FROM_EACH_MODE: list[Callable[[Target, Mode, Scan], Points]] = [
    mirror_images,
    local_maxima,
    pieces_of_a_ridge,
]
