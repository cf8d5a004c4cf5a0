"""Undo the bend that a log or logit puts in a ridge which runs into a parameter's bound.

Near a bound the free coordinate u is the log of the distance to it. As u falls without end, the
parameters that are correlated with it stop moving. That thin, bent tail can hold some thousandths
of the posterior, too little for a pilot run to see. The coordinate t with

    softplus(k (t - c)) = k softplus(u - c)

is proportional to the distance itself, down to a soft wall that is narrower than the ridge.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Vector, namespace
from bayesodds.numerics.low_rank import diagonal_rows
from bayesodds.targets.target import Target

_DEPTH = 3.0  # of the probe, in logs of the distance to the bound
_FOLLOWED = np.array([1.0, 0.45, 0.38, 0.32, 0.26, 0.2])  # a straight ridge follows (1 - e^-3) / 3
_BENT = 8.0  # nats by which the tail must stand above the Laplace approximation's ridge
_MOST_MODES = 2  # an interval can cut one in two. More would each need a coordinate of their own.
_HEADROOM = 2.0  # logs above the mode, from which the coordinate is a log again


def _rescaled(x: Any, log_factor: Any) -> Any:
    """Return the y for which softplus(y) is this multiple of softplus(x)."""
    xp, floor = namespace(x), -60.0  # below which both are exponentials
    soft = xp.exp(log_factor) * xp.logaddexp(0.0, xp.maximum(x, floor))
    return soft + xp.log(-xp.expm1(-soft)) + xp.where(x < floor, x - floor, 0.0)


class BoundBijector(NamedTuple):
    """The map above, at the lower ends if `side` is 1 and at the upper if -1."""

    side: int
    knees: Vector  # c
    sharpness: Vector  # k, which is 1 for a coordinate that stays as it is

    def forward(self, points: Any) -> Any:
        inside = self.side * self.sharpness * (points - self.knees)
        return self.knees + self.side * _rescaled(inside, -np.log(self.sharpness))

    def inverse(self, points: Any) -> Any:
        inside = _rescaled(self.side * (points - self.knees), np.log(self.sharpness))
        return self.knees + self.side * inside / self.sharpness

    def log_slopes(self, points: Any) -> Any:
        xp, new, old = namespace(points), points - self.knees, self.forward(points) - self.knees
        return xp.logaddexp(0.0, -self.side * old) - xp.logaddexp(
            0.0, -self.side * self.sharpness * new
        )


def _bent_axes(target: Target, mode: Mode, side: int) -> np.ndarray:
    spreads, widths = mode.spreads, mode.widths
    # What a normal in the distance itself would give, for the fall to the bound and for the bend.
    fall, bend = spreads**-2 / 2, (_DEPTH - 1) ** 2 * (widths**-2 - spreads**-2) / 2
    likely = (fall < 2 * NEGLIGIBLE_MODE) & (bend > _BENT)
    axes = np.flatnonzero(likely & target.layout.by_coordinate("constrained"))
    if not len(axes):
        return axes
    ridges = -side * _DEPTH * (mode.factor[axes] @ mode.factor.T) / spreads[axes, None] ** 2
    own = diagonal_rows(np.ones(target.dim), axes) > 0
    points = mode.centre + np.where(own, 1.0, _FOLLOWED[:, None, None]) * ridges
    straight, *bent = target.log_joints(np.concatenate(points)).reshape(points.shape[:2])
    return axes[np.max(bent, axis=0) > np.maximum(straight + _BENT, mode.peak - NEGLIGIBLE_MODE)]


def find_bound_bijector(target: Target, modes: list[Mode], side: int) -> BoundBijector | None:
    if len(modes) > _MOST_MODES:
        return None
    knees, sharpness = np.zeros(target.dim), np.ones(target.dim)
    for mode in reversed(modes):  # the heaviest has the last word
        axes = _bent_axes(target, mode, side)
        knees[axes] = mode.centre[axes] + side * _HEADROOM
        sharpness[axes] = 2 * np.exp(_HEADROOM) / mode.widths[axes]
    return BoundBijector(side, knees, sharpness) if (sharpness != 1).any() else None
