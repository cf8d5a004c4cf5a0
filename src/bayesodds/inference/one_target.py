"""A batch of one target, whose proposal has a component for each mode."""

from collections.abc import Sequence

import numpy as np

from bayesodds.inference.importance_sampling import Members, Pilot, Weighed
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.protocol import Scored, log_ratio
from bayesodds.inference.sobol import REPLICATES, SobolNormals, first_count
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Reservoir
from bayesodds.targets.target import Target

ONLY = np.zeros(1, int)  # its members


class OneTarget:
    """Implements `Batch`. `draws` holds so many posterior draws, resampled from all it weighs."""

    reports_k = True

    def __init__(
        self, target: Target, start: Mixture, draws: int, rng: np.random.Generator, cost: float
    ) -> None:
        """`cost` is the target's own, or more if its inner integral has been given more nodes."""
        self.proposal = self._trial = start
        # Small pilots are noisy, and the methods that follow a poor fit cost a marginal far more.
        self.patience = 2 * target.marginal
        self._scores: Points | None = None
        self.first_draws = first_count(len(start.components) * (cost + start.cost), target.marginal)
        self.draws, self._target = Reservoir(draws, target.dim, rng), target
        self._pilots, self._sobol = (SobolNormals(target.dim, n, rng) for n in (1, REPLICATES))
        for_a_covariance = 3 * target.dim if target.layout.dense else 0
        least = max(2048 if cost < 1e6 else 1024, for_a_covariance)
        if target.marginal:
            least = min(least, max(4 * self.first_draws, 40 * target.dim))
        self.pilot_draws = 2 ** int(np.ceil(np.log2(least)))

    def try_out(self, _: Members) -> list[Pilot]:
        normals = np.hstack([*self._pilots.take(self.pilot_draws)])[0]
        self._points, log_proposal, own = self._trial.draw(normals)
        points = self._points.reshape(-1, self._target.dim)
        if self._target.marginal:  # its gradients are slow, and the last round needs none
            log_joint, self._scores = self._target.log_joints(points), None
        else:
            log_joint, self._scores = self._target.scores(points)
        log_weights = log_ratio(log_joint.reshape(own.shape), log_proposal)
        return [Pilot(log_weights, log_weights + log_ratio(own, log_proposal))]

    def keep(self, _: int, components: np.ndarray) -> None:
        self.proposal = Mixture(tuple(self._trial.components[k] for k in components))

    def refit(self, _: Members, log_weights: Sequence[dict[int, np.ndarray]]) -> None:
        layout, old = self._target.layout, self._trial.components
        points = self._points.reshape(-1, layout.dim)
        if (scores := self._scores) is None:
            scores = (
                0 * points if self._target.layout.few_globals else self._target.scores(points)[1]
            )
        scores = scores.reshape(self._points.shape)
        self._trial = Mixture(
            tuple(
                old[k].fitted(layout, Scored(self._points[k], scores[k], weights))
                for k, weights in log_weights[0].items()
            )
        )

    def weigh(self, _: Members, count: int) -> list[Weighed]:
        blocks = []
        for normals in self._sobol.take(count):
            points, block = self.proposal.weigh(self._target, normals)
            self.draws.add(points.reshape(-1, self._target.dim), block.ravel())
            controls = self.proposal.controls(normals)
            blocks.append(Weighed(block.reshape(controls.shape), controls))
        return [Weighed.joined(blocks)]
