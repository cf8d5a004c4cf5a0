"""Independent runs of sequential Monte Carlo, on one schedule.

With L the likelihood and t_k the powers, each run's product of mean weights,

    Z = prod_k mean_i L(x_i) ** (t_k - t_(k-1)),

is unbiased (Del Moral, Doucet and Jasra, 2006). benchmarks/kernels.py times this beside BlackJAX's.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from bayesodds.inference.coordinates.recentre import Landscape
from bayesodds.inference.smc.schedule import Pilot, StuckError
from bayesodds.inference.smc.tempering import Path, Stage
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, log_mean_exp, resample

_PILOT_PARTICLES = 1024
_LEAST_PILOT_WORK = 500  # evaluations a particle
_FIRST_PARTICLES = 128  # a run
_MOST_NUMBERS = 2**22  # in the particles that advance together


class Runs(NamedTuple):
    """Each run's unbiased estimate of Z, as a log, and its posterior draws."""

    log_z: Floats
    points: Points


class Particles:
    """Call `tune` first."""

    def __init__(self, landscape: Landscape, rng: np.random.Generator) -> None:
        self._landscape, self._written = landscape, landscape.written
        self._rng, self.size = rng, _FIRST_PARTICLES
        self._path = Path(landscape.target, np.zeros(landscape.target.dim, bool))
        self._single = len(landscape.modes.found) == 1 and not self._written.layout.mixes
        self.stages, self.evaluations = list[Stage](), 0.0

    def _prior(self, count: int) -> Floats:
        points = self._written.prior_draws(count, self._rng)
        return self._landscape.convert(points, jax.device_get(self._path).centring(0.0, np))

    def tune(self, budget: float, report: Callable[[str], None]) -> None:
        count = max(_PILOT_PARTICLES, 2 ** int(np.ceil(np.log2(4 * self._written.dim))))
        if budget < count * _LEAST_PILOT_WORK:
            raise StuckError("the model is too large for it, within the work budget")
        points = self._written.prior_draws(count, self._rng)
        # Coordinates that move would drag particles out of other modes, or miss mass at an edge.
        walled = np.isneginf(self._written.log_joints(points))
        walled &= ~self._written.layout.near_bounds(points)
        # With heavy tails they would make the weights unbounded.
        light = self._written.prior_shapes(points[:1]).heavy[0] == 0
        self._path = Path(self._path.target, light & (self._single and not walled.any()))
        pilot = Pilot(self._path, self._prior(count), self._rng)
        try:
            pilot.run(budget, report)
        finally:
            self.evaluations += pilot.evaluations
        self.stages = pilot.stages

    @property
    def run_cost(self) -> float:
        return self.size * sum(stage.evaluations for stage in self.stages)

    @property
    def most_at_once(self) -> int:
        return max(_MOST_NUMBERS // (self.size * (self._written.dim + 32)), 1)

    def strengthen(self) -> None:
        """Make each run four times as thorough."""
        self.size *= 2
        self.stages = [stage._replace(moves=2 * stage.moves) for stage in self.stages]

    def run(self, count: int) -> Runs:
        points, log_z = self._prior(count * self.size), np.zeros(count)
        heights = self._path.heights(0.0, points)
        for stage in self.stages:
            moved = self._path.advance(stage, points, heights, self._rng)
            log_weights = moved.log_weights.reshape(count, self.size)
            log_z += log_mean_exp(log_weights, axis=1)
            chosen = np.concatenate(
                [
                    run * self.size + resample(row, self.size, self._rng)
                    for run, row in enumerate(log_weights)
                ]
            )
            points, heights = moved.points[chosen], moved.heights[chosen]
        self.evaluations += count * self.run_cost
        return Runs(log_z, points.reshape(count, self.size, -1))
