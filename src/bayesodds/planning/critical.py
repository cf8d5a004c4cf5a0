"""The values of a statistic at which a Bayes factor passes a bound.

The densities of t, r and F are totally positive in the statistic and the effect (Karlin, 1968). The
null is a point or an interval, so the factor falls and then rises, whatever the priors. The values
at which it is below any level are therefore one interval.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from bayesodds.errors import UnreliableError
from bayesodds.numerics.weights import Floats

_GRID = np.linspace(-1, 1, 9)
_ZOOMS = 14  # each to a quarter, after which a minimum is placed to 1e-8 of the range


def _grid(log_bf: Callable[..., Floats], sizes: Floats, reach: Floats, levels: Floats) -> Any:
    """Return points by (size, point) and the values there. Some are below each level, if any is."""
    points = reach[:, None] * _GRID
    values = log_bf(points, sizes[:, None])
    seen = [(points.copy(), values.copy())]
    for _ in range(_ZOOMS):
        lowest = values.min(axis=1, keepdims=True)
        place = values.argmin(axis=1, keepdims=True) + np.array([-1, 1])
        ends, heights = (
            np.take_along_axis(both, place.clip(0, len(_GRID) - 1), axis=1)
            for both in (points, values)
        )
        # A dip between near neighbours is no deeper than a few times the rise to them.
        depth = 8 * (heights.max(axis=1, keepdims=True) - lowest)
        depth[np.diff(ends) > 1] = np.inf
        unsure = ((lowest >= levels) & (lowest - depth < levels)).any(axis=1)
        if not unsure.any():
            break
        points[unsure] = np.linspace(ends[unsure, 0], ends[unsure, 1], len(_GRID), axis=1)
        values[unsure] = log_bf(points[unsure], sizes[unsure, None])
        seen.append((points.copy(), values.copy()))
    points, values = (np.hstack(parts) for parts in zip(*seen, strict=True))
    order = points.argsort(axis=1)
    return np.take_along_axis(points, order, axis=1), np.take_along_axis(values, order, axis=1)


def intervals_below(
    log_bf: Callable[[Floats, Floats], Floats], sizes: Floats, reach: Floats, levels: Floats
) -> Floats:
    """Return the ends, by (level, end, size), of the interval where log_bf(statistic, n) is lower.

    Only statistics within `reach` of 0 are tried. An end beyond that is infinite, and an empty
    interval is (0, 0).
    """

    def function(x: Floats, n: Floats, level: Any = 0.0) -> Floats:
        return log_bf(np.sinh(x), n) - level

    points, values = _grid(function, sizes, np.arcsinh(reach), levels)
    below, rows = values < levels[:, None, None], np.arange(len(sizes))
    last = points.shape[1] - 1
    inner = np.stack([below.argmax(axis=2), last - below[..., ::-1].argmax(axis=2)], axis=1)
    outward = np.array([[-1], [1]])
    outer, some = inner + outward, below.any(axis=2)[:, None]
    crossed = some & (outer >= 0) & (outer <= last)
    ends = np.where(some, outward * np.inf, 0.0)
    if crossed.any():
        bracket = np.sort([points[rows, k.clip(0, last)][crossed] for k in (inner, outer)], axis=0)
        given = (np.broadcast_to(v, ends.shape)[crossed] for v in (sizes, levels[:, None, None]))
        found = elementwise.find_root(
            function, tuple(bracket), args=tuple(given), tolerances={"fatol": 1e-10, "xatol": 1e-13}
        )
        if not found.success.all():
            raise UnreliableError("A critical value was not found, as the prior or n is extreme.")
        ends[crossed] = np.sinh(found.x)
    return ends
