"""An equal mixture of transports, one a mode, adapted by importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayesodds.inference.fit import Scored, fit_to_weighted
from bayesodds.inference.sobol import SobolNormals
from bayesodds.inference.transport import Transport
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats, effective_size, log_mean_exp, temper


@dataclass(frozen=True)
class Mixture:
    """Every component draws from the same normals, so each has an exactly equal share."""

    components: tuple[Transport, ...]

    @property
    def cost(self) -> float:
        """Rough nanoseconds a draw."""
        dim = len(self.components[0].order)
        return len(self.components) * (500 + 50 * dim + 0.1 * dim**2)

    def _log_densities(self, points: Floats) -> Floats:
        return np.stack([part.with_heavy_tails().pull(points)[1] for part in self.components])

    def log_density(self, points: Floats) -> Floats:
        return log_mean_exp(self._log_densities(points), axis=0)

    def draw(self, normals: Floats) -> tuple[Floats, Floats, Floats]:
        """Return points, the mixture's log density, and that of each point's own component.

        The leading axes are (component, row).
        """
        heavy = [component.with_heavy_tails() for component in self.components]
        points, own = (
            np.stack(part) for part in zip(*(c.push(normals) for c in heavy), strict=True)
        )
        if len(heavy) == 1:
            return points, own, own
        every = self._log_densities(points.reshape(-1, points.shape[-1])).reshape(-1, *own.shape)
        every[np.arange(len(heavy)), np.arange(len(heavy))] = own
        return points, log_mean_exp(every, axis=0), own

    def weigh(self, target: Target, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and log weights, by (replicate, draw), for normals with those axes."""
        points, log_proposal, _ = self.draw(normals.reshape(-1, target.dim))
        log_weights = log_ratio(
            target.log_joints(points.reshape(-1, target.dim)), log_proposal.ravel()
        )
        return (
            np.hstack([*points.reshape(-1, *normals.shape)]),
            np.hstack([*log_weights.reshape(-1, *normals.shape[:2])]),
        )


def log_ratio(log_joint: Floats, log_proposal: Floats) -> Floats:
    """Return log weights. A point so far out that the proposal overflowed has none."""
    finite = np.isfinite(log_proposal)
    return np.where(finite, log_joint - np.where(finite, log_proposal, 0.0), -np.inf)


def adapt(
    target: Target, start: Mixture, rng: np.random.Generator, report: Callable[[str], None]
) -> tuple[Mixture, float]:
    """Refit to weighted pilot draws while that helps. Returns the share of effective draws too."""
    count = 2 ** int(np.ceil(np.log2(max(2048 if target.cost < 1e6 else 1024, 3 * target.dim))))
    sobol = SobolNormals(target.dim, 1, rng)
    mixture, best, best_share, spread, stalls = start, start, 0.0, np.inf, 0
    for lap in range(12):
        report(f"fitting a proposal, round {lap + 1}")
        points, log_proposal, own = mixture.draw(np.concatenate([*sobol.take(count)], axis=1)[0])
        log_joint, scores = target.scores(points.reshape(-1, target.dim))
        log_weights = log_ratio(log_joint.reshape(own.shape), log_proposal)
        # Each component answers for its own part of the mixture's density.
        shares = log_weights + log_ratio(own, log_proposal)
        masses = logsumexp(shares, axis=1)
        if not np.isfinite(masses.max()):
            break
        kept = np.flatnonzero(masses > masses.max() - 16)
        share = effective_size(log_weights[kept]) / count / effective_size(masses[kept])
        # Far from the posterior the share is always tiny, but the weights' spread shows progress.
        top = log_weights[masses.argmax()]
        before, spread = spread, float(np.subtract(*np.quantile(top[np.isfinite(top)], [0.9, 0.3])))
        stalls = 0 if share > 1.15 * best_share > 0.02 or spread < 0.75 * before else stalls + 1
        if share > 0.8 * best_share:  # the later fit has seen more of the tails
            best = Mixture(tuple(mixture.components[k] for k in kept))
            best_share = share
        if (lap > 0 and share > 0.7 and top.max() < log_mean_exp(top) + 1.2) or stalls >= (
            1 if best_share > 0.3 and lap > 1 else 2
        ):
            break
        scores = scores.reshape(points.shape)
        fits = [
            fit_to_weighted(
                target.layout, Scored(points[k], scores[k], temper(shares[k], count / 6))
            )
            for k in kept
        ]
        mixture = Mixture(
            tuple(fit or mixture.components[k] for fit, k in zip(fits, kept, strict=True))
        )
    return best, best_share
