"""Fit a Gaussian to each data set's posterior, and weigh draws from it, all at once."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import softmax

from bayesodds.inference.climbing import CORNER_COUNT, climb
from bayesodds.inference.modes import NEGLIGIBLE
from bayesodds.inference.sobol import REPLICATES, SobolNormals
from bayesodds.inference.transport import gaussian
from bayesodds.model.layout import Layout
from bayesodds.model.stack import Stack
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats

BLOCK = 1024  # draws
_MOST_LAPS = 8


class Standard:
    """Blocks of draws from a standard normal with heavy tails, which all data sets share."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._sobol, self._blocks = SobolNormals(layout.dim, REPLICATES, rng), list[Any]()
        self.proposal = gaussian(
            layout, np.zeros(layout.dim), np.eye(layout.dim)
        ).with_heavy_tails()

    def block(self, number: int) -> tuple[Floats, Floats]:
        """Return the draws, replicate after replicate, and their log densities."""
        while len(self._blocks) <= number:
            normals = np.concatenate([*self._sobol.take(BLOCK // REPLICATES)], axis=1)
            self._blocks.append(self.proposal.push(normals.reshape(BLOCK, -1)))
        return self._blocks[number]


def _heights(target: Target, draws: Array, centre: Array, factor: Array) -> Array:
    return target.map(target.log_joint, centre + draws @ factor.T)


class Gaussians(NamedTuple):
    """The covariance of data set k is `factors[k] @ factors[k].T`."""

    centres: Floats
    factors: Floats

    def at(self, rows: Any) -> "Gaussians":
        return Gaussians(self.centres[rows], self.factors[rows])

    def standardise(self, points: Floats) -> Floats:
        return (points - self.centres[:, None]) @ np.linalg.inv(self.factors).mT

    def heights(self, stack: Stack, draws: Floats) -> Floats:
        """Return the log density of each posterior, in units of its Gaussian."""
        found = stack.map(_heights, len(draws), (draws,), *self)
        return found + np.linalg.slogdet(self.factors)[1][:, None]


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


def _climb(target: Target, centres: Array, log_widths: Array, scales: Array) -> Any:
    return climb.function(target, centres, log_widths, scales, np.eye(target.dim))


def climb_all(stack: Stack, starts: Floats, scale: Floats) -> Summits:
    """Climb from points shaped (data set, start, dim), until each set's have stopped."""
    centres, scales = starts.copy(), np.broadcast_to(scale, starts.shape).copy()
    log_widths, heights = np.log(0.1 * scales), np.full(starts.shape[:2], -np.inf)
    active = np.arange(len(stack))
    for _ in range(_MOST_LAPS):
        state, before = (centres[active], log_widths[active], scales[active]), heights[active]
        moved = stack[active].map(_climb, CORNER_COUNT * starts.shape[1], (), *state)
        centres[active], log_widths[active], heights[active] = moved
        scales, gains = np.exp(np.clip(log_widths, -300, 300)), heights[active] - before
        hopeful = heights[active] + 3 * gains > heights[active].max(axis=1)[:, None] - NEGLIGIBLE
        if not len(active := active[((gains > 0.05) & hopeful).any(axis=1)]):
            break
    best = np.arange(len(stack)), heights.argmax(axis=1)
    weighty = heights > heights[best][:, None] - NEGLIGIBLE
    ends = np.where(weighty[..., None], centres, centres[best][:, None])
    return Summits(_measure(stack, centres[best], scales[best]), ends)


def refit(stack: Stack, fits: Gaussians, standard: Standard) -> Gaussians:
    """Match moments. The same draws' known normal moments cancel most of the noise."""
    draws, log_density = standard.block(0)
    normal = -(draws**2).sum(axis=1) / 2 - log_density
    ratios = np.nan_to_num(fits.heights(stack, draws) - log_density - normal, neginf=-1e30)
    weights = softmax(normal + ratios, axis=1)
    poor = (weights**2).sum(axis=1) > 10 / BLOCK  # then go only half way
    weights[poor] = softmax(normal + ratios[poor] / 2, axis=1)
    weights -= softmax(normal)
    means = weights @ draws
    squares = np.stack([(draws.T * row) @ draws for row in weights]) + np.eye(draws.shape[1])
    values, vectors = np.linalg.eigh(squares - means[:, :, None] * means[:, None])
    factors = fits.factors @ (vectors * np.sqrt(np.clip(values, 0.2, 9.0))[:, None])
    return Gaussians(fits.centres + (fits.factors @ means[..., None])[..., 0], factors)
