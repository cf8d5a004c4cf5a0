"""Fit the coordinates that follow the globals, by matching the gradient of the log density.

For a Gaussian, x + covariance @ gradient is the mean at every single draw. So where the
conditional posterior is nearly Gaussian, a few draws fix hundreds of coordinates.
"""

from typing import Any

import numpy as np

from bayesodds.inference.proposals.features import orthonormaliser
from bayesodds.inference.proposals.parts import SHAPE_WIDTH, Locals, Shape
from bayesodds.numerics.arrays import PerDraw, Rows, Square, Vector, namespace, solve_triangle
from bayesodds.numerics.low_rank import Factor, LowRank, leading_axes

_MEAN_RIDGE = 1e-5  # small, as a narrow curved ridge needs its mean to many digits


def _with_intercept(coefficients: Rows, level: Vector) -> Rows:
    """Add to the coefficients of the first feature, which is constant."""
    return coefficients + np.eye(len(coefficients), 1) * level


class _Regression:
    """Weighted least squares of many responses on the same features."""

    def __init__(self, features: Rows, weights: PerDraw, ridge: float) -> None:
        self.weights = weights / weights.sum()
        self.change = orthonormaliser(features, self.weights, ridge)
        self.basis = features @ self.change
        self.projector = (self.basis * self.weights[:, None]).T

    def residuals(self, responses: Rows) -> Rows:
        centred = responses - self.weights @ responses
        return centred - self.basis @ (self.projector @ centred)

    def coefficients(self, responses: Rows) -> Rows:
        """Shrink each feature, James-Stein fashion, by how little it stands out of the noise."""
        # The ridge would bias the slopes, which may be many residual widths, so solve twice.
        xp, level = namespace(responses), self.weights @ responses
        found = self.projector @ (responses - level)
        left = responses - level - self.basis @ found
        noise = 2 * (self.projector**2) @ xp.einsum("ij,ij->i", left, left)
        found += self.projector @ left
        keep = xp.maximum(1 - noise / ((found**2).sum(axis=1) + 1e-300), 0.0)
        return _with_intercept(self.change @ (keep[:, None] * found), level)


def _balance(moves: Rows, scores: Rows) -> Vector:
    """Return each column's Gaussian width, judged from its spread and its gradient's."""
    xp = namespace(moves)
    spread, force = (xp.einsum("ij,ij->j", part, part) for part in (moves, scores))
    # Along a flat direction the gradient says nothing, and the spread has to serve.
    return xp.minimum((spread / (force + 1e-300)) ** 0.25, 3 * xp.sqrt(spread)) + 1e-150


def _principal_axes(moves: Rows, scores: Rows, cut: int, plenty: Any) -> tuple[Square, Vector]:
    """Return the covariance's axes, from the draws up to `cut`, and their lengths, from the rest.

    So correlations that are only noise vanish.
    """
    xp = namespace(moves)
    ridge = xp.where(plenty, 1e-11, 1e-3) * np.eye(moves.shape[1])
    spread, force = (part[:cut].T @ part[:cut] for part in (moves, scores))
    # The covariance S solves S force S = spread.
    lower = xp.linalg.cholesky(force * (1 + ridge) + ridge)
    values, vectors = xp.linalg.eigh(lower.T @ (spread + ridge) @ lower)
    root = solve_triangle(lower.T, vectors * xp.maximum(values, 1e-30) ** 0.25, lower=False)
    axes = xp.linalg.eigh(root @ root.T)[1]
    return axes, _balance(moves[cut:] @ axes * 3**0.5, scores[cut:] @ axes * 3**0.5)


def whiten(
    moves: Rows, scores: Rows, weights: PerDraw, dense: bool = True
) -> tuple[Factor, Factor]:
    """Return a factor of the covariance and its inverse, which rotate the axes the least."""
    xp, cut = namespace(moves), 2 * len(weights) // 3
    moves, scores = (part * xp.sqrt(weights)[:, None] for part in (moves, scores))
    widths, usable = _balance(moves, scores), (weights[:cut] > 0).sum()
    moves, scores = moves / widths, scores * widths
    if dense:
        axes, lengths = _principal_axes(moves, scores, cut, usable > 2 * len(widths))
        return widths[:, None] * ((axes * lengths) @ axes.T), ((axes / lengths) @ axes.T) / widths
    # A move and its gradient cancel in every direction that is standard normal already.
    basis = leading_axes(moves[:cut] + scores[:cut])
    axes, lengths = _principal_axes(moves @ basis, scores @ basis, cut, usable > 2 * len(basis.T))
    return (factor := LowRank(widths, basis @ axes, lengths)), factor.inverse


