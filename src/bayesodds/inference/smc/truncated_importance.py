"""Sharpen tempered runs with a proposal that may fit only a part of the posterior.

For weights w = posterior / proposal and any g, Z = E_proposal[w g(w)] / E_posterior[g(w)]. With g
near 1 where the proposal is ample and near 0 where it is thin, importance sampling measures the
covered part, and the runs only have to say what share of the posterior that is.
"""

import numpy as np
from scipy.special import expit

from bayesodds.inference.diagnostics import replicate_error, widening
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.student_mixture import StudentMixture
from bayesodds.inference.smc.particles import Runs
from bayesodds.inference.sobol import REPLICATES, SobolNormals
from bayesodds.numerics.weights import log_mean_exp, normalise
from bayesodds.targets.target import Target

_THIN = 200.0  # a weight, in units of Z, at which g is a half
_MOST_DRAWS = 2**24


class TruncatedImportance:
    """`rough` is a first estimate of log Z. Add only runs that the proposal was not fitted to."""

    def __init__(
        self,
        target: Target,
        proposal: Mixture | StudentMixture,
        rough: float,
        rng: np.random.Generator,
    ) -> None:
        self._target, self._proposal, self._level = target, proposal, rough + np.log(_THIN)
        self._sobol = SobolNormals(target.dim, REPLICATES, rng)
        self._terms, self._drawn = np.zeros((REPLICATES, 0)), 0
        self._log_z, self._covered = np.zeros((2, 0))

    @property
    def runs(self) -> int:
        return len(self._log_z)

    def add(self, runs: Runs) -> None:
        points = runs.points.reshape(-1, self._target.dim)
        with np.errstate(all="ignore"):
            ratios = self._target.log_joints(points) - self._proposal.log_density(points)
        covered = np.nan_to_num(expit(self._level - ratios)).reshape(len(runs.log_z), -1)
        self._covered = np.append(self._covered, covered.mean(axis=1))
        self._log_z = np.append(self._log_z, runs.log_z)

    def share(self) -> tuple[float, float]:
        """Return the covered share of the posterior, and its relative error."""
        weights = normalise(self._log_z)
        share = float(weights @ self._covered)
        if not share > 0 or weights.max() > 0.5:
            return share, np.inf
        pulls = weights * (self._covered / share - 1)
        spread = np.linalg.norm(pulls) * widening(len(pulls)) / np.sqrt(1 - weights @ weights)
        # The second part stands for runs so unusual that none was made.
        return share, float(np.hypot(spread, np.abs(pulls).max()))

    def estimate(self, goal: float, nanoseconds: float) -> tuple[float, float]:
        """Return log Z and its error, drawing from the proposal until its side has error `goal`."""
        budget = min(nanoseconds / (self._proposal.cost + self._target.cost), _MOST_DRAWS)
        while not self._drawn or (
            replicate_error(self._terms) > goal and 2 * self._terms.size < budget
        ):
            count = self._drawn or (1024 if budget > 2**16 else 256)
            weights = [self._proposal.weigh(self._target, z)[1] for z in self._sobol.take(count)]
            terms = (-np.logaddexp(-block, -self._level) for block in weights)
            self._terms, self._drawn = np.hstack([self._terms, *terms]), self._drawn + count
        share, error = self.share()
        log_z = float(log_mean_exp(self._terms) - np.log(share))
        return log_z, float(np.hypot(error, replicate_error(self._terms)))
