"""Find the coordinates that are angles, and the directions in which they move together.

Data often fix only a sum of angles, as of the two phases of a nearly circular orbit. The posterior
is then a ridge that winds round a torus, and the intervals' ends cut it into pieces that no axis
through a mode meets. Here an angle is a share of its interval: the sigmoid of its coordinate.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.scans import along_axes
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points, Square, namespace
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

Axes = Int[np.ndarray, " angle"]
Directions = Int[np.ndarray, "angle angle"]
STEPS = np.arange(256) / 256  # round a circle
_PROBES = np.array([-25.0, -20.0, 20.0, 25.0, -1.0, 0.0, 2.0])
_SAME = 1e-3  # nats


def log_slopes(shares: Any) -> Any:
    """Return the log derivative of each share with respect to its coordinate."""
    xp = namespace(shares)
    return xp.log(shares) + xp.log1p(-shares)


def find_angles(target: Target, mode: Mode) -> Axes:
    """Return the axes along which the density varies, and tends to one level at both ends."""
    axes = np.flatnonzero(target.layout.by_coordinate("constrained"))
    if target.regular or len(axes) < 2:
        return axes[:0]
    heights = along_axes(target.log_joints, mode.centre, axes, np.tile(_PROBES, (len(axes), 1)))
    levels = heights - log_slopes(expit(_PROBES))
    with np.errstate(invalid="ignore"):
        return axes[(np.ptp(levels[:, :4], axis=1) < _SAME) & (np.ptp(levels, axis=1) > _SAME)]


def _reduced(basis: Square) -> Directions:
    """Return whole multiples of the columns that are short, by Lenstra, Lenstra and Lovász (1982).

    Their determinant is 1 or -1, so they map the torus onto itself.
    """
    multiples, k = np.eye(len(basis), dtype=int), 1
    while k < len(basis):
        triangle = np.linalg.qr(basis @ multiples[: k + 1].T, mode="r")
        for j in reversed(range(k)):
            times = round(triangle[j, k] / triangle[j, j])
            triangle[:, k] -= times * triangle[:, j]
            multiples[k] -= times * multiples[j]
        if np.hypot(*triangle[k - 1 :, k]) < 0.87 * abs(triangle[k - 1, k - 1]):
            multiples[[k - 1, k]], k = multiples[[k, k - 1]], max(k - 1, 1)
        else:
            k += 1
    return multiples


def ridge_directions(mode: Mode, axes: Axes) -> Directions:
    """Return as rows the whole turns of the angles along which the density falls most slowly."""
    spreads = np.exp(log_slopes(expit(mode.centre[axes])))[:, None] * mode.factor[axes]
    # A ridge is followed no further than a circle's steps can resolve it.
    turn, lengths, _ = np.linalg.svd(spreads, full_matrices=False)
    return _reduced(turn.T / np.clip(lengths, 1 / len(STEPS) / 16, 1.0)[:, None])


def circles_through(
    mode: Mode, axes: Axes, directions: Directions
) -> Float[np.ndarray, "direction step dim"]:
    """Return the points of one whole turn from the mode in each direction."""
    points: Floats = np.tile(mode.centre, (len(directions), len(STEPS), 1))
    shares = (expit(mode.centre[axes]) + STEPS[:, None] * directions[:, None]) % 1
    points[..., axes] = logit(np.clip(shares, 1e-15, 1 - 1e-15))
    return points


def along_the_ridges(target: Target, mode: Mode, axes: Axes) -> tuple[Points, Floats]:
    """Return the points of the circles that are not along an axis, and the heights there."""
    directions = ridge_directions(mode, axes)
    circles = circles_through(mode, axes, directions[np.count_nonzero(directions, axis=1) > 1])
    points = circles.reshape(-1, target.dim)
    return points, target.log_joints(points) if len(points) else np.zeros(0)


def has_a_long_ridge(target: Target, mode: Mode) -> bool:
    """A short one fits a proposal as it stands."""
    heights = along_the_ridges(target, mode, find_angles(target, mode))[1]
    return bool((heights > mode.peak - NEGLIGIBLE_MODE).sum() > len(STEPS) / 4)
