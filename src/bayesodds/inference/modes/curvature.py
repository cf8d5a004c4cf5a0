"""The Laplace approximation at a mode, from differences of the gradient.

They are taken a width apart, to step over kinks.
"""

import numpy as np
from jaxtyping import Float

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.quasi_newton import scores_at
from bayesodds.inference.modes.scans import in_parts
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.low_rank import (
    LowRank,
    diagonal_rows,
    krylov_projection,
    log_determinant,
)
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

MOST_PROBED = 32  # axes


def probe_widths(target: Target, centre: Points, steps: Floats) -> Floats:
    """Return the multiple of each step at which the density has fallen on both sides."""
    multiples = 2.0 ** np.arange(48)
    moves = np.concatenate([[0.0], multiples, -multiples])[:, None, None] * steps
    heights = target.log_joints(centre + moves.reshape(-1, target.dim)).reshape(moves.shape[:2])
    fallen = (heights[1:] < heights[0] - 1).reshape(2, len(multiples), -1).all(axis=0)
    return multiples[fallen.argmax(axis=0)]


def _axes_and_lengths(secants: Float[np.ndarray, "*batch dim dim"]) -> tuple[Floats, Points]:
    values, vectors = np.linalg.eigh((secants + secants.mT) / 2)
    return vectors, np.clip(np.abs(values), 1e-14, 1e100) ** -0.5


def gaussian_from_secants(
    secants: Float[np.ndarray, "*batch dim dim"], widths: Points
) -> tuple[Floats, Floats, Points]:
    """Return the Laplace approximation's factor, its inverse, and the lengths of its axes.

    `secants` are differences of the gradient, in units of the `widths` over which they were taken.
    """
    vectors, lengths = _axes_and_lengths(secants)
    factor = widths[..., None] * vectors * lengths[..., None, :]
    return factor, (vectors / lengths[..., None, :]).mT / widths[..., None, :], lengths


def _secants(target: Target, centre: Points, steps: Points, width: Points) -> Points:
    """Return a row for each step. It is NaN if the step leaves the support."""
    heights, scores = scores_at(target, np.concatenate([centre - steps, centre + steps]), width)
    rows = (scores[: len(steps)] - scores[len(steps) :]) * width / 2
    usable = np.isfinite(heights).reshape(2, -1).all(axis=0) & np.isfinite(rows).all(axis=1)
    return np.where(usable[:, None], rows, np.nan)


def _widened_where_flat(target: Target, centre: Points, width: Points, flat: np.ndarray) -> Points:
    """The density is flat along those axes, or meets an edge of the support."""
    width = width.copy()
    if len(axes := np.flatnonzero(flat)[:MOST_PROBED]):
        width[axes] *= probe_widths(target, centre, diagonal_rows(width, axes))
    return width


def _dense(target: Target, centre: Points, width: Points) -> tuple[Floats, Floats]:
    rows = _secants(target, centre, np.diag(width), width)
    usable = np.diag(rows) > 1e-3
    secants = np.where(np.outer(usable, usable), rows, np.eye(target.dim))
    return gaussian_from_secants(secants, _widened_where_flat(target, centre, width, ~usable))[:2]


def _low_rank(target: Target, centre: Points, width: Points) -> tuple[LowRank, LowRank]:
    bends = np.concatenate(
        [
            _secants(target, centre, diagonal_rows(width, axes), width)[:, axes].diagonal()
            for axes in in_parts(np.arange(target.dim), target.dim)
        ]
    )
    usable = bends > 1e-3
    width = _widened_where_flat(target, centre, width, ~usable) / np.where(usable, bends, 1) ** 0.5

    def times(rows: Points) -> Points:
        images = _secants(target, centre, rows * usable * width, width)
        return np.where(usable & np.isfinite(images), images, rows)

    basis, secants = krylov_projection(times, target.dim)
    vectors, lengths = _axes_and_lengths(secants)
    return (factor := LowRank(width, basis @ vectors, lengths)), factor.inverse


def measure_mode(target: Target, centre: Points, log_width: Points, height: float) -> Mode:
    """`height` is that of the smoothed density."""
    log_width = np.clip(log_width, -300, 300)
    # The four points may straddle a real mode from afar. The centre itself then lies low.
    peak = target.log_joints(centre[None])[0]
    height = min(height - log_width.sum(), peak - target.dim / 2)
    measure = _dense if target.layout.dense else _low_rank
    factor, unfactor = measure(target, centre, np.exp(log_width))
    return Mode(centre, factor, unfactor, height + log_determinant(factor), peak)
