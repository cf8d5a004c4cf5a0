"""`prior`: the mean likelihood over prior draws. Right for any shape, but slow for much data."""

import numpy as np

from bayesodds.errors import NotApplicableError
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS, Evidence
from bayesodds.inference.diagnostics import check_weights, independent_error
from bayesodds.inference.modes.mode import unreached_mode
from bayesodds.numerics.progress import Running
from bayesodds.numerics.weights import Reservoir, log_mean_exp

_BLOCK = 2**13
_MOST_DRAWS = 2**24


def estimate(problem: Problem) -> Evidence:
    if not problem.layout.can_draw_prior:
        raise NotApplicableError(
            "Method 'prior' needs priors that can be sampled. Use method 'auto'."
        )
    target = problem.target
    reservoir = Reservoir(DRAWS, target.dim, problem.rng)
    log_weights, most = np.zeros(0), min(problem.budget, _MOST_DRAWS)
    while True:
        blocks = [log_weights]
        for _ in range(max(len(log_weights) // _BLOCK, 2)):
            points = target.prior_draws(_BLOCK, problem.rng)
            blocks.append(target.log_parts(points)[1])
            reservoir.add(points, blocks[-1])
        log_weights = np.concatenate(blocks)
        count, error = len(log_weights), independent_error(log_weights)
        log_z = float(log_mean_exp(log_weights))
        problem.report(Running.of("prior", f"{count:,} draws", log_z, error, count / most))
        if error <= problem.goal or count * max((error / problem.goal) ** 2 / 2, 2) > most:
            break

    diagnostics, failures = check_weights(log_weights)
    # With few effective draws, a mode that is narrow but heavy may never have been drawn.
    missed = unreached_mode(problem.modes.found, reservoir.points)
    checks = {
        "weights": failures,
        "every mode reached": ["no prior draw reached one of the posterior's modes"] * missed,
    }
    log_z = float(log_mean_exp(log_weights))
    return problem.conclude(
        "prior",
        target,
        log_z,
        error,
        reservoir.points[None],
        diagnostics | {"evaluations": count},
        checks,
    )
