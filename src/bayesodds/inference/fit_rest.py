"""Fit the coordinates that follow the drivers, by matching the gradient of the log density.

For a Gaussian, x + covariance @ gradient is the mean at every single draw. So where the
conditional posterior is nearly Gaussian, a few draws fix hundreds of coordinates.
"""

import numpy as np
from scipy.linalg import solve_triangular

from bayesodds.inference.features import orthonormaliser
from bayesodds.inference.transport import SHAPE_WIDTH, Rest, Shape
from bayesodds.numerics.weights import Floats

_MEAN_RIDGE = 1e-5  # small, as a narrow curved ridge needs its mean to many digits


class _Regression:
    """Weighted least squares of many responses on the same features."""

    def __init__(self, features: Floats, weights: Floats, ridge: float) -> None:
        self.weights = weights / weights.sum()
        self.change = orthonormaliser(features, self.weights, ridge)
        self.basis = features @ self.change
        self.projector = (self.basis * self.weights[:, None]).T

    def residuals(self, responses: Floats) -> Floats:
        centred = responses - self.weights @ responses
        return centred - self.basis @ (self.projector @ centred)

    def coefficients(self, responses: Floats) -> Floats:
        """Shrink each feature, James-Stein fashion, by how little it stands out of the noise."""
        # The ridge would bias the slopes, which may be many residual widths, so solve twice.
        level = self.weights @ responses
        found = self.projector @ (responses - level)
        left = responses - level - self.basis @ found
        noise = 2 * (self.projector**2) @ np.einsum("ij,ij->i", left, left)
        found += self.projector @ left
        keep = np.maximum(1 - noise / ((found**2).sum(axis=1) + 1e-300), 0.0)
        result = self.change @ (keep[:, None] * found)
        result[0] += level
        return result


def _balance(moves: Floats, scores: Floats) -> Floats:
    """Return each column's Gaussian width, judged from its spread and its gradient's."""
    spread, force = (np.einsum("ij,ij->j", part, part) for part in (moves, scores))
    # Along a flat direction the gradient says nothing, and the spread has to serve.
    return np.minimum((spread / (force + 1e-300)) ** 0.25, 3 * np.sqrt(spread)) + 1e-150


def whiten(moves: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a factor of the covariance and its inverse, rotating the axes as little as possible.

    Directions come from one part of the draws and their widths from the other, so that
    correlations which are only noise vanish.
    """
    moves, scores = (part * np.sqrt(weights)[:, None] for part in (moves, scores))
    widths = _balance(moves, scores)
    moves, scores = moves / widths, scores * widths
    cut = int(np.searchsorted(np.cumsum(weights), 2 / 3))
    ridge = (1e-11 if cut > 2 * len(widths) else 1e-3) * np.eye(len(widths))
    spread, force = (part[:cut].T @ part[:cut] for part in (moves, scores))
    # The covariance S solves S force S = spread.
    lower = np.linalg.cholesky(force * (1 + ridge) + ridge)
    values, vectors = np.linalg.eigh(lower.T @ (spread + ridge) @ lower)
    root = solve_triangular(lower.T, vectors * np.maximum(values, 1e-30) ** 0.25)
    axes = np.linalg.eigh(root @ root.T)[1]
    lengths = _balance(moves[cut:] @ axes * 3**0.5, scores[cut:] @ axes * 3**0.5)
    return widths[:, None] * ((axes * lengths) @ axes.T), ((axes / lengths) @ axes.T) / widths


def _fit_shape(z: Floats, scores: Floats, weights: Floats) -> Floats:
    """Return offset, log scale, skew and log tail, by one Gauss-Newton step from a normal."""
    z = np.clip(z, -6, 6)
    root = np.sqrt(SHAPE_WIDTH**2 + z * z)
    slope, angle = z / root, np.log((z + root) / SHAPE_WIDTH)
    bend = SHAPE_WIDTH**2 / (root * root * root)
    # Moving z by f(z) changes the score by f + z f' - f''.
    skew = root - SHAPE_WIDTH + z * slope - bend
    tail = (skew + SHAPE_WIDTH) * angle - z - slope / root
    design = np.stack([np.ones_like(z), 2 * z, skew, tail]).transpose(2, 0, 1)
    weighted = design * weights
    misfit = np.clip(scores + z, -4, 4).T[..., None]
    step = np.linalg.solve(
        weighted @ design.transpose(0, 2, 1) + 0.01 * np.eye(4), weighted @ misfit
    )
    return step[..., 0].T / np.maximum(1.0, np.abs(step).max(axis=(1, 2)) / 0.6)


def fit_rest(
    points: Floats, scores: Floats, features: Floats, scale_count: int, weights: Floats
) -> Rest:
    """Fit to weighted draws, given the drivers' features at each."""
    if points.shape[1] == 0:
        none, square = np.zeros(0), np.zeros((0, 0))
        mean = np.zeros((features.shape[1], 0))
        return Rest(mean, square, square, mean[:scale_count], none, Shape(none, none))
    scale_features = features[:, :scale_count]
    for_scales = _Regression(scale_features, weights, ridge=0.003)
    origin = weights @ points
    points = points - origin

    # `common` is the part of the log scale that all coordinates share: the depth in a funnel.
    moves = _Regression(features, weights, _MEAN_RIDGE).residuals(points)
    widths = _balance(moves * np.sqrt(weights)[:, None], scores * np.sqrt(weights)[:, None])
    sizes = [
        np.linalg.norm(part, axis=1, keepdims=True) + 0.1
        for part in (moves / widths, scores * widths)
    ]
    common = for_scales.coefficients(np.log(sizes[0] / sizes[1]) / 2)
    for _ in range(2):
        depth = np.exp(scale_features @ common)
        for_means = _Regression(features, weights / depth[:, 0] ** 2, _MEAN_RIDGE)
        pull = for_means.residuals(scores * depth**2) / depth
        factor, unfactor = whiten(for_means.residuals(points) / depth, pull, weights)
        white, white_scores = points @ unfactor.T, scores @ factor
        log_scale, scales = np.tile(common, points.shape[1]), depth
        for _ in range(2):
            mean = for_means.coefficients(white + scales**2 * white_scores)
            moves = white - features @ mean
            seen, implied = (moves / scales) ** 2, (white_scores * scales) ** 2
            # A bounded Newton step toward scales at which both are equal.
            log_scale = log_scale + for_scales.coefficients(
                1.45 * (seen - implied) / (2 + seen + implied)
            )
            scales = np.exp(scale_features @ log_scale)
        common = log_scale.mean(axis=1, keepdims=True)

    offset, growth, skew, log_tail = _fit_shape(moves / scales, white_scores * scales, weights)
    mean = mean @ factor.T
    mean[0] += origin
    log_scale[0] += growth
    return Rest(mean, factor, unfactor, log_scale, offset * np.exp(-growth), Shape(skew, log_tail))
