"""`smc`: tempered sequential Monte Carlo from the prior, in many independent runs."""

from typing import NamedTuple

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.estimators.fit import Fit
from bayesodds.estimators.importance import fit_proposal
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.inference.diagnostics import run_error
from bayesodds.inference.modes.mode import unreached_mode
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.student_mixture import (
    MAX_DIM,
    StudentMixture,
    fit_student_mixture,
)
from bayesodds.inference.smc.particles import Particles, Runs
from bayesodds.inference.smc.schedule import StuckError
from bayesodds.inference.smc.truncated_importance import TruncatedImportance
from bayesodds.inference.thresholds import LEAST_EFFECTIVE_RUNS, agree
from bayesodds.numerics.progress import Running
from bayesodds.numerics.weights import Reservoir, effective_size, log_mean_exp

_FIRST_RUNS = 32
_MOST_MODES = 8  # with more, a Student-t mixture is cheaper than a proposal for each
_MOST_KEPT = 2**15  # particles, to fit that mixture to


class _Estimate(NamedTuple):
    log_z: float
    error: float
    runs: int  # on which the error rests
    covered: float = 0.0


class _Tempering:
    """The runs so far. The proposal of an earlier method's `fit` is used to sharpen them."""

    def __init__(self, problem: Problem, fit: Fit | None) -> None:
        if not problem.layout.can_draw_prior:
            raise NotApplicableError(
                "Method 'smc' needs priors that can be sampled. Use method 'auto'."
            )
        self._problem, self._proposal = problem, fit and fit.proposal
        self._target = problem.landscape.target
        self._particles = Particles(problem.landscape, problem.rng)
        self._forget()

    def _forget(self) -> None:
        dim = self._target.dim
        self._log_z, self._truncations = np.zeros(0), list[TruncatedImportance]()
        self._reservoir = Reservoir(DRAWS, dim, self._problem.rng)
        self._kept, self._fitted_to = np.zeros((0, dim)), 0

    def _truncate(self, proposal: Mixture | StudentMixture | None) -> None:
        if proposal is not None:
            rough = self._plain().log_z
            self._truncations.append(
                TruncatedImportance(self._target, proposal, rough, self._problem.rng)
            )

    def _record(self, runs: Runs) -> None:
        problem, size, first = self._problem, self._particles.size, not len(self._log_z)
        self._log_z, points = np.append(self._log_z, runs.log_z), np.concatenate(runs.points)
        self._reservoir.add(points, runs.log_z.repeat(size))
        if self._target.dim <= MAX_DIM:
            self._kept = np.concatenate([self._kept, points])[-_MOST_KEPT:]
        few = len(problem.landscape.modes.found) <= _MOST_MODES
        if first and few and self._proposal is None and self._plain().error > 2 * problem.goal:
            self._proposal = fit_proposal(problem)[0].proposal
        if first and few:
            self._truncate(self._proposal)
        for truncated in self._truncations:
            truncated.add(runs)
        work, plain = f"{len(self._log_z):,} runs of {size:,} particles", self._plain()
        share = self._particles.evaluations / problem.long_budget
        problem.report(Running.of("smc", work, plain.log_z, plain.error, share))

    def _add(self, count: int) -> None:
        together = self._particles.most_at_once
        for done in range(0, count, together):
            self._record(self._particles.run(min(together, count - done)))

    def _refit(self) -> bool:
        """Fit a mixture to the particles so far, unless there are hardly more than last time."""
        if len(self._kept) <= 1.5 * self._fitted_to:
            return False
        self._fitted_to, frame = len(self._kept), self._particles.stages[-1].factor
        self._truncations = sorted(self._truncations, key=_worth)[:1]
        self._truncate(fit_student_mixture(self._kept, frame, self._problem.rng))
        return True

    def _plain(self) -> _Estimate:
        error = run_error(self._log_z) if len(self._log_z) > 1 else np.inf
        return _Estimate(float(log_mean_exp(self._log_z)), error, len(self._log_z))

    def _best(self) -> _Estimate:
        plain, goal = self._plain(), self._problem.goal
        ready = [truncated for truncated in self._truncations if truncated.runs >= _FIRST_RUNS]
        if not ready:
            return plain
        truncated = min(ready, key=lambda one: one.share()[1])
        covered, error = truncated.share()
        if not error < 0.7 * plain.error:
            return plain
        nanoseconds = 3e9 + self._particles.evaluations * self._target.cost / 2
        found = truncated.estimate(max(goal, error) / 2, nanoseconds)
        return _Estimate(*found, truncated.runs, covered) if found[1] < plain.error else plain

    def _is_skewed(self) -> bool:
        return effective_size(self._log_z) < LEAST_EFFECTIVE_RUNS * len(self._log_z)

    def _work(self, budget: float) -> None:
        """Add runs until the goal is met, or is seen to lie beyond the budget."""
        particles = self._particles
        particles.tune(budget / 2, self._problem.report)
        while True:
            affordable = (budget - particles.evaluations) / particles.run_cost
            count = len(self._log_z)
            if not count:
                if affordable < _FIRST_RUNS / 2:
                    raise StuckError("its first runs would exceed the work budget")
                self._add(_FIRST_RUNS)
            elif self._is_skewed():
                if affordable < 4 * _FIRST_RUNS:
                    return
                particles.strengthen()
                self._forget()
            else:
                best = self._best()
                needed = best.runs * ((best.error / self._problem.goal_at(best.log_z)) ** 2 - 1)
                if needed <= 0 or affordable < max(count / 4, _FIRST_RUNS):
                    return
                refitted = needed > count / 2 and self._refit()
                if needed > 2 * affordable and not refitted:
                    return
                more = np.clip(1.1 * needed, _FIRST_RUNS, count if refitted else 2 * count)
                self._add(int(min(more, affordable)))

    def result(self, budget: float) -> Evidence:
        """Work until `budget` evaluations have been made in all."""
        problem, particles = self._problem, self._particles
        try:
            self._work(budget)
        except StuckError as reason:
            spent = {"evaluations": particles.evaluations}
            return Evidence(float("nan"), float("inf"), "smc", spent, (str(reason),))
        plain, best, points = self._plain(), self._best(), self._reservoir.points
        diagnostics = {
            "runs": plain.runs,
            "particles": particles.size,
            "stages": len(particles.stages),
            "ess": effective_size(self._log_z),
            "covered": best.covered,
            "plain_log_z": plain.log_z,
            "plain_se": plain.error,
            "evaluations": particles.evaluations,
        }
        apart = not agree(best.log_z - plain.log_z, best.error, plain.error)
        missed = unreached_mode(problem.landscape.modes.found, points)
        checks = {
            "spread of the runs": ["a few runs rule the estimate"] * self._is_skewed(),
            "runs against proposal": ["the runs and a proposal that sharpens them disagree"]
            * apart,
            "every mode reached": ["no particle reached one of the posterior's modes"] * missed,
        }
        return problem.conclude(
            "smc", self._target, best.log_z, best.error, points[None], diagnostics, checks
        )


def _worth(truncated: TruncatedImportance) -> float:
    """Return the error that one run would leave: the lower the better."""
    return truncated.share()[1] * np.sqrt(truncated.runs)


def estimate(problem: Problem, fit: Fit | None = None) -> Evidence:
    return _Tempering(problem, fit).result(problem.long_budget)
