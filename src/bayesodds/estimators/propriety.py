"""Refuse an improper prior that the data do not make into a proper posterior."""

from typing import NoReturn

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.estimators.marginalised import marginal_problems
from bayesodds.estimators.problem import Problem
from bayesodds.inference.modes.climbing import no_slack, one_lap
from bayesodds.inference.modes.effort import effort_for
from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.low_rank import diagonal_rows
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_LOG_STEPS = np.array([40.0, 80.0])  # far out for a log scale, and still within float64
_TOWARD_OVERFLOW = np.array([150.0, 300.0, 800.0])  # logs: the square of the second is in float64
_WIDTHS = np.array([1e4, 1e8])
_GONE, _LEFT = 25.0, 7.0  # nats below the bulk at which a walk ends, and at which its end is mass
_MOST_STEPS = 120


def _refuse(target: Target, axis: int) -> NoReturn:
    raise ModelError(
        f"The posterior of {str(target.layout.by_coordinate('name')[axis])!r} is improper too: "
        "the data leave it infinite mass toward one end, or nearly so. Give it a proper prior."
    )


def _has_a_floor(target: Target, mode: Mode, axis: int) -> bool:
    """Any floor has infinite mass, as that of a hierarchy's scale near 0 does under 1 / scale."""
    width = mode.widths[axis]
    # An integral over the locals keeps its digits only so far.
    log_steps = _LOG_STEPS / (7 if target.marginal else 1)
    # The mass beyond a distance is about that distance times the density there.
    distances = np.outer([-1, 1], [max(width / 4, 1) * log_steps, width * _WIDTHS])
    points = np.tile(mode.centre, (distances.size, 1))
    points[:, axis] += distances.ravel()
    near, far = target.log_joints(points).reshape(-1, 2).T
    gain = np.log(distances[0, 1::2] / distances[0, ::2])
    return bool((np.isfinite(near) & (far + np.tile(gain, 2) > near - 0.01)).any())


def _is_flat_until_it_overflows(target: Target, mode: Mode, axis: int) -> bool:
    """A search may take such a floor for one wide mode, past whose widths nothing can be read."""
    points = np.tile(mode.centre, (2 * len(_TOWARD_OVERFLOW), 1))
    points[:, axis] = np.outer([-1, 1], _TOWARD_OVERFLOW).ravel()
    near, far, beyond = target.log_joints(points).reshape(2, -1).T
    return bool(
        ((near > mode.peak - _LEFT) & np.isclose(near, far, 0, 0.01) & np.isneginf(beyond)).any()
    )


def _refuse_floors(target: Target, mode: Mode, axes: np.ndarray) -> None:
    for axis in axes.tolist():
        if _has_a_floor(target, mode, axis) or _is_flat_until_it_overflows(target, mode, axis):
            _refuse(target, axis)


def _never_dies_away(target: Target, mode: Mode, axes: np.ndarray, signs: Floats) -> np.ndarray:
    """Walk outward along each axis, while the other coordinates follow the ridge.

    The mass within a factor e of a distance is about that distance times the marginal density,
    for which a variational fit of the other coordinates stands in.
    """
    rows, own = np.arange(len(axes)), diagonal_rows(np.ones(target.dim), axes) > 0
    centres, log_widths = (np.tile(v, (len(axes), 1)) for v in (mode.centre, np.log(mode.widths)))
    steps, slopes = mode.widths[axes], np.zeros((2, *centres.shape))
    slopes[0] = mode.factor[axes] @ mode.factor.T / mode.spreads[axes, None] ** 2
    distances, (last, bulk) = np.zeros(len(axes)), np.full((2, len(axes)), -np.inf)
    walking = np.ones(len(axes), bool)
    for _ in range(_MOST_STEPS):
        guesses = np.stack([centres, log_widths]) + (signs * steps)[:, None] * slopes
        guesses[1] = np.clip(guesses[1], -300, 300)
        scales, slack = np.where(own, 0.0, np.exp(guesses[1])), no_slack(target, len(axes))
        *found, heights = one_lap(target, *guesses, scales, slack)
        masses = heights - found[1][rows, axes] + np.log(distances + steps)
        # A steep fall may only mean that the step left the ridge, so it is tried again, shorter.
        taken = walking & ((masses > last - 8) | (steps < 0.02 * distances))
        moves = (np.stack(found) - [centres, log_widths]) / (signs * steps)[:, None]
        slopes[:, taken], centres[taken], log_widths[taken] = (
            moves[:, taken],
            *(f[taken] for f in found),
        )
        distances, last = distances + taken * steps, np.where(taken, masses, last)
        steps = np.where(taken, np.minimum(2 * steps, distances), steps / 3)
        bulk = np.fmax(bulk, last)
        out_of_digits = (np.exp(log_widths) < 1e-11 * np.abs(centres)).any(axis=1)
        walking &= (last > bulk - _GONE) & ~out_of_digits & (distances < 1e9 * mode.widths[axes])
        if not walking.any():
            break
    return last > bulk - _LEFT


def check_propriety(problem: Problem, kind: str = "improper") -> None:
    """Follow each coordinate of that kind outward from the mode, and see its mass die away."""
    if not len(axes := np.flatnonzero(problem.layout.by_coordinate(kind))):
        return
    if not problem.layout.dense:
        problem = next(marginal_problems(problem), problem)
        axes = np.flatnonzero(problem.layout.by_coordinate(kind))
    # The model's own coordinates come first, as a stretched axis overflows on a floor.
    _refuse_floors(problem.target, problem.modes.found[0], axes)
    target, mode = problem.landscape.target, problem.landscape.modes.found[0]
    _refuse_floors(target, mode, axes)
    walks = np.array([(axis, sign) for axis in axes for sign in (-1, 1)])
    size = effort_for(target).starts
    with np.errstate(all="ignore"):
        for first in range(0, len(walks), size):
            some, signs = walks[first : first + size].T
            for axis in some[_never_dies_away(target, mode, some, signs)]:
                _refuse(target, axis)
