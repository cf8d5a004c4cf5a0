"""Look for signs of further modes in values of the density alone, without optimising."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Draw, Target

_MIXTURE_POOLS = 16
_MOST_NUMBERS = 2**22  # in the points of one scan
_VALLEY = 2.0  # nats


def draw_pools(
    target: Target, rng: np.random.Generator, draw: Draw | None = None
) -> Iterator[Floats]:
    """Yield many more prior draws than could be climbed from.

    Outside its own small basin, a narrow part of a mixture leaves no trace. So those get more.
    """
    for _ in range(_MIXTURE_POOLS if target.layout.mixes else 1):
        points = (draw or target.prior_draws)(effort_for(target).pool, rng)
        yield points[np.isfinite(points).all(axis=1)]


def is_unexplained(heights: Floats, expected: Floats, peak: Floats | float, dim: int) -> np.ndarray:
    """Whether each height lies well above the one `expected` on the slopes of a known peak."""
    return peak - heights < 0.8 * (peak - expected) - dim


def beyond_valleys(heights: Floats, places: Floats) -> Floats:
    """Keep the heights, in rows sorted by place, that a valley parts from place 0."""
    rightward = np.minimum.accumulate(np.where(places >= 0, heights, np.inf), axis=1)
    leftward = np.minimum.accumulate(np.where(places <= 0, heights, np.inf)[:, ::-1], axis=1)
    return np.where(heights > np.minimum(rightward, leftward[:, ::-1]) + _VALLEY, heights, -np.inf)


@np.errstate(over="ignore")
def other_sizes(target: Target, mode: Mode) -> list[tuple[float, float]]:
    """Find a spike amid a slab, or a slab round a spike, as a second peak of the mass by radius.

    Returns each one's width in units of the mode's, and how far its log mass lies above.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, target.dim))
    rays, sizes = np.concatenate([signs, -signs]) @ mode.factor.T, 2.0 ** (np.arange(-24, 25) / 2)
    heights = target.log_joints(
        (mode.centre + np.multiply.outer(sizes, rays)).reshape(-1, target.dim)
    )
    masses = np.maximum(heights.reshape(len(sizes), -1).mean(axis=1), -1e100)
    masses += target.dim * np.log(sizes)
    near = np.abs(np.log(sizes)) < 1
    own = np.where(near, masses, -np.inf).argmax()
    if not masses[own] > max(masses[own - 1], masses[own + 1]):  # the rays leave a curved ridge
        return []
    beyond = beyond_valleys(masses[None], sizes[None] - sizes[own])[0]
    sides = (np.where(side, beyond, -np.inf) for side in (sizes < sizes[own], sizes > sizes[own]))
    return [(sizes[s.argmax()], s.max() - masses[own]) for s in sides if np.isfinite(s.max())]


def in_parts(rows: np.ndarray, dim: int) -> list[np.ndarray]:
    """Split the numbers of points, so that the points of one part fit the memory."""
    return np.array_split(rows, max(-(-len(rows) * dim // _MOST_NUMBERS), 1))


def along_axes(
    function: Callable[[Points], Any], centre: Points, axes: np.ndarray, values: Floats
) -> Floats:
    """Return the function's results as each of these axes of a point takes its row of values."""
    every, which, results = values.ravel(), np.repeat(axes, values.shape[1]), []
    for part in in_parts(np.arange(len(every)), len(centre)):
        points = np.tile(centre, (len(part), 1))
        points[np.arange(len(part)), which[part]] = every[part]
        results.append(function(points))
    joined = np.concatenate(results, axis=-1)
    return joined.reshape(joined.shape[:-1] + values.shape)


class Scan(NamedTuple):
    """The heights as each coordinate of a mode takes sorted values, its own among them."""

    values: Float[np.ndarray, "dim value"]
    heights: Float[np.ndarray, "dim value"]


def across_the_prior(target: Target, pool: Points, centre: Points) -> Scan:
    count = effort_for(target).scanned
    values = np.quantile(pool, (np.arange(count) + 0.5) / count, axis=0)
    # A narrow prior far from the mode leaves no value in the valley between them.
    halfway = (np.median(values, axis=0) + centre) / 2
    values = np.sort(np.vstack([values, halfway, centre]), axis=0).T
    return Scan(values, along_axes(target.log_joints, centre, np.arange(target.dim), values))
