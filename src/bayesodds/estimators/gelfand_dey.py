"""`gelfand-dey`: 1 / Z is the posterior mean of h / (likelihood x prior), for any density h.

Here h is the fitted transport cut off at an ellipsoid, which gives it the thin tails it needs.
"""

import numpy as np
from scipy.special import chdtri

from bayesodds.estimators.from_draws import run_on_draws
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.diagnostics import chain_error, check_weights
from bayesodds.inference.draws import Draws
from bayesodds.numerics.weights import log_mean_exp

_KEPT_MASS = 0.95
_PROBES = 4096


def _run(problem: Problem, draws: Draws) -> tuple[Evidence, bool]:
    target, transport = problem.landscape.target, draws.transport
    radius_squared = chdtri(target.dim, 1 - _KEPT_MASS)
    # The identity fails if h has mass where the posterior has none.
    probes = problem.rng.normal(size=(_PROBES, target.dim))
    probes = probes[(probes**2).sum(axis=1) < radius_squared]
    spilled = not np.isfinite(target.log_joints(transport.push(probes)[0])).all()

    blocks, checked = [], 0
    while (points := draws.more()) is not None:
        flat = points.reshape(-1, target.dim)
        normals, log_density = transport.pull(flat)
        terms = log_density - np.log(_KEPT_MASS) - target.log_joints(flat)
        inside = (normals**2).sum(axis=1) < radius_squared
        blocks.append(np.where(inside, terms, -np.inf).reshape(points.shape[:2]))
        if len(blocks) < 1.4 * checked:
            continue
        checked, log_terms = len(blocks), np.hstack(blocks)
        error = chain_error(log_terms)
        problem.report(f"gelfand-dey: {log_terms.size:,} draws, standard error {error:.2g}")
        met = error <= problem.goal and len(blocks) > 1 and not draws.health()[1]
        needed = draws.evaluations * max((error / problem.goal) ** 2 / 4, 1.4)
        if met or spilled or draws.is_hopeless() or needed > problem.budget:
            break

    diagnostics, failures = draws.health()
    failures += problem.landscape.modes.failures
    if spilled:
        failures.append("the posterior ends at a hard edge, which h crosses")
    tail, doubts = check_weights(log_terms)
    sound = not failures
    diagnostics |= tail | {"evaluations": draws.evaluations + log_terms.size}
    log_z = -float(log_mean_exp(log_terms))
    return problem.conclude(
        "gelfand-dey",
        target,
        log_z,
        error,
        draws.kept(),
        diagnostics,
        [*failures, *doubts],
    ), sound


def estimate(problem: Problem) -> Evidence:
    return run_on_draws(problem, _run)
