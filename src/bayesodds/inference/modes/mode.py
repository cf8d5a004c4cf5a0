"""A posterior's modes, each with a Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesodds.numerics.arrays import Points, Vector
from bayesodds.numerics.low_rank import Factor, log_determinant, row_norms
from bayesodds.numerics.weights import Floats


@dataclass
class Mode:
    """A Gaussian with covariance `factor @ factor.T`, and the rough log mass under it."""

    centre: Vector
    factor: Factor
    unfactor: Factor
    log_mass: float
    peak: float  # the log density at the centre
    hits: int = 1
    scanned: bool = False
    concentric: bool = False  # a spike amid another mode, or a slab round it

    @property
    def widths(self) -> Floats:
        """Of each coordinate, given the others."""
        return 1 / row_norms(self.unfactor.T)

    @property
    def spreads(self) -> Floats:
        """The standard deviation of each coordinate."""
        return row_norms(self.factor)

    def distance(self, points: Points) -> Floats:
        """Return Mahalanobis distances from the centre."""
        return np.linalg.norm((points - self.centre) @ self.unfactor.T, axis=-1)


@dataclass(frozen=True)
class Modes:
    """The modes that matter, heaviest first. `failures` says if others were probably missed.

    `unconverged` says if those may be so narrow that no method would meet them. An axis that is
    `rugged` has many local maxima, though only these may matter. The share of the mass that is
    `left_out` in the others counts as an error of log Z.
    """

    found: list[Mode]
    failures: tuple[str, ...]
    unconverged: tuple[str, ...] = ()
    rugged: bool = False
    left_out: float = 0.0

    def after(self, earlier: Modes) -> Modes:
        """Add what a search in other coordinates learnt along the rugged axes."""
        if not earlier.rugged:
            return self
        return replace(earlier, found=self.found, failures=self.failures or earlier.failures)


def nearest_modes(modes: list[Mode], points: Points) -> np.ndarray:
    """Return the index of the mode whose Gaussian is highest at each point."""
    depths = [m.distance(points) ** 2 / 2 + log_determinant(m.factor) for m in modes]
    return np.argmin(depths, axis=0)


def unreached_mode(modes: list[Mode], draws: Floats, least_share: float = 0.02) -> bool:
    """Whether some mode, of at least this share of the heaviest, is the nearest to no draw."""
    least = modes[0].log_mass + np.log(least_share)
    heavy = {number for number, mode in enumerate(modes) if mode.log_mass >= least}
    return not heavy <= {*np.unique(nearest_modes(modes, draws))}


def widened(mode: Mode, log_joints: Callable[[Floats], Floats]) -> tuple[Vector, Factor]:
    """Return a centre and a factor that span skewed tails, as Geweke's (1989) split normal does.

    Along the ridge of each coordinate, three standard deviations are to fall as far as a normal's.
    """
    spreads, multiples = mode.spreads, np.array([3.0, 6.0, 12.0, 24.0])
    ridges = mode.factor[np.arange(len(spreads))] @ mode.factor.T / spreads[:, None]
    moves = np.multiply.outer(np.outer([-1, 1], multiples), ridges)
    falls = mode.peak - log_joints(mode.centre + moves.reshape(-1, len(spreads))).reshape(
        moves.shape[:3]
    )
    by_side = np.maximum.accumulate(np.minimum(falls, 1e6), axis=1).swapaxes(1, 2)
    below, above = ([np.interp(4.5, fall, multiples) / 3 for fall in side] for side in by_side)
    growth, lean = np.add(above, below) / 2, np.subtract(above, below) / 2
    return mode.centre + lean * spreads, growth[:, None] * mode.factor


def least_log_z(mode: Mode, log_joints: Callable[[Floats], Floats], count: int = 256) -> float:
    """Return a floor under log Z: Z is at least half the median weight, which has some noise."""
    normals = np.random.default_rng(0).normal(size=(count, len(mode.centre)))
    log_q = -(normals**2 + np.log(2 * np.pi)).sum(axis=1) / 2 - log_determinant(mode.factor)
    return float(np.median(log_joints(mode.centre + normals @ mode.factor.T) - log_q)) - 1.2
