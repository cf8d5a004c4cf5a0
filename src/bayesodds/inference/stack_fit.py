"""Fit a Gaussian to each data set's posterior, and weigh draws from it, all at once."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from scipy.special import softmax

from bayesodds.inference.climbing import CORNER_COUNT, climb, no_slack
from bayesodds.inference.conflict import follow_the_data
from bayesodds.inference.modes import NEGLIGIBLE
from bayesodds.inference.scouting import is_unexplained
from bayesodds.inference.sobol import shifted_uniforms
from bayesodds.inference.tails import Tails
from bayesodds.inference.transport import proposal_density
from bayesodds.model.stack import Stack
from bayesodds.model.target import Target
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats

BLOCK = 1024  # draws
_MOST_LAPS = 8


def _tails(dim: int) -> Tails:
    return Tails.suited_to(dim, np.zeros(dim), 0.0)


def _draws(digits: Array, shifts: Array) -> tuple[Array, Array]:
    """Return normals with heavy tails, replicate after replicate, and their log density."""
    dim = digits.shape[1]
    normals = ndtri(shifted_uniforms(digits[None], shifts[:, None]).astype(float)).reshape(-1, dim)
    draws, log_jacobian = jax.vmap(_tails(dim).forward)(normals)
    return draws, proposal_density(normals, log_jacobian)


def _weigh(target: Target, digits: Array, shifts: Array, centre: Array, factor: Array) -> Array:
    draws, log_density = _draws(digits, shifts)
    return target.map(target.log_joint, centre + draws @ factor.T) - log_density


def _standard_density(_: Target, draws: Array) -> Array:
    return proposal_density(*jax.vmap(_tails(draws.shape[1]).inverse)(draws))


class Gaussians(NamedTuple):
    """The covariance of data set k is `factors[k] @ factors[k].T`. As proposals they get tails."""

    centres: Floats
    factors: Floats

    def at(self, rows: Any) -> "Gaussians":
        return Gaussians(self.centres[rows], self.factors[rows])

    @property
    def _log_volumes(self) -> Floats:
        return np.linalg.slogdet(self.factors)[1][:, None]

    def standardise(self, points: Floats) -> Floats:
        return (points - self.centres[:, None]) @ np.linalg.inv(self.factors).mT

    def log_weights(self, stack: Stack, digits: np.ndarray, shifts: np.ndarray) -> Floats:
        """Weigh a block of Sobol points, under shifts shaped (data set, replicate, dim)."""
        return stack.map(_weigh, BLOCK, (digits,), shifts, *self) + self._log_volumes

    def log_density(self, stack: Stack, points: Floats) -> Floats:
        standard = self.standardise(points)
        return stack.map(_standard_density, len(points), (), standard) - self._log_volumes


def _scores(target: Target, points: Array) -> Array:
    return target.map(jax.grad(target.log_joint), points)


def _measure(stack: Stack, centres: Floats, widths: Floats) -> Gaussians:
    """Curvature from differences of the gradient, as in `measure_mode`."""
    dim = centres.shape[1]
    steps = widths[:, None] * np.eye(dim)
    scores = stack.map(_scores, 2 * dim, (), centres[:, None] + np.hstack([-steps, steps]))
    rows = np.nan_to_num(
        (scores[:, :dim] - scores[:, dim:]) * widths[:, None] / 2, posinf=0, neginf=0
    )
    values, vectors = np.linalg.eigh((rows + rows.mT) / 2)
    roots = np.sqrt(np.clip(np.abs(values), 1e-10, 1e10))
    return Gaussians(centres, widths[:, :, None] * vectors / roots[:, None])


class Summits(NamedTuple):
    """A Gaussian at each data set's highest optimum, and where all its weighty climbs ended."""

    fits: Gaussians
    ends: Floats


def _climb(target: Target, *starts: Array) -> Any:
    return climb.function(target, np.eye(target.dim), *starts)


def _lap(stack: Stack, centres: Floats, *others: Floats) -> Any:
    return stack.map(_climb, CORNER_COUNT * centres.shape[1], (), centres, *others)


def log_joints(target: Target, points: Array) -> Array:
    return target.map(target.log_joint, points)


def climb_all(stack: Stack, starts: Floats, scale: Floats) -> Summits:
    """Climb from points shaped (data set, start, dim), until each set's have stopped."""
    centres, scales = starts.copy(), np.broadcast_to(scale, starts.shape).copy()
    log_widths, heights = np.log(0.1 * scales), np.full(starts.shape[:2], -np.inf)
    active = np.arange(len(stack))
    for _ in range(_MOST_LAPS):
        state, before = (centres[active], log_widths[active], scales[active]), heights[active]
        moved = _lap(stack[active], *state, no_slack(stack.target, *before.shape))
        centres[active], log_widths[active], heights[active] = moved
        scales, gains = np.exp(np.clip(log_widths, -300, 300)), heights[active] - before
        hopeful = heights[active] + 3 * gains > heights[active].max(axis=1)[:, None] - NEGLIGIBLE
        if not len(active := active[((gains > 0.05) & hopeful).any(axis=1)]):
            break
    best = np.arange(len(stack)), heights.argmax(axis=1)
    weighty = heights > heights[best][:, None] - NEGLIGIBLE
    ends = np.where(weighty[..., None], centres, centres[best][:, None])
    return Summits(_measure(stack, centres[best], scales[best]), ends)


def climb_toward_the_data(stack: Stack, fits: Gaussians, starts: int) -> Floats:
    """Return the optima to which looser priors lead, shaped (data set, start, dim)."""
    centres = np.repeat(fits.centres[:, None], starts, axis=1)
    widths = 1 / np.linalg.norm(np.linalg.inv(fits.factors), axis=1, keepdims=True)
    ends, loose = follow_the_data(partial(_lap, stack), stack.target.layout, centres, widths)
    heights = stack.map(log_joints, starts + 1, (), np.hstack([centres[:, :1], ends]))
    expected = heights[:, :1] - (fits.standardise(ends) ** 2).sum(axis=2) / 2
    odd = is_unexplained(heights[:, 1:], expected, heights[:, :1], ends.shape[2])
    if len(sets := np.flatnonzero(odd.any(axis=1))):
        ends = np.where(odd[..., None], ends, centres)
        centres[sets] = climb_all(stack[sets], ends[sets], np.minimum(widths, loose)[sets]).ends
    return centres


_block_of_draws = compiled("least")(_draws)


def refit(stack: Stack, fits: Gaussians, digits: np.ndarray, shifts: np.ndarray) -> Gaussians:
    """Match moments, with the same draws for all. Their known normal moments cancel most noise."""
    draws, log_density = jax.device_get(_block_of_draws(digits, shifts))
    normal = -(draws**2).sum(axis=1) / 2 - log_density
    log_weights = fits.log_weights(stack, digits, np.tile(shifts, (len(stack), 1, 1)))
    ratios = np.nan_to_num(log_weights - normal, neginf=-1e30)
    weights = softmax(normal + ratios, axis=1)
    poor = (weights**2).sum(axis=1) > 10 / BLOCK  # then go only half way
    weights[poor] = softmax(normal + ratios[poor] / 2, axis=1)
    weights -= softmax(normal)
    means = weights @ draws
    squares = np.stack([(draws.T * row) @ draws for row in weights]) + np.eye(draws.shape[1])
    values, vectors = np.linalg.eigh(squares - means[:, :, None] * means[:, None])
    factors = fits.factors @ (vectors * np.sqrt(np.clip(values, 0.2, 9.0))[:, None])
    return Gaussians(fits.centres + (fits.factors @ means[..., None])[..., 0], factors)
