"""Estimate Z with the angles turned to follow the posterior, and cut open where it is lowest.

A mode that straddles the ends of an interval then counts as one, and a ridge lies along an axis.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.modes import torus
from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Point, Square, Vector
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

    def __call__(self, point: Point) -> tuple[Point, Array]:
        """Also returns the log Jacobian."""
        old = jnp.asarray(point)[self.axes]
        shares = jnp.clip((jax.nn.sigmoid(old) @ self.matrix + self.shifts) % 1, 1e-15, 1 - 1e-15)
        stretch = jax.nn.log_sigmoid(old) + jax.nn.log_sigmoid(-old) - torus.log_slopes(shares)
        new = jnp.log(shares) - jnp.log1p(-shares)
        return jnp.asarray(point).at[self.axes].set(new), stretch.sum()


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


def _has_a_long_ridge(target: Target, mode: Mode, axes: torus.Axes) -> bool:
    """A short one fits a proposal as it stands."""
    heights = torus.along_the_ridges(target, mode, axes)[1]
    return bool((heights > mode.peak - NEGLIGIBLE_MODE).sum() > len(torus.STEPS) / 4)


def on_the_torus(problem: Problem, method: Callable[[Problem], Evidence]) -> Evidence | None:
    """Returns None unless the user named some angles, or the posterior winds round a few."""
    if problem.target.marginal or not problem.layout.dim:
        return None
    target, modes = problem.target, problem.modes
    axes = torus.find_angles(target, best := modes.found[0])
    if problem.periodic is not None:
        axes = np.union1d(axes, np.flatnonzero(problem.periodic))
    elif not _has_a_long_ridge(target, best, axes):
        return None
    problem.report("centring the periodic parameters")
    turn = _best_turn(target, best, axes)
    starts = np.array([turn.inverse(mode.centre)[0] for mode in modes.found])
    turned = replace(
        problem, traced=_turned(target, turn), hinted=starts, periodic=None, earlier_search=modes
    )
    return replace(method(turned), grid=None)
