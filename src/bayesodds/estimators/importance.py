"""`importance`: adaptive importance sampling on scrambled Sobol points."""

import numpy as np

from bayesodds.estimators.fit import Fit, FittedEvidence, with_fit
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS
from bayesodds.inference.importance_sampling import adapt, sample
from bayesodds.inference.modes.mode import widened
from bayesodds.inference.one_target import ONLY, OneTarget
from bayesodds.inference.proposals.mixture import Mixture
from bayesodds.inference.proposals.transport import gaussian
from bayesodds.inference.sobol import first_count
from bayesodds.targets.marginal.target import has_a_hierarchy


def _first_proposal(problem: Problem) -> Mixture:
    if problem.posterior is not None and len(problem.landscape.modes.found) == 1:
        return Mixture((problem.given.transport,))
    target, modes = problem.landscape.target, problem.landscape.modes.found
    # A marginal target's modes were found without the smoothing that would have widened them.
    plain = target.marginal and not has_a_hierarchy(target.layout)
    shapes = (widened(m, target.log_joints) if plain else (m.centre, m.factor) for m in modes)
    return Mixture(tuple(gaussian(target.layout, *shape) for shape in shapes))


def fit_proposal(problem: Problem, failed: Fit | None = None) -> tuple[OneTarget, dict[int, float]]:
    """Return the problem as a batch with its proposal fitted, and the share of effective draws.

    A fit that has `failed` is carried on with larger pilots, which see more of the tails.
    """
    start = failed.proposal if failed else _first_proposal(problem)
    draws = problem.layout.affordable(DRAWS)
    batch = OneTarget(problem.landscape.target, start, draws, problem.rng, problem.cost)
    if failed:
        batch.pilot_draws *= 4
    return batch, adapt(batch, ONLY, problem.report)


def estimate(
    problem: Problem, alone: bool = True, precise: bool = True, failed: Fit | None = None
) -> FittedEvidence:
    """Unless it is to stand `alone`, uneven weights are no failure: the caller confirms it.

    Unless it is to be `precise`, a cheap model gets no more draws than an expensive one.
    """
    batch, shares = fit_proposal(problem, failed)
    if not precise:
        batch.first_draws = min(batch.first_draws, first_count(np.inf))
    found = sample(batch, shares, problem.goal_at, problem.budget, problem.report, alone)[0]
    result = problem.conclude(
        "importance",
        problem.landscape.target,
        found.log_z,
        found.error,
        batch.draws.points[None],
        found.diagnostics,
        {"weights": found.failures, "count of modes": problem.landscape.modes.failures},
    )
    return with_fit(result, Fit(batch.proposal, batch.draws.points))
