"""The objective of the search: a density's mean over four points, plus the log volume they span.

Unlike the joint mode, its optimum stays in the bulk of a hierarchical posterior, and it exists for
kinked and flat densities.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats

CORNER_COUNT = 4
LAP_STEPS, LAP_TOLERANCE = 40, 1e-3


@cache
def corners(dim: int) -> Floats:
    """Return the signs of the points' offsets from their centre."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], dim)
    flipped = signs * np.resize([1.0, -1.0], dim)
    return np.stack([signs, -signs, flipped, -flipped])


def smoothed(
    scores_at: Callable[[Points], tuple[Floats, Points]], centres: Points, log_widths: Points
) -> tuple[Floats, Points, Points]:
    """Return the objective, and its slopes along the centres and along the log widths."""
    offsets = corners(centres.shape[-1]) * np.exp(log_widths)[..., None, :]
    heights, scores = scores_at((centres[..., None, :] + offsets).reshape(-1, centres.shape[-1]))
    heights, scores = heights.reshape(offsets.shape[:-1]), scores.reshape(offsets.shape)
    return (
        heights.mean(axis=-1) + log_widths.sum(axis=-1),
        scores.mean(axis=-2),
        (scores * offsets).mean(axis=-2) + 1,
    )
