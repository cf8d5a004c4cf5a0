"""Measure the posterior mass in a funnel's neck, beyond the reach of a sampler's draws.

Chains, particles and proposals all stop where a posterior narrows, and none can tell how much lies
further in. So draws near that edge are carried on inward: one global parameter is shifted, and the
other coordinates follow by the affine map between their conditional Laplace approximations. The
density ratio, with the map's Jacobian, is an unbiased estimate of the ratio of the two masses.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from bayesodds.inference.coordinates.conditional_gaussian import gaussian_coordinates
from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.arrays import triangle
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_BAND, _EDGE = 0.1, 0.005  # tail shares of the draws between which the carried ones lie
_LARGEST_GLOBAL = 8  # numbers in a site
_STIFFER = 1.5  # growth of the typical gradient that marks a neck
_MOST_DRAWS, _CARRIED = 2048, 9
_MOST_SHIFTS, _MOST_NEWTON_STEPS = 12, 12


class Neck(NamedTuple):
    """The share of the posterior beyond the draws, toward one end of a coordinate."""

    axis: int
    missed: float


class _Laplace(NamedTuple):
    """A conditional Gaussian. `root` is triangular, and `root @ root.T` is the covariance."""

    point: Floats
    root: Floats


def _laplace(target: Target, free: np.ndarray, start: _Laplace) -> _Laplace:
    """Newton's method on the free coordinates.

    Curvature comes from gradients a width apart, and only its size counts, so that kinks and
    heavy tails have one too.
    """
    point, root = start.point.copy(), start.root
    for number in range(_MOST_NEWTON_STEPS):
        probes = np.tile(point, (2 * len(root), 1))
        probes[:, free] += np.concatenate([-root.T, root.T])
        scores = np.nan_to_num(target.scores(probes)[1][:, free] @ root, posinf=0, neginf=0)
        secants = (scores[: len(root)] - scores[len(root) :]) / 2
        squares, axes = np.linalg.eigh(secants.T @ secants)
        change = axes * np.clip(squares, 1e-4, 1e100) ** -0.25
        step, moved = change.T @ scores.mean(axis=0), root @ change
        trials, root = np.tile(point, (8, 1)), triangle(moved)
        trials[:, free] += np.outer([*0.5 ** np.arange(7), 0], moved @ step)
        point = trials[target.log_joints(trials).argmax()]
        if number and np.abs(step).max() < 0.1 and np.abs(np.log(squares)).max() < 1:
            break
    return _Laplace(point, root)


def _carried(
    target: Target, free: np.ndarray, draw: Floats, shift: Floats, root: Floats
) -> Iterator[float]:
    """Yield the density ratio after each further shift of the draw."""
    home = here = _laplace(target, free, _Laplace(draw, root))
    standard = solve_triangular(home.root, (draw - home.point)[free], lower=True)
    while True:
        here = _laplace(target, free, here._replace(point=here.point + shift))
        moved = here.point.copy()
        moved[free] += here.root @ standard
        before, after = target.log_joints(np.stack([draw, moved]))
        volume = np.log(np.diag(here.root) / np.diag(home.root)).sum()
        yield float(np.exp(min(after - before + volume, 50.0)))


def _free_coordinates(target: Target, mode: Mode) -> np.ndarray:
    """A scale among them would bend the neck, which no affine map can follow."""
    real, gaussian = ~target.layout.by_coordinate("constrained"), gaussian_coordinates(target, mode)
    return gaussian if 2 * gaussian.sum() >= real.sum() else real


def _missed(target: Target, mode: Mode, free: np.ndarray, band: Floats, shift: Floats) -> float:
    """Return the share of the posterior beyond the band, less what the draws have there."""
    root = np.diag(mode.widths[free])
    walks = [_carried(target, free, draw, shift, root) for draw in band]
    total = 0.0
    for _ in range(_MOST_SHIFTS):
        # The median is below the mean of such ratios, so this errs toward passing.
        total += (ratio := float(np.median([next(walk) for walk in walks])))
        if not ratio > 0.1 * total or total > 4:
            break
    return total * (_BAND - _EDGE) - _EDGE


@np.errstate(all="ignore")
def find_necks(target: Target, mode: Mode, draws: Floats) -> list[Neck]:
    """Look at each end of each global parameter at which the other coordinates grow stiff."""
    draws = draws.reshape(-1, target.dim)
    draws = draws[:: -(-len(draws) // _MOST_DRAWS)]
    forces = np.square(target.scores(draws)[1] * draws.std(axis=0))
    necks, candidates = [], None
    for axis in np.flatnonzero(target.layout.by_coordinate("size") <= _LARGEST_GLOBAL):
        stiffness = np.sqrt(forces.sum(axis=1) - forces[:, axis])
        for order in (rising := np.argsort(draws[:, axis]), rising[::-1]):
            band = order[int(_EDGE * len(order)) : int(_BAND * len(order))]
            if not np.median(stiffness[band]) > _STIFFER * np.median(stiffness):
                continue
            candidates = _free_coordinates(target, mode) if candidates is None else candidates
            on_axis = np.arange(target.dim) == axis
            if (free := candidates & ~on_axis).any():
                shift = on_axis * (draws[band[0], axis] - draws[band[-1], axis])
                chosen = band[np.linspace(0, len(band) - 1, 2 * _CARRIED + 1)[1::2].astype(int)]
                necks.append(Neck(int(axis), _missed(target, mode, free, draws[chosen], shift)))
    # A smaller excess cannot be told from the noise of so few draws.
    return [neck for neck in necks if neck.missed > _EDGE]
