"""Fit a transport to weighted posterior draws and the gradients there."""

from typing import NamedTuple

import numpy as np

from bayesodds.inference.features import features_of
from bayesodds.inference.fit_drivers import fit_drivers
from bayesodds.inference.fit_rest import fit_rest
from bayesodds.inference.transport import MOST_DRIVERS, Transport, assemble, can_drive, driver_count
from bayesodds.model.layout import Layout
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats, effective_size, normalise

_LEAST_DRAWS = 50
_FLATTENING = 0.2
_PROBE_REACH = 1.8
_WALLED_SHARE = 0.02  # of draws with zero density, from which the support has a hard edge


class Scored(NamedTuple):
    """Points, the gradient of the log density at each, and their log weights."""

    points: Floats
    scores: Floats
    log_weights: Floats

    def usable(self) -> "Scored":
        good = np.isfinite(self.points).all(axis=1) & (np.abs(self.scores) < 1e100).all(axis=1)
        good &= self.log_weights > self.log_weights.max(where=good, initial=-np.inf) - 100
        return Scored(*(part[good] for part in self))


def _drivers_first(
    layout: Layout, count: int, points: Floats, scores: Floats, weights: Floats
) -> np.ndarray:
    """Rank coordinates: small constrained sites first, then by how non-Gaussian the gradient is."""
    moves, forces = (
        (part - weights @ part) * np.sqrt(weights)[:, None] for part in (points, scores)
    )
    spread = np.linalg.norm(moves, axis=0)
    moves = moves / spread
    slopes = np.linalg.solve(moves.T @ moves + 1e-9 * np.eye(layout.dim), moves.T @ forces)
    misfit = np.linalg.norm(forces - moves @ slopes, axis=0) * spread
    small = can_drive(layout)
    order = np.lexsort((-misfit, ~(small & layout.by_coordinate("constrained")), ~small))
    return np.concatenate([order[:count], np.sort(order[count:])])


def _gaussian_scores(points: Floats, weights: Floats) -> Floats:
    """Return the gradient of a Gaussian with these moments. The true one cannot see an edge."""
    moves = points - weights @ points
    return -np.asarray(np.linalg.solve((moves.T * weights) @ moves, moves.T).T, float)


def _fit(layout: Layout, for_drivers: Scored, for_rest: Scored, worth: float) -> Transport | None:
    """Each of the draws `for_drivers` is `worth` so many independent ones."""
    walled = np.isneginf(for_rest.log_weights).mean() > _WALLED_SHARE
    (points, scores, log_weights), for_rest = for_drivers.usable(), for_rest.usable()
    if len(points) < _LEAST_DRAWS:
        return None
    weights = normalise(log_weights)
    count = min(layout.dim, MOST_DRIVERS) if walled else driver_count(layout)
    features = features_of(count)
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            order = _drivers_first(layout, count, points, scores, weights)
            first, others = order[:count], order[count:]
            drivers = fit_drivers(points[:, first], weights, worth * effective_size(log_weights))
            if walled:
                scores = _gaussian_scores(points, weights)
            else:
                # Gradients show where the rest belongs even at draws that missed it, and so have
                # no weight. Counting those pushes the fit out into the drivers' tails.
                points, scores, log_weights = for_rest
                weights = normalise(_FLATTENING * log_weights)
            values = features((points[:, first] - drivers.centre) @ drivers.unfactor.T)
            rest = fit_rest(
                points[:, others], scores[:, others], values, features.scale_count, weights
            )
            return assemble(order, drivers, rest)
    except (np.linalg.LinAlgError, FloatingPointError):
        return None


def fit_to_weighted(layout: Layout, draws: Scored) -> Transport | None:
    """Fit to importance-weighted draws. Returns None if they are too few or degenerate."""
    return _fit(layout, draws, draws, worth=1.0)


def fit_to_chains(
    target: Target,
    points: Floats,
    log_joint: Floats,
    scores: Floats,
    previous: Transport | None,
    rng: np.random.Generator,
) -> Transport | None:
    """Fit to MCMC draws in time order, and to probes beyond them if there is a `previous` fit.

    Chains cannot enter a tail where the transport is wrong, so alone they would never mend it.
    """
    draws = Scored(points, scores, np.zeros(len(points)))
    if previous is None:
        return _fit(target.layout, draws, draws, worth=0.5)
    count = len(previous.drivers.centre)
    normals = rng.normal(size=(len(points) // 2, target.dim))
    narrowing = (_PROBE_REACH**2 - 1) * (normals[:, :count] ** 2).sum(axis=1) / 2
    normals[:, :count] *= _PROBE_REACH
    probes, log_proposal = previous.push(normals)
    heights, probe_scores = target.scores(probes)
    with np.errstate(invalid="ignore"):
        typical = np.median(log_joint - previous.pull(points)[1])
        log_weights = np.nan_to_num(
            heights - log_proposal - narrowing - typical, nan=-np.inf, posinf=-np.inf
        )
    probed = Scored(probes, probe_scores, np.minimum(log_weights, 0.0))
    # Interleaved, because the fit holds out the last of its draws.
    turns = np.argsort(np.concatenate([np.linspace(0, 1, len(part)) for part in (points, probes)]))
    both = Scored(*(np.concatenate(parts)[turns] for parts in zip(draws, probed, strict=True)))
    return _fit(target.layout, draws, both, worth=0.5)