def _fit_shape(z: Rows, scores: Rows, weights: PerDraw) -> Rows:
    """Return offset, log scale, skew and log tail, by one Gauss-Newton step from a normal."""
    xp = namespace(z)
    z = xp.clip(z, -6, 6)
    root = xp.sqrt(SHAPE_WIDTH**2 + z * z)
    slope, angle = z / root, xp.log((z + root) / SHAPE_WIDTH)
    bend = SHAPE_WIDTH**2 / (root * root * root)
    # Moving z by f(z) changes the score by f + z f' - f''.
    skew = root - SHAPE_WIDTH + z * slope - bend
    tail = (skew + SHAPE_WIDTH) * angle - z - slope / root
    design = xp.stack([xp.ones_like(z), 2 * z, skew, tail]).transpose(2, 0, 1)
    weighted = design * weights
    misfit = xp.clip(scores + z, -4, 4).T[..., None]
    step = xp.linalg.solve(
        weighted @ design.transpose(0, 2, 1) + 0.01 * np.eye(4), weighted @ misfit
    )
    return step[..., 0].T / xp.maximum(1.0, xp.abs(step).max(axis=(1, 2)) / 0.6)


def fit_locals(
    points: Rows,
    scores: Rows,
    features: Rows,
    scale_count: int,
    weights: PerDraw,
    dense: bool = True,
) -> Locals:
    """Fit to weighted draws, given the globals' features at each."""
    if points.shape[1] == 0:
        none, square = np.zeros(0), np.zeros((0, 0))
        mean = np.zeros((features.shape[1], 0))
        return Locals(mean, square, square, mean[:scale_count], none, Shape(none, none))
    xp, scale_features = namespace(points), features[:, :scale_count]
    for_scales = _Regression(scale_features, weights, ridge=0.003)
    origin = weights @ points
    points = points - origin

    # `common` is the part of the log scale that all coordinates share: the depth in a funnel.
    moves = _Regression(features, weights, _MEAN_RIDGE).residuals(points)
    widths = _balance(moves * xp.sqrt(weights)[:, None], scores * xp.sqrt(weights)[:, None])
    sizes = [
        xp.linalg.norm(part, axis=1, keepdims=True) + 0.1
        for part in (moves / widths, scores * widths)
    ]
    common = for_scales.coefficients(xp.log(sizes[0] / sizes[1]) / 2)
    for _ in range(2):
        depth = xp.exp(scale_features @ common)
        for_means = _Regression(features, weights / depth[:, 0] ** 2, _MEAN_RIDGE)
        pull = for_means.residuals(scores * depth**2) / depth
        factor, unfactor = whiten(for_means.residuals(points) / depth, pull, weights, dense)
        white, white_scores = points @ unfactor.T, scores @ factor
        log_scale, scales = xp.tile(common, points.shape[1]), depth
        for _ in range(2):
            mean = for_means.coefficients(white + scales**2 * white_scores)
            moves = white - features @ mean
            seen, implied = (moves / scales) ** 2, (white_scores * scales) ** 2
            # A bounded Newton step toward scales at which both are equal.
            log_scale = log_scale + for_scales.coefficients(
                1.45 * (seen - implied) / (2 + seen + implied)
            )
            scales = xp.exp(scale_features @ log_scale)
        common = log_scale.mean(axis=1, keepdims=True)

    offset, growth, skew, log_tail = _fit_shape(moves / scales, white_scores * scales, weights)
    mean, log_scale = _with_intercept(mean @ factor.T, origin), _with_intercept(log_scale, growth)
    return Locals(
        mean, factor, unfactor, log_scale, offset * xp.exp(-growth), Shape(skew, log_tail)
    )
