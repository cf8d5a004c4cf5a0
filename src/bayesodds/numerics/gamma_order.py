"""The chance that independent Gamma variables are in rising order, however small it is.

It is a chain of running integrals, F_k(x) = the integral of f_k F_(k-1) up to x, on the log scale.
Each cell is integrated as an exponential, so that a steep slope costs no accuracy.
"""

import math

import numpy as np

from bayesodds.numerics.adaptive import ROUNDING, TOLERANCE, Integral, stratified
from bayesodds.numerics.counts import log_poisson
from bayesodds.numerics.weights import Floats

_STEP = 0.0005


def _grid(shapes: Floats) -> Floats:
    """Crowd the nodes where the logs lie. Neighbours that are out of order meet at their mean."""
    from scipy.optimize import isotonic_regression

    pooled, parts = isotonic_regression(shapes), []
    low, high = -12 - 40 / shapes.min(), math.log(shapes.sum() + 1) + 5
    for centre, total in zip(
        np.log(pooled.x[pooled.blocks[:-1]]),
        np.add.reduceat(shapes, pooled.blocks[:-1]),
        strict=True,
    ):
        width = 2 / math.sqrt(total + 1)
        first, last = np.arcsinh((np.array([low, high]) - centre) / width)
        parts.append(centre + width * np.sinh(np.arange(first, last, _STEP)))
    return np.unique(np.concatenate(parts))


def _chain(shapes: Floats, grid: Floats) -> list[Floats]:
    """Return each log F_k at the nodes."""
    found, running = [], np.zeros_like(grid)
    for shape in shapes:
        heights = running + log_poisson(shape, grid) + math.log(shape)
        rise = np.abs(np.diff(heights)) + 1e-300
        cells = np.maximum(heights[1:], heights[:-1]) + np.log(
            -np.expm1(-rise) / rise * np.diff(grid)
        )
        running = np.logaddexp.accumulate(np.append(cells[0] - 50, cells))
        found.append(running)
    return found


def log_chance_rising(shapes: Floats) -> Integral:
    grid = _grid(shapes)
    finer = np.unique(np.append(grid, (grid[1:] + grid[:-1]) / 2))
    coarse, fine = (_chain(shapes, nodes)[-1][-1] for nodes in (grid, finer))
    # The error falls with the square of the step, or where the slope is steep even more slowly.
    error = abs(fine - coarse) / 3 + TOLERANCE + 30 * ROUNDING * abs(fine)
    return Integral(fine + (fine - coarse) / 3, error)


def draw_rising(shapes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return the logs of draws given the order, shaped (draw, variable)."""
    grid, drawn = _grid(shapes), [np.full(count, np.inf)]
    for running in _chain(shapes, grid)[::-1]:
        levels = np.interp(drawn[-1], grid, running) + np.log(stratified(count, rng))
        drawn.append(np.interp(levels, running, grid))
    return np.column_stack(drawn[:0:-1])
