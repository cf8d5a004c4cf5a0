"""An equal mixture of transports, one for each mode, weighted as in Owen and Zhou (2000)."""

from dataclasses import dataclass

import numpy as np

from bayesodds.inference.proposals.protocol import log_ratio, pull, push
from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, log_mean_exp
from bayesodds.targets.target import Target


@dataclass(frozen=True)
class Mixture:
    """Every component draws from the same normals, so each has an exactly equal share."""

    components: tuple[Transport, ...]

    @property
    def cost(self) -> float:
        """Rough nanoseconds a draw."""
        dim = len(self.components[0].order)
        return len(self.components) * (500 + 50 * dim + 0.1 * dim**2)

    def _log_densities(self, points: Points) -> Floats:
        return np.stack([pull(part.with_heavy_tails(), points)[1] for part in self.components])

    def log_density(self, points: Points) -> Floats:
        return log_mean_exp(self._log_densities(points), axis=0)

    def draw(self, normals: Points) -> tuple[Floats, Floats, Floats]:
        """Return points, the mixture's log density, and that of each point's own component.

        The leading axes are (component, row).
        """
        heavy = [component.with_heavy_tails() for component in self.components]
        points, own = (
            np.stack(part) for part in zip(*(push(c, normals) for c in heavy), strict=True)
        )
        if len(heavy) == 1:
            return points, own, own
        every = self._log_densities(points.reshape(-1, points.shape[-1])).reshape(-1, *own.shape)
        every[np.arange(len(heavy)), np.arange(len(heavy))] = own
        return points, log_mean_exp(every, axis=0), own

    def controls(self, normals: Points) -> Floats:
        """Return terms of mean 0 that follow the weights, by (replicate, component, draw)."""
        tails = [component.with_heavy_tails().tails for component in self.components]
        # One replicate at a time fits the cache.
        return np.array([[one.control(rows) for one in tails if one] for rows in normals])

    def sample(self, normals: Points, rng: np.random.Generator) -> Floats:
        """Return one point for each row of normals, from a component chosen at random."""
        points, owners = normals.copy(), rng.integers(len(self.components), size=len(normals))
        for owner in np.unique(owners):
            mine = owners == owner
            points[mine] = push(self.components[owner].with_heavy_tails(), normals[mine])[0]
        return points

    def weigh(self, target: Target, normals: Points) -> tuple[Floats, Floats]:
        """Return points and log weights, by (replicate, draw), for normals with those axes."""
        points, log_proposal, _ = self.draw(normals.reshape(-1, target.dim))
        log_weights = log_ratio(
            target.log_joints(points.reshape(-1, target.dim)), log_proposal.ravel()
        )
        return (
            np.hstack([*points.reshape(-1, *normals.shape)]),
            np.hstack([*log_weights.reshape(-1, *normals.shape[:2])]),
        )
