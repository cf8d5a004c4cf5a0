"""Fit a transport's parts to weighted posterior draws and the gradients there."""

from typing import Any

import numpy as np
from jaxtyping import Int

from bayesodds.inference.proposals.features import features_of
from bayesodds.inference.proposals.fit_globals import fit_globals
from bayesodds.inference.proposals.fit_locals import fit_locals
from bayesodds.inference.proposals.parts import (
    MOST_GLOBALS,
    Globals,
    Locals,
    can_be_global,
    global_count,
)
from bayesodds.inference.proposals.protocol import Scored
from bayesodds.numerics.arrays import PerDraw, Rows, namespace
from bayesodds.targets.layout import Layout

Order = Int[Any, " dim"]
_LEAST_DRAWS = 50
_FLATTENING = 0.2
_WALLED_SHARE = 0.02  # of draws with zero density, from which the support has a hard edge


def _normalised(log_weights: PerDraw) -> PerDraw:
    weights = namespace(log_weights).exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _globals_first(
    layout: Layout, count: int, points: Rows, scores: Rows, weights: PerDraw
) -> Order:
    """Rank coordinates: small constrained sites first, then by how non-Gaussian the gradient is."""
    xp = namespace(points)
    moves, forces = (
        (part - weights @ part) * xp.sqrt(weights)[:, None] for part in (points, scores)
    )
    spread = xp.linalg.norm(moves, axis=0)
    moves = moves / spread
    if layout.dense:
        gram = moves.T @ moves + 1e-9 * np.eye(layout.dim)
        linear = moves @ xp.linalg.solve(gram, moves.T @ forces)
    else:
        linear = moves * (moves * forces).sum(axis=0)
    misfit = xp.linalg.norm(forces - linear, axis=0) * spread
    small = can_be_global(layout)
    order = xp.lexsort((-misfit, ~(small & layout.by_coordinate("constrained")), ~small))
    return xp.concatenate([order[:count], xp.sort(order[count:])])


def _gaussian_scores(points: Rows, weights: PerDraw) -> Rows:
    """Return the gradient of a Gaussian with these moments. The true one cannot see an edge."""
    moves = points - weights @ points
    return -namespace(moves).linalg.solve((moves.T * weights) @ moves, moves.T).T


def _fit(
    layout: Layout, for_globals: Scored, for_locals: Scored, worth: float, walled: bool
) -> tuple[Order, Globals, Locals]:
    (points, scores, log_weights), weights = for_globals, _normalised(for_globals.log_weights)
    count = min(layout.dim, MOST_GLOBALS) if walled else global_count(layout)
    features, order = features_of(count), _globals_first(layout, count, points, scores, weights)
    first, others = order[:count], order[count:]
    fitted = fit_globals(points[:, first], weights, worth / (weights @ weights))
    if walled or layout.few_globals:
        scores = _gaussian_scores(points, weights)
    else:
        # Gradients show where the locals belong even at draws that missed them, and so have no
        # weight. Counting those pushes the fit out into the globals' tails.
        points, scores, log_weights = for_locals
        weights = _normalised(_FLATTENING * log_weights)
    values = features((points[:, first] - fitted.centre) @ fitted.unfactor.T)
    locals_ = fit_locals(
        points[:, others], scores[:, others], values, features.scale_count, weights, layout.dense
    )
    return order, fitted, locals_


def fit_parts(
    layout: Layout, for_globals: Scored, for_locals: Scored, worth: float
) -> tuple[Order, Globals, Locals] | None:
    """Each of the draws `for_globals` is `worth` so many independent ones.

    Draws that are too few or degenerate give None, or in traced code NaN. There shapes are fixed,
    so a hard edge cannot be given more global parameters.
    """
    usable = for_globals.usable(), for_locals.usable()
    if namespace(for_globals.points) is not np:
        return _fit(layout, *usable, worth, walled=False)
    first, second = (Scored(*(v[np.isfinite(s.log_weights)] for v in s)) for s in usable)
    if len(first.points) < _LEAST_DRAWS:
        return None
    walled = bool(np.isneginf(for_locals.log_weights).mean() > _WALLED_SHARE)
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            return _fit(layout, first, second, worth, walled and layout.dense)
    except np.linalg.LinAlgError, FloatingPointError:
        return None
