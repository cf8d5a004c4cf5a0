"""Undo the bend that a log or logit puts in a ridge which runs into a parameter's bound.

Near a bound the free coordinate u is the log of the distance to it. As u falls without end, the
parameters that are correlated with it stop moving. That thin, bent tail can hold some thousandths
of the posterior, too little for a pilot run to see. The coordinate t with

    softplus(k (t - c)) = k softplus(u - c)

is proportional to the distance itself, down to a soft wall that is narrower than the ridge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points, Vector, namespace
from bayesodds.numerics.low_rank import diagonal_rows
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_DEPTH = 3.0  # of the probe, in logs of the distance to the bound
_FOLLOWED = np.array([1.0, 0.45, 0.38, 0.32, 0.26, 0.2])  # a straight ridge follows (1 - e^-3) / 3
_BENT = 3.0  # nats by which the tail must stand above the Laplace approximation's ridge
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


def may_bend(spreads: Floats, widths: Floats, least: float) -> np.ndarray:
    """Whether a normal in the distance itself would reach the bound, and bend by so many nats."""
    fall, bend = spreads**-2 / 2, (_DEPTH - 1) ** 2 * (widths**-2 - spreads**-2) / 2
    return (fall < 2 * NEGLIGIBLE_MODE) & (bend > least)


def bends(
    log_joints: Callable[[Points], Floats],
    centres: Points,
    covariances: Float[np.ndarray, "fit axis dim"],
    axes: np.ndarray,
    side: int,
) -> Float[np.ndarray, "fit axis"]:
    """Return the nats by which a tail that matters stands above each fit's ridge, near the bound.

    `log_joints` takes points by (fit, point).
    """
    (count, dim), variances = centres.shape, covariances[:, np.arange(len(axes)), axes, None]
    shares = np.where(diagonal_rows(np.ones(dim), axes) > 0, 1.0, _FOLLOWED[:, None, None])
    moves = (-side * _DEPTH * shares * (covariances / variances)[:, None]).reshape(count, -1, dim)
    heights = log_joints(centres[:, None] + np.pad(moves, ((0, 0), (1, 0), (0, 0))))
    probes = heights[:, 1:].reshape(count, len(_FOLLOWED), -1)
    bent = probes[:, 1:].max(axis=1)
    with np.errstate(invalid="ignore"):
        return np.where(bent > heights[:, :1] - NEGLIGIBLE_MODE, bent - probes[:, 0], 0.0)


def _bent_axes(target: Target, mode: Mode, side: int) -> np.ndarray:
    likely = may_bend(mode.spreads, mode.widths, _BENT) & target.layout.by_coordinate("constrained")
    if not len(axes := np.flatnonzero(likely)):
        return axes
    fit = mode.centre[None], (mode.factor[axes] @ mode.factor.T)[None]
    return axes[bends(lambda rows: target.log_joints(rows[0])[None], *fit, axes, side)[0] > _BENT]


def find_bound_bijector(target: Target, modes: list[Mode], side: int) -> BoundBijector | None:
    if len(modes) > _MOST_MODES:
        return None
    knees, sharpness = np.zeros(target.dim), np.ones(target.dim)
    for mode in reversed(modes):  # the heaviest has the last word
        axes = _bent_axes(target, mode, side)
        knees[axes] = mode.centre[axes] + side * _HEADROOM
        sharpness[axes] = 2 * np.exp(_HEADROOM) / mode.widths[axes]
    return BoundBijector(side, knees, sharpness) if (sharpness != 1).any() else None
