"""Find the mode of each data set's posterior, and its Laplace approximation, all at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.inference.modes.climbing import no_slack
from bayesodds.inference.modes.curvature import gaussian_from_secants
from bayesodds.inference.modes.prior_tempering import temper_the_prior
from bayesodds.inference.modes.quasi_newton import DIFFERENCE
from bayesodds.inference.modes.scans import is_unexplained
from bayesodds.inference.modes.smoothing import CORNER_COUNT, LAP_STEPS, LAP_TOLERANCE, corners
from bayesodds.inference.optimise import minimise
from bayesodds.inference.proposals.gaussian import Gaussian
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Point, Points, Rows, Scalar
from bayesodds.numerics.weights import Floats
from bayesodds.targets.stack import Stack
from bayesodds.targets.target import Target

_MOST_LAPS = 8


def standardise(fits: Gaussian, points: Points) -> Floats:
    """Return points, shaped (data set, point, dim), in the units of each set's Gaussian."""
    return np.asarray((points - fits.centre[:, None]) @ fits.unfactor.mT)


def _differenced(target: Target, height: Callable[[Point], Scalar], widths: Array) -> Any:
    """Give a function of few globals a gradient by differences, which is quicker to compile."""
    steps = DIFFERENCE * widths

    @jax.custom_jvp
    def function(point: Point) -> Scalar:
        return height(point)

    @function.defjvp
    def with_slope(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
        heights = target.map(height, primals[0] + jnp.eye(target.dim + 1, target.dim, -1) * steps)
        return heights[0], (heights[1:] - heights[0]) / steps @ tangents[0]

    return function


def _scores(target: Target, points: Rows, widths: Array) -> Array:
    if not target.layout.few_globals:
        return target.map(jax.grad(target.log_joint), points)
    return jax.lax.map(jax.grad(_differenced(target, target.log_joint, widths)), points)


def _measure(stack: Stack, centres: Points, widths: Points) -> Gaussian:
    dim = centres.shape[1]
    steps = widths[:, None] * np.eye(dim)
    scores = stack.map(_scores, 2 * dim, (), centres[:, None] + np.hstack([-steps, steps]), widths)
    rows = np.nan_to_num(
        (scores[:, :dim] - scores[:, dim:]) * widths[:, None] / 2, posinf=0, neginf=0
    )
    factors, unfactors, lengths = gaussian_from_secants(rows, widths)
    return Gaussian(centres, factors, unfactors, np.log(widths * lengths).sum(axis=1))


class Optima(NamedTuple):
    """A Gaussian at each data set's highest optimum, and where all its weighty climbs ended."""

    fits: Gaussian
    ends: Floats


def _smoothly(target: Target, centre: Point, log_width: Array, scale: Array, slack: Array) -> Any:
    """Like `climbing.climb`, for one start."""

    def unpack(step: Array) -> tuple[Array, Array]:
        return centre + scale * step[: target.dim], log_width + step[target.dim :]

    def loss(step: Array) -> Scalar:
        middle, log_size = unpack(step)
        points = middle[None] + corners(target.dim) * jnp.exp(log_size)[None]
        return -target.map(partial(target.log_joint, slack=slack), points).mean() - log_size.sum()

    step, value = minimise(loss, jnp.zeros(2 * target.dim), LAP_STEPS, LAP_TOLERANCE)
    return *unpack(step), -value


def _to_the_top(target: Target, centre: Point, _: Array, scale: Array, slack: Array) -> Any:
    """With no funnel left there is no need to smooth, and the scales stay as they are."""
    function = _differenced(target, partial(target.log_joint, slack=slack), scale)
    step, value = minimise(lambda s: -function(centre + scale * s), 0 * centre, LAP_STEPS, 0.01)
    return centre + scale * step, jnp.log(scale), -value


def _climb(target: Target, *starts: Array) -> Any:
    if target.layout.few_globals:
        return jax.lax.map(lambda start: _to_the_top(target, *start), starts)
    return target.map(partial(_smoothly, target), *starts, evaluations=CORNER_COUNT)


def _lap(stack: Stack, centres: Points, *others: Floats) -> Any:
    return stack.map(_climb, CORNER_COUNT * centres.shape[1], (), centres, *others)


def log_joints(target: Target, points: Rows) -> Array:
    return target.map(target.log_joint, points)


def climb_all(stack: Stack, starts: Floats, scale: Floats) -> Optima:
    """Climb from points shaped (data set, start, dim), until each set's have stopped."""
    centres, scales = starts.copy(), np.broadcast_to(scale, starts.shape).copy()
    log_widths, heights = np.log(0.1 * scales), np.full(starts.shape[:2], -np.inf)
    active = np.arange(len(stack))
    for _ in range(_MOST_LAPS):
        state, before = (centres[active], log_widths[active], scales[active]), heights[active]
        moved = _lap(stack[active], *state, no_slack(stack.target, *before.shape))
        centres[active], log_widths[active], heights[active] = moved
        scales, gains = np.exp(np.clip(log_widths, -300, 300)), heights[active] - before
        hopeful = (
            heights[active] + 3 * gains > heights[active].max(axis=1)[:, None] - NEGLIGIBLE_MODE
        )
        if not len(active := active[((gains > 0.05) & hopeful).any(axis=1)]):
            break
    best = np.arange(len(stack)), heights.argmax(axis=1)
    weighty = heights > heights[best][:, None] - NEGLIGIBLE_MODE
    ends = np.where(weighty[..., None], centres, centres[best][:, None])
    fits = _measure(stack, centres[best], scales[best])
    if stack.target.layout.few_globals:  # whose scales are still those of the start
        fits = _measure(stack, centres[best], 1 / np.linalg.norm(fits.unfactor, axis=1))
    return Optima(fits, ends)


def climb_toward_the_data(stack: Stack, fits: Gaussian, starts: int) -> Floats:
    """Return the optima to which looser priors lead, shaped (data set, start, dim)."""
    centres = np.repeat(fits.centre[:, None], starts, axis=1)
    widths = 1 / np.linalg.norm(fits.unfactor, axis=1, keepdims=True)
    ends, loose = temper_the_prior(partial(_lap, stack), stack.target.layout, centres, widths)
    heights = stack.map(log_joints, starts + 1, (), np.hstack([centres[:, :1], ends]))
    expected = heights[:, :1] - (standardise(fits, ends) ** 2).sum(axis=2) / 2
    odd = is_unexplained(heights[:, 1:], expected, heights[:, :1], ends.shape[2])
    if len(sets := np.flatnonzero(odd.any(axis=1))):
        ends = np.where(odd[..., None], ends, centres)
        centres[sets] = climb_all(stack[sets], ends[sets], np.minimum(widths, loose)[sets]).ends
    return centres
