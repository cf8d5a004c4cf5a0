"""Estimate Z with the angles turned to follow the posterior, and cut open where it is lowest.

A mode that straddles the ends of an interval then counts as one, and a ridge lies along an axis.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy.special import expit

from bayesodds.estimators.fit import without_fit
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.modes import torus
from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.arrays import Point, Square, Vector, namespace
from bayesodds.targets.density import Density
from bayesodds.targets.program import Program
from bayesodds.targets.target import Target


class _Turn(NamedTuple):
    """Maps the shares u of some axes to (u @ matrix + shifts) mod 1, which keeps their volume."""

    axes: torus.Axes
    matrix: Square
    shifts: Vector

    @property
    def inverse(self) -> _Turn:
        back = np.linalg.inv(self.matrix).round()
        return _Turn(self.axes, back, -self.shifts @ back)

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Map points in NumPy, or one in JAX. Also returns the log Jacobian."""
        xp, old = namespace(points), points[..., self.axes]
        log_shares, log_rests = -xp.logaddexp(0.0, -old), -xp.logaddexp(0.0, old)
        shares = xp.clip((xp.exp(log_shares) @ self.matrix + self.shifts) % 1, 1e-15, 1 - 1e-15)
        stretch = log_shares + log_rests - torus.log_slopes(shares)
        both = xp.concatenate([points, xp.log(shares) - xp.log1p(-shares)], axis=-1)
        picks = np.arange(dim := points.shape[-1])
        picks[self.axes] = dim + np.arange(len(self.axes))
        return both[..., picks], stretch.sum(axis=-1)


def _turned(target: Target, turn: _Turn) -> Target:
    """Return a target of the same Z, whose points `turn` maps to those of this one."""

    def moved(density: Callable[[Point], Density], point: Point) -> Density:
        point, stretch = turn(point)
        return density(point).with_volume(stretch)

    def forwards(arguments: list[Any], seed: Array) -> tuple[Array, Any]:
        point, findings = target.forwards(arguments, seed)
        return turn.inverse(point)[0], findings

    traced = Program.trace(forwards, target.arguments, np.int64(0))
    return replace(target.wrapped(moved), forwards=traced, audit=None)


def _best_turn(target: Target, mode: Mode, axes: torus.Axes) -> _Turn:
    directions = torus.ridge_directions(mode, axes)
    circles = torus.circles_through(mode, axes, directions)
    heights = target.log_joints(np.concatenate(circles)).reshape(circles.shape[:2])
    levels = heights - torus.log_slopes(expit(circles[..., axes])).sum(axis=-1)
    # Of the places that are as good as empty, take the one furthest from the mode.
    levels = np.maximum(levels, levels[:, :1] - 50) + 1e-6 * np.abs(torus.STEPS - 0.5)
    cuts = torus.STEPS[levels.argmin(axis=1)]
    return _Turn(axes, directions.astype(float), expit(mode.centre[axes]) + cuts @ directions)


def on_the_torus(method: Callable[[Problem], Evidence], problem: Problem) -> Evidence:
    """Run the method, with the angles turned if the user named some or a ridge winds round them."""
    if problem.periodic is None and not problem.winds:
        return method(problem)
    target, modes = problem.target, problem.modes
    axes = torus.find_angles(target, modes.found[0])
    if problem.periodic is not None:
        axes = np.union1d(axes, np.flatnonzero(problem.periodic))
    problem.report("centring the periodic parameters")
    turn = _best_turn(target, modes.found[0], axes)
    starts = turn.inverse(np.array([mode.centre for mode in modes.found]))[0]
    turned = replace(
        problem, traced=_turned(target, turn), hinted=starts, periodic=None, unturned=problem
    )
    if problem.posterior is not None:
        turned.given_points = turn.inverse(problem.given_points)[0]
    # The fit and the grid are in the turned coordinates, which no caller knows.
    return replace(without_fit(method(turned)), grid=None)
