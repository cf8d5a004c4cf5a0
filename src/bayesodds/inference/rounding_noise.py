"""Keep points at which the density is rounding noise out of an estimate, and size what that costs.

A user's own formula may be exact on paper, and wrong by thousands of nats where a vague prior or a
heavy-tailed proposal takes it.
"""

from dataclasses import replace

import numpy as np

from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.weights import Floats
from bayesodds.targets.rounding import EVALUATIONS, NOISE
from bayesodds.targets.target import Target

_RELEVANT = 20.0  # nats below the peak
_DISTANCES = 1.3 ** np.arange(40)  # in widths of the mode
_LARGEST_SITE = 8  # whose coordinates each get a ray
_MOST_DRAWS = 256


def _rays(target: Target, mode: Mode) -> Floats:
    """Return points by (ray, distance): along each coordinate, or one and all of a large site."""
    names, rays = target.layout.by_coordinate("name"), []
    for latent in target.layout.latents:
        axes = np.flatnonzero(names == latent.name)
        rays += [np.arange(target.dim) == axis for axis in axes[:_LARGEST_SITE]]
        rays += [names == latent.name] * (latent.size > 1)
    steps = np.array(rays) * mode.widths
    return mode.centre + np.concatenate([steps, -steps])[:, None] * _DISTANCES[:, None]


def could_mislead(target: Target, modes: list[Mode]) -> bool:
    """Whether noise makes a mode, or could lift a point on the way out from one as high."""
    centres = np.stack([mode.centre for mode in modes])
    heights, errors = target.rounding_errors(np.vstack([centres, *_rays(target, modes[0])]))
    return bool(((errors > NOISE) & (heights + 10 * errors > modes[0].peak - _RELEVANT)).any())


def without_noise(target: Target) -> Target:
    """Return the target with no mass where its density is noise."""
    cost, batch = (1 + EVALUATIONS) * target.cost, max(target.batch // 4, 1)
    return replace(target, guarded=True, cost=cost, batch=batch)


def noise_at(target: Target, draws: Floats) -> float:
    draws = draws.reshape(-1, target.dim)
    errors = target.rounding_errors(draws[:: -(-len(draws) // _MOST_DRAWS)])[1]
    return float(np.where(errors > NOISE, 1.0, errors).mean())


def error_from_noise(target: Target, mode: Mode, draws: Floats) -> float:
    """Return the error of log Z: the noise at posterior draws, and the mass lost beyond them."""
    rays = _rays(target, mode)
    heights, errors = (
        v.reshape(rays.shape[:2]) for v in target.rounding_errors(rays.reshape(-1, target.dim))
    )
    # Where a ray first meets noise, about its density times its distance lies beyond.
    first, noisy = (errors > NOISE).argmax(axis=1), (errors > NOISE).any(axis=1)
    before = np.where(first > 0, heights[np.arange(len(rays)), first - 1], heights[:, 0])
    beyond = np.exp(np.minimum(before - mode.peak, 0)) * _DISTANCES[first]
    return float(noise_at(target, draws) + beyond[noisy].sum())
