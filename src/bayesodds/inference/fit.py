"""Fit a transport to weighted posterior draws and the gradients there."""

import numpy as np

from bayesodds.inference.features import features_of
from bayesodds.inference.fit_drivers import fit_drivers
from bayesodds.inference.fit_rest import fit_rest
from bayesodds.inference.transport import Transport, assemble, driver_count
from bayesodds.model.layout import Layout
from bayesodds.numerics.weights import Floats, effective_size, normalise

_LEAST_DRAWS = 50


def _drivers_first(layout: Layout, points: Floats, scores: Floats, weights: Floats) -> np.ndarray:
    """Rank coordinates: small constrained sites first, then by how non-Gaussian the gradient is."""
    moves, forces = ((part - weights @ part) * np.sqrt(weights)[:, None] for part in (points, scores))
    spread = np.linalg.norm(moves, axis=0)
    moves = moves / spread
    slopes = np.linalg.solve(moves.T @ moves + 1e-9 * np.eye(layout.dim), moves.T @ forces)
    misfit = np.linalg.norm(forces - moves @ slopes, axis=0) * spread
    small = layout.by_coordinate("size") <= 6
    order = np.lexsort((-misfit, ~(small & layout.by_coordinate("constrained")), ~small))
    count = driver_count(layout.dim)
    return np.concatenate([order[:count], np.sort(order[count:])])


def fit_transport(
    layout: Layout, points: Floats, scores: Floats, log_weights: Floats | None = None
) -> Transport | None:
    """Return the fit, or None if the draws are too few or degenerate. MCMC draws need no weights."""
    usable = np.isfinite(points).all(axis=1) & (np.abs(scores) < 1e100).all(axis=1)
    correlated = log_weights is None
    log_weights = np.zeros(len(points)) if log_weights is None else log_weights
    usable &= log_weights > log_weights.max() - 30
    points, scores, log_weights = points[usable], scores[usable], log_weights[usable]
    if len(points) < _LEAST_DRAWS:
        return None
    weights, size = normalise(log_weights), effective_size(log_weights) / (2 if correlated else 1)
    count = driver_count(layout.dim)
    features = features_of(count)
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            order = _drivers_first(layout, points, scores, weights)
            drivers = fit_drivers(points[:, order[:count]], weights, size)
            v = (points[:, order[:count]] - drivers.centre) @ drivers.unfactor.T
            # The rest is fitted given the drivers, so their tails may be stressed without bias.
            weights = weights * (1 + np.minimum((v**2).sum(axis=1) / (count + 2), 5.0) ** 2)
            values, weights = features(v), weights / weights.sum()
            others = order[count:]
            rest = fit_rest(points[:, others], scores[:, others], values, features.scale_count, weights)
            return assemble(order, drivers, rest)
    except (np.linalg.LinAlgError, FloatingPointError):
        return None
