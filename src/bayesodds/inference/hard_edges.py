"""Find where a density with mass drops to zero, and where draws end before their density does."""

import numpy as np

from bayesodds.inference.diagnostics import chain_size
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import normalise
from bayesodds.targets.target import Target

_DRAWS, _HALVINGS = 128, 12
_STRETCHES = np.array([-1.0, 2.0, 4.0])[:, None, None]  # of a draw's distance from the middle
_FADED = 5.0  # nats below the lowest draw
_PROPOSED = 8192
_MOST_MISSED = 12.0  # effective draws that were due in a tail; none comes once in 160,000 times


def beyond_the_edges(target: Target, points: Points) -> Points:
    """Return points of zero density that lie right beside points where the posterior has mass."""
    draws = points.reshape(-1, target.dim)
    ends = np.concatenate([draws.argmin(axis=0), draws.argmax(axis=0)])
    some = np.concatenate([draws[:: max(len(draws) // _DRAWS, 1)], draws[ends]])
    middle = np.median(draws, axis=0)
    outside = np.concatenate(middle + _STRETCHES * (some - middle))
    empty = np.isneginf(target.log_joints(outside))
    if not empty.any():
        return outside[:0]
    inside, outside = np.tile(some, (len(_STRETCHES), 1))[empty], outside[empty]
    for _ in range(_HALVINGS):
        halfway = (inside + outside) / 2
        empty = np.isneginf(target.log_joints(halfway))[:, None]
        inside, outside = np.where(empty, inside, halfway), np.where(empty, halfway, outside)
    return outside[target.log_joints(inside) > target.log_joints(some).min() - _FADED]


def cut_short(
    target: Target, transport: Transport, points: Points, rng: np.random.Generator
) -> np.ndarray:
    """Return whether the density has mass past each coordinate's draws, shaped (chain, draw)."""
    normals = rng.normal(size=(1, _PROPOSED, target.dim))
    proposed, log_weights = (part[0] for part in Mixture((transport,)).weigh(target, normals))
    past = proposed < points.min(axis=(0, 1)), proposed > points.max(axis=(0, 1))
    low, high = np.quantile(points, [0.05, 0.95], axis=(0, 1))
    tails = np.moveaxis(np.array([points < low, points > high], float), -1, 1)
    sizes = np.array([[*map(chain_size, side)] for side in tails])
    return (normalise(log_weights) @ np.array(past) * sizes > _MOST_MISSED).any(axis=0)
