"""Optimise a marginal target from each start in turn, by BFGS (Nocedal and Wright, 2006, 6.1).

One evaluation of such a target is a whole integral, so starts do not run in lock step. Each uses
the curvature that the last one found, and stops once it is plainly on a peak that is known.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesodds.inference.modes.smoothing import smoothed
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points, Square, Vector
from bayesodds.numerics.low_rank import Factor
from bayesodds.numerics.weights import Floats
from bayesodds.targets.marginal.target import has_a_hierarchy
from bayesodds.targets.target import Target

_MOST_STEPS, _MOST_TRIES = 200, 12
_UPPER_SLOPES = 12.0  # nats below a peak, and one more for each dimension
_LONGEST = 10.0  # radii, to which a step that still gains is stretched
_TOLERANCE, _LEVEL = 0.005, 0.05  # nats
DIFFERENCE = 1e-4  # of a width


def _differences(target: Target, points: Points, heights: Floats, widths: Points) -> Floats:
    steps = np.maximum(DIFFERENCE * widths, 1e-13 * np.abs(points)) + 1e-300
    moved = points[:, None] + np.eye(target.dim) * steps[:, None]
    with np.errstate(invalid="ignore"):
        return (
            target.log_joints(np.concatenate(moved)).reshape(points.shape) - heights[:, None]
        ) / steps


def scores_at(target: Target, points: Points, widths: Points) -> tuple[Floats, Floats]:
    """Like `Target.scores`. With few globals, differences spare the compilation of a gradient."""
    if not target.layout.few_globals:
        return target.scores(points)
    heights = target.log_joints(points)
    return heights, _differences(target, points, heights, widths)


class _End(NamedTuple):
    state: Vector
    height: float
    covariance: Square  # the inverse of the curvature


# Gives the height at a state, and a function from the state's rough widths to the slope there.
Objective = Callable[[Vector], tuple[float, Callable[[Vector], Vector]]]


def _leads_to(objective: Objective, end: _End, state: Vector, height: float, slope: Vector) -> bool:
    """Whether a point is on the upper slopes of a peak: the way there rises, and is concave."""
    rise, way = end.height - height, end.state - state
    if not -_LEVEL < rise < min(_UPPER_SLOPES + len(way), slope @ way + _LEVEL):
        return False
    gain = objective(state + way / 2)[0] - height
    return bool(0.6 * rise - _LEVEL < gain < max(rise, 0) + _LEVEL)


def _maximise(
    objective: Objective,
    state: Vector,
    units: Vector,
    first: Square,
    scaled: bool,
    known: list[_End],
) -> _End:
    """No step is longer than a radius, in `units`, that doubles while it holds steps back."""

    def slope_from(function: Callable[[Vector], Vector]) -> Vector:
        widths = np.minimum(units, np.sqrt(np.abs(np.diag(covariance))))
        return np.nan_to_num(np.where(units > 0, function(widths), 0.0), posinf=0, neginf=0)

    covariance, radius, stalls = first, 1.0, 0
    height, function = objective(state)
    if not np.isfinite(height):
        return _End(state, -np.inf, covariance)
    slope = slope_from(function)
    for _ in range(_MOST_STEPS):
        for end in known:
            if _leads_to(objective, end, state, height, slope):
                return end
        direction = covariance @ slope
        if stalls > 1 or not (promised := slope @ direction) > (_TOLERANCE if scaled else 0.0):
            break
        length = np.abs(direction[units > 0] / units[units > 0]).max()
        rate = min(1.0, radius / length) if scaled else radius / length
        for _ in range(_MOST_TRIES):
            higher, function = objective(state + rate * direction)
            if higher > height + 1e-4 * rate * promised:
                break
            rate /= 4
        else:
            break
        # On an exponential's wall, as of a scale that is far too small, a step gains little.
        while higher - height > 0.55 * rate * promised and rate * length < _LONGEST * radius:
            if not (further := objective(state + 3 * rate * direction))[0] > higher:
                break
            (higher, function), rate, promised = further, 3 * rate, promised / 3
        next_slope, radius = slope_from(function), max(radius / 4, 2 * rate * length)
        move, change = rate * direction, slope - next_slope
        if (bend := move @ change) > 0:
            if not scaled:
                covariance, scaled = covariance * bend / (change @ covariance @ change), True
            pushed = covariance @ change / bend
            covariance = covariance + np.outer(move, move) * (1 + change @ pushed) / bend
            covariance -= np.outer(move, pushed) + np.outer(pushed, move)
        else:  # the way on is steeper still
            covariance = 4 * covariance
        stalls = stalls + 1 if higher - height < _TOLERANCE else 0
        state, height, slope = state + move, higher, next_slope
    return _End(state, height, covariance)


def _tempered(
    target: Target, slack: Floats, points: Points
) -> tuple[Floats, Callable[[Vector], Floats]]:
    prior, pull = target.prior_scores(points, slack) if slack.any() else (0.0, 0.0)
    if target.layout.few_globals:
        heights = target.log_joints(points)
        return heights - prior, lambda widths: _differences(target, points, heights, widths) - pull
    heights, scores = target.scores(points)
    return heights - prior, lambda _: scores - pull


def _at_the_point(
    target: Target, slack: Floats, point: Vector
) -> tuple[float, Callable[[Vector], Vector]]:
    heights, scores = _tempered(target, slack, point[None])
    return float(heights[0]), lambda widths: scores(widths)[0]


def _smoothed(
    target: Target, slack: Floats, state: Vector
) -> tuple[float, Callable[[Vector], Vector]]:
    """The objective of `climbing.climb`, for group-level parameters that remain."""
    centre, log_width = np.split(state, 2)

    def scores_at(points: Points) -> tuple[Floats, Points]:
        heights, function = _tempered(target, slack, points)
        return heights, function(np.exp(log_width))

    height, *slopes = smoothed(scores_at, centre, log_width)
    return float(height), lambda _: np.concatenate(slopes)


def _widths(target: Target, centre: Vector, widths: Vector) -> Vector:
    """Rescale each width until the density falls by about half a nat over it."""
    peak = target.log_joints(centre[None])
    for _ in range(8):
        steps = np.diag(widths)
        falls = peak - target.log_joints(centre + np.concatenate([steps, -steps])).reshape(
            2, -1
        ).mean(axis=0)
        changes = np.clip(2 * np.nan_to_num(falls), 1e-3, 1e3) ** -0.5
        widths = widths * changes
        if (np.abs(np.log(changes)) < 0.7).all():
            break
    return widths


@np.errstate(all="ignore")
def climb(
    target: Target,
    metric: Factor,
    centres: Points,
    log_widths: Points,
    scales: Points,
    slack: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Like `climbing.climb`, but to the top."""
    smooth, dim = has_a_hierarchy(target.layout), target.dim
    results, ends = dict[bytes, tuple[Vector, Vector, float]](), dict[bytes, list[_End]]()
    best, keys, tempered = None, [], bool(slack.any())

    def finish(end: _End, widths: Vector) -> tuple[Vector, Vector, float]:
        if smooth:
            return end.state[:dim], end.state[dim:], end.height
        if tempered or not end.height > (best.height if best else -np.inf) - 3 * NEGLIGIBLE_MODE:
            return end.state, np.log(widths), end.height - dim / 2 + np.log(widths).sum()
        spread = np.sqrt(np.abs(np.diag(end.covariance)))
        found = np.log(_widths(target, end.state, np.where(spread > 0, spread, widths)))
        return end.state, found, end.height - dim / 2 + found.sum()

    for centre, log_width, scale, left_out in zip(centres, log_widths, scales, slack, strict=True):
        keys.append(key := np.concatenate([centre, left_out, scale > 0]).tobytes())
        if key in results:
            continue
        units, free = np.concatenate([scale, np.ones(dim * smooth)]), bool((scale > 0).all())
        first = np.diag(units**2)
        first[:dim, :dim] = (root := np.diag(scale) @ metric) @ root.T
        known = ends.setdefault(left_out.tobytes(), []) if free and target.regular else []
        borrowed = free and best is not None
        end = _maximise(
            partial(_smoothed if smooth else _at_the_point, target, left_out),
            np.concatenate([centre, log_width[: dim * smooth]]),
            units,
            best.covariance if best and borrowed else first,
            borrowed,
            known,
        )
        own = np.concatenate([end.state, [end.height]]).tobytes()
        results[key] = results[own] = results.get(own) or finish(end, np.exp(log_width))
        if free and np.isfinite(end.height) and not any(end is other for other in known):
            known.append(end)
            best = end if best is None or end.height > best.height else best
    found = zip(*(results[key] for key in keys), strict=True)
    return tuple(map(np.array, found))  # type: ignore[return-value]
