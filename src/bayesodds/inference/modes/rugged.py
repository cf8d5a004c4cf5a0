"""Resolve a density that has many local maxima along one axis, as that of an unknown period does.

Scattered starts cannot find the highest of thousands of narrow peaks. So the axis is scanned finely
enough to see every wave. Troughs count as well as peaks: the other parameters stand still during
the scan, and with the wrong phase the best period of all is the deepest trough.
"""

from collections.abc import Callable

import numpy as np

from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.weights import Floats

_MOST_POINTS = 2**19
_WINDOW, _MOST_TURNS = 16, 5  # more turns in so many points mean that peaks lie between them
_RIPPLE = 0.5  # nats


class UnresolvedError(Exception):
    """The peaks are too many to tell apart."""


def _steps(heights: Floats) -> Floats:
    """Return each step's direction along the last axis, or 0 if it is a ripple or rounding."""
    with np.errstate(invalid="ignore"):
        rises = np.diff(heights)
        clear = np.abs(rises) > _RIPPLE + 1e-9 * np.abs(heights[..., 1:])
    return np.where(clear & np.isfinite(rises), np.sign(rises), 0.0)


def is_unresolved(heights: Floats) -> np.ndarray:
    """Whether the heights zigzag round each step, along the last axis."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    steps = _steps(heights)
    turns = np.zeros_like(steps)
    turns[..., 1:] = steps[..., 1:] * steps[..., :-1] < 0
    crowded = uniform_filter1d(turns, _WINDOW) * _WINDOW > _MOST_TURNS - 0.5
    return maximum_filter1d(crowded, 2 * _WINDOW)


def _could_hide_a_wave(values: Floats, heights: Floats) -> np.ndarray:
    """Whether each gap is too wide for the waves seen near it, which takes four points to a period.

    Points that happen to fall in step with a wave do not zigzag, so only their spacing shows it.
    """
    from scipy.ndimage import median_filter, minimum_filter1d

    steps = _steps(heights)
    moving = np.flatnonzero(steps)
    turns = moving[1:][np.diff(steps[moving]) != 0]
    half_periods = np.full(len(steps), np.inf)
    if len(turns) > _MOST_TURNS:
        half_periods[turns[1:]] = median_filter(np.diff(values[turns]), _MOST_TURNS)
    return np.diff(values) > minimum_filter1d(half_periods, 2 * _WINDOW) / 2


def turning_points(height_at: Callable[[Floats], Floats], values: Floats) -> tuple[Floats, Floats]:
    """Return the places of the peaks and troughs, and the scan's spacing at each."""
    heights, rng, confirmed = height_at(values), np.random.default_rng(0), False
    while True:
        rough = np.flatnonzero(is_unresolved(heights) | _could_hide_a_wave(values, heights))
        if not len(rough) and confirmed:
            break
        if not len(rough):  # a stretch may look smooth by chance, so split every gap once more
            rough, confirmed = np.arange(len(values) - 1), True
        if len(values) + len(rough) > _MOST_POINTS:
            raise UnresolvedError
        # Even spacing could fall in step with a wave, which would then look smooth.
        middles = values[rough] + rng.uniform(0.35, 0.65, len(rough)) * np.diff(values)[rough]
        values, heights = (
            np.insert(old, rough + 1, new)
            for old, new in ((values, middles), (heights, height_at(middles)))
        )
    turns = 1 + np.flatnonzero(np.diff(heights[1:] > heights[:-1]))
    return values[turns], (values[turns + 1] - values[turns - 1]) / 2


def is_peak(heights: Floats) -> np.ndarray:
    padded = np.pad(heights, 1, constant_values=-np.inf)
    return (heights > padded[:-2]) & (heights >= padded[2:])


def distinct_peaks(places: Floats, heights: Floats, spacings: Floats) -> np.ndarray:
    """Return the number of the highest climb that ended on each peak which could matter.

    A low peak may be wide, so it is only left out far below the level of a negligible mode.
    """
    order = np.argsort(places)
    order = order[heights[order] > heights.max() - 3 * NEGLIGIBLE_MODE]
    groups = np.split(order, 1 + np.flatnonzero(np.diff(places[order]) > spacings[order[1:]]))
    return np.array([group[heights[group].argmax()] for group in groups if len(group)], int)
