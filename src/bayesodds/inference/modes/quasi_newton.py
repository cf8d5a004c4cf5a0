"""Optimise a marginal target from each start in turn, by BFGS (Nocedal and Wright, 2006, 6.1).

One evaluation of such a target is a whole integral, so starts do not run in lock step. Each uses
the curvature that the last one found, and stops once it is plainly on a peak that is known.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesodds.inference.modes.mode import corners
from bayesodds.numerics.arrays import Points, Square, Vector
from bayesodds.numerics.weights import Floats
from bayesodds.targets.marginal.target import has_a_hierarchy, has_few_globals
from bayesodds.targets.target import Target

_MOST_STEPS, _MOST_TRIES = 200, 12
_UPPER_SLOPES = 12.0  # nats below a peak, and one more for each dimension
_TOLERANCE = 0.005  # nats
_DIFFERENCE = 1e-4  # of a width


def scores_at(target: Target, points: Points, widths: Points) -> tuple[Floats, Floats]:
    """Like `Target.scores`. With few globals, differences spare the compilation of a gradient."""
    if not has_few_globals(target):
        return target.scores(points)
    steps = np.maximum(_DIFFERENCE * widths, 1e-13 * np.abs(points)) + 1e-300
    moved = points[:, None] + np.eye(target.dim + 1, target.dim, -1) * steps[:, None]
    heights = target.log_joints(moved.reshape(-1, target.dim)).reshape(len(points), -1)
    with np.errstate(invalid="ignore"):
        return heights[:, 0], (heights[:, 1:] - heights[:, :1]) / steps


class _End(NamedTuple):
    state: Vector
    height: float
    covariance: Square  # the inverse of the curvature


Objective = Callable[[Vector, Vector], tuple[float, Vector]]  # of a state, and its rough widths


def _leads_to(
    end: _End, state: Vector, height: float, slope: Vector, at: Callable[[Vector], Any]
) -> bool:
    """Whether a point is on the upper slopes of a peak: the way there rises, and is concave."""
    rise, way = end.height - height, end.state - state
    if not 0 <= rise < min(_UPPER_SLOPES + len(way), slope @ way + _TOLERANCE):
        return False
    middle, onward = at(state + way / 2)
    return bool(
        rise / 2 - _TOLERANCE < middle - height < rise + _TOLERANCE and onward @ way > -_TOLERANCE
    )


def _maximise(
    objective: Objective,
    state: Vector,
    units: Vector,
    first: Square,
    scaled: bool,
    known: list[_End],
) -> _End:
    """No step is longer than a radius, in `units`, that doubles while it holds steps back."""

    def at(state: Vector) -> tuple[float, Vector]:
        height, slope = objective(state, np.minimum(units, np.sqrt(np.abs(np.diag(covariance)))))
        slope = np.where(units > 0, slope, 0.0)
        return height if np.isfinite(slope).all() else -np.inf, slope

    covariance, radius, stalls = first, 1.0, 0
    height, slope = at(state)
    for _ in range(_MOST_STEPS if np.isfinite(height) else 0):
        for end in known:
            if _leads_to(end, state, height, slope, at):
                return end
        direction = covariance @ slope
        if stalls > 1 or not (promised := slope @ direction) > (_TOLERANCE if scaled else 0.0):
            break
        length = np.abs(direction[units > 0] / units[units > 0]).max()
        rate = min(1.0, radius / length) if scaled else radius / length
        for _ in range(_MOST_TRIES):
            higher, next_slope = at(state + rate * direction)
            if higher > height + 1e-4 * rate * promised:
                break
            rate /= 4
        else:
            break
        # On an exponential's wall, as of a scale that is far too small, a step gains little.
        for _ in range(_MOST_TRIES):
            if higher - height < _UPPER_SLOPES or next_slope @ direction < 0.3 * promised:
                break
            if not (further := at(state + 4 * rate * direction))[0] > higher:
                break
            (higher, next_slope), rate = further, 4 * rate
        move, change, radius = (
            rate * direction,
            slope - next_slope,
            max(radius / 4, 2 * rate * length),
        )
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
    target: Target, slack: Floats, points: Points, widths: Points
) -> tuple[Floats, Floats]:
    heights, scores = scores_at(target, points, widths)
    if not slack.any():
        return heights, scores
    left_out = target.prior_scores(points, slack)
    return heights - left_out[0], scores - left_out[1]


def _at_the_point(
    target: Target, slack: Floats, point: Vector, widths: Vector
) -> tuple[float, Vector]:
    heights, scores = _tempered(target, slack, point[None], widths[None])
    return float(heights[0]), scores[0]


def _smoothed(target: Target, slack: Floats, state: Vector, _: Vector) -> tuple[float, Vector]:
    """The objective of `laplace.climb`, for group-level parameters that remain."""
    centre, log_width = np.split(state, 2)
    moves = corners(target.dim) * np.exp(log_width)
    heights, scores = _tempered(target, slack, centre + moves, np.abs(moves))
    slope = np.concatenate([scores.mean(axis=0), (scores * moves).mean(axis=0) + 1])
    return float(heights.mean() + log_width.sum()), slope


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
    metric: Square,
    centres: Points,
    log_widths: Points,
    scales: Points,
    slack: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Like `laplace.climb`, but to the top."""
    smooth, dim = has_a_hierarchy(target.layout), target.dim
    results, ends = dict[bytes, tuple[Vector, Vector, float]](), dict[bytes, list[_End]]()
    best, keys, tempered = None, [], bool(slack.any())

    def finish(end: _End, widths: Vector) -> tuple[Vector, Vector, float]:
        if smooth or tempered or not np.isfinite(end.height):
            return end.state[:dim], end.state[dim:] if smooth else np.log(widths), end.height
        spread = np.sqrt(np.abs(np.diag(end.covariance)))
        found = np.log(_widths(target, end.state, np.where(spread > 0, spread, widths)))
        return end.state, found, end.height - dim / 2 + found.sum()

    for centre, log_width, scale, left_out in zip(centres, log_widths, scales, slack, strict=True):
        keys.append(key := np.concatenate([centre, left_out, scale > 0]).tobytes())
        if key in results:
            continue
        units, free = np.concatenate([scale, np.ones(dim * smooth)]), bool((scale > 0).all())
        first = np.diag(units**2)
        first[:dim, :dim] = (root := scale[:, None] * metric) @ root.T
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
