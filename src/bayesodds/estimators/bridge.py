"""`bridge`: optimal bridge sampling between posterior draws and a warped proposal."""

import numpy as np
from scipy.special import expit

from bayesodds.estimators.fit import FittedEvidence
from bayesodds.estimators.from_draws import Shortcut, run_on_draws
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.bridge_equation import measure_posterior, measure_proposal, solve_bridge
from bayesodds.inference.mcmc.draws import Draws
from bayesodds.inference.sobol import REPLICATES, SobolNormals, first_count
from bayesodds.inference.thresholds import EVEN_WEIGHT
from bayesodds.numerics.progress import Running
from bayesodds.numerics.weights import Floats, log_mean_exp

# Past this many proposal draws for each posterior draw, a bridge is just importance sampling.
_MOST_IMBALANCE = 64


def _run(problem: Problem, draws: Draws) -> tuple[Evidence, bool]:
    target, transport = problem.landscape.target, draws.transport.with_heavy_tails()
    sobol = SobolNormals(target.dim, REPLICATES, problem.rng)
    posterior: list[Floats] = []
    proposal: list[Floats] = []
    warm_up = draws.evaluations

    def extend_posterior(blocks: int) -> bool:
        for _ in range(blocks):
            if (points := draws.more()) is None:
                return False
            posterior.append(measure_posterior(target, transport, points))
        return True

    def extend_proposal(count: int) -> None:
        proposal.extend(
            measure_proposal(target, transport, normals) for normals in sobol.take(count)
        )

    can_sample = extend_posterior(2)
    extend_proposal(first_count(problem.cost, target.marginal) // 2)
    while True:
        sides = np.hstack(posterior), np.hstack(proposal)
        sizes = [side[..., 0].size for side in sides]
        bridge = solve_bridge(*sides)
        diagnostics, failures = draws.health()
        costs = draws.evaluations - warm_up + 2 * sizes[0], 2 * sizes[1]
        work, goal = f"{sizes[0]:,} posterior draws", problem.goal_at(bridge.log_z)
        share = (warm_up + sum(costs)) / problem.budget
        problem.report(Running.of("bridge", work, bridge.log_z, bridge.error, share))
        met = bridge.error <= goal and not failures and not bridge.failures
        needed = warm_up + sum(costs) * max((bridge.error / goal) ** 2 / 8, 1.5)
        if (
            met
            or draws.is_hopeless()
            or needed > problem.budget
            or (bridge.failures and len(posterior) > 16)
        ):
            break
        # Spend on the side that removes more variance for the work.
        crowded = sizes[1] >= _MOST_IMBALANCE * sizes[0]
        chains_pay = bridge.posterior_error**2 / costs[0] > bridge.unstratified_error**2 / costs[1]
        if can_sample and (failures or bridge.failures or crowded or chains_pay):
            extend_posterior(len(posterior) // 2)
        elif crowded or bridge.failures:
            break
        else:
            extend_proposal(sides[1].shape[1])

    checks = {"chains": failures, "count of modes": problem.landscape.modes.failures}
    sound = not any(checks.values()) and not bridge.foreign
    checks["chains against proposal"] = bridge.failures
    largest = float(np.exp(min(max(side[..., 0].max() for side in sides) - bridge.log_z, 700)))
    error = bridge.error
    if not can_sample and largest < EVEN_WEIGHT:
        # The user's draws may be off by less than a test can tell. The proposal's side is not.
        error = float(np.hypot(error, log_mean_exp(sides[1][..., 0]) - bridge.log_z))
    diagnostics |= {
        "proposal_draws": sizes[1],
        "mismatch": bridge.mismatch,
        "overlap": float(min(2 * expit(sides[1][..., 0] - bridge.log_z).mean(), 1.0)),
        "evaluations": warm_up + sum(costs),
    }
    if largest < EVEN_WEIGHT:  # a bridge bounds its terms, so a larger one says nothing of it
        diagnostics["largest_weight"] = largest
    result = problem.conclude(
        "bridge", target, bridge.log_z, error, draws.kept(), diagnostics, checks
    )
    return result, sound


def estimate(problem: Problem, shortcut: Shortcut | None = None) -> FittedEvidence:
    return run_on_draws(problem, _run, shortcut)
