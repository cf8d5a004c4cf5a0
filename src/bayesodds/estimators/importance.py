"""`importance`: adaptive importance sampling on scrambled Sobol points."""

import numpy as np

from bayesodds.estimators.problem import Fit, Problem
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.inference.diagnostics import check_weights, is_even, replicate_error, uneven_parts
from bayesodds.inference.mixture import Mixture, adapt
from bayesodds.inference.sobol import REPLICATES, SobolNormals, first_count
from bayesodds.inference.transport import gaussian
from bayesodds.numerics.weights import Reservoir, log_mean_exp

# Below this share of effective draws the proposal has the wrong shape, and chains do better.
LEAST_SHARE = 0.03
UNEVEN = "its weights are so uneven that the proposal may miss a part of the posterior"


def first_proposal(problem: Problem) -> Mixture:
    if problem.posterior is not None and len(problem.landscape.modes.found) == 1:
        return Mixture((problem.given.transport,))
    return Mixture(
        tuple(
            gaussian(problem.target.layout, mode.centre, mode.factor)
            for mode in problem.landscape.modes.found
        )
    )


def estimate(problem: Problem, alone: bool = True) -> Evidence:
    """Unless it is to stand `alone`, uneven weights are no failure: the caller confirms it."""
    target = problem.landscape.target
    mixture, share = adapt(target, first_proposal(problem), problem.rng, problem.report)
    sobol = SobolNormals(target.dim, REPLICATES, problem.rng)
    reservoir = Reservoir(DRAWS, target.dim, problem.rng)
    blocks, drawn, doubts = [], 0, 0
    while True:
        count = drawn or (first_count(target.cost) if share >= LEAST_SHARE else 64)
        for normals in sobol.take(count):
            points, block = mixture.weigh(target, normals)
            reservoir.add(points.reshape(-1, target.dim), block.ravel())
            blocks.append(block.reshape(REPLICATES, len(mixture.components), -1))
        drawn += count
        by_mode = np.dstack(blocks)
        log_weights = by_mode.reshape(REPLICATES, -1)
        diagnostics, failures = check_weights(log_weights)
        # A minor mode that its component fits badly may hold twice the mass that it shows.
        doubtful, largest = uneven_parts(by_mode)
        if doubtful > problem.goal / 2:
            doubtful = 0.0
            diagnostics["largest_weight"] = max(largest, diagnostics.get("largest_weight", np.inf))
        error = float(np.hypot(replicate_error(log_weights), doubtful))
        problem.report(f"importance: {log_weights.size:,} draws, standard error {error:.2g}")
        if (
            min(share, diagnostics["ess"] * len(mixture.components) / log_weights.size)
            < LEAST_SHARE
        ):
            failures = [
                f"the proposal fits poorly (under {LEAST_SHARE:.0%} of draws are effective)"
            ]
            break
        if alone and not is_even(diagnostics):
            failures = [UNEVEN]
            break
        # A bounded tail looks lighter once more of it has been seen, so look again twice.
        doubts += bool(failures)
        # On Sobol points the error falls at best about as 1 / n.
        needed = log_weights.size * max(error / problem.goal, 2)
        if (error <= problem.goal and not failures) or doubts > 2 or needed > problem.budget:
            break

    diagnostics |= {"evaluations": log_weights.size, "modes": len(mixture.components)}
    checks = {"weights": failures, "count of modes": problem.landscape.modes.failures}
    problem.fit = Fit(mixture, reservoir.points)
    log_z = float(log_mean_exp(log_weights))
    return problem.conclude(
        "importance", target, log_z, error, reservoir.points[None], diagnostics, checks
    )
