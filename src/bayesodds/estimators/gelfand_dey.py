"""`gelfand-dey`: 1 / Z is the posterior mean of h / (likelihood x prior), for any density h.

That is the identity of Gelfand and Dey (1994).
Here h is the fitted transport cut off at an ellipsoid and wherever the posterior is far lower.
That gives it the thin tails it needs.
"""

import numpy as np
from scipy.special import chdtri

from bayesodds.estimators.from_draws import run_on_draws
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import Evidence
from bayesodds.inference.diagnostics import chain_error, check_weights
from bayesodds.inference.mcmc.draws import Draws
from bayesodds.inference.proposals.protocol import log_ratio, pull, push
from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.progress import Running
from bayesodds.numerics.weights import Floats, log_mean_exp

_KEPT_MASS = 0.95
_PROBES = 4096
_DEPTH = 2.5  # nats below the median weight


def _floor(problem: Problem, transport: Transport, radius: float) -> tuple[float, float, float]:
    """Return the least log weight that h keeps, the mass that leaves it, and that mass's error.

    Where the posterior is far below h, as past a cliff, no draw goes, and h's mass would be lost.
    """
    target = problem.landscape.target

    def log_weights() -> Floats:
        normals = problem.rng.normal(size=(_PROBES, target.dim))
        points, log_density = push(transport, normals[np.linalg.norm(normals, axis=1) < radius])
        return log_ratio(target.log_joints(points), log_density)

    floor, kept, count = float(np.median(log_weights())) - _DEPTH, 0, 0
    while True:
        found = log_weights() > floor
        kept, count = kept + int(found.sum()), count + len(found)
        error = np.sqrt((count - kept) / count / max(kept, 1))
        if error <= problem.goal / 3 or count > problem.budget / 4:
            return floor, _KEPT_MASS * max(kept, 1) / count, error


def _run(problem: Problem, draws: Draws) -> tuple[Evidence, bool]:
    target, transport = problem.landscape.target, draws.transport
    radius = np.sqrt(chdtri(target.dim, 1 - _KEPT_MASS))
    floor, mass, mass_error = _floor(problem, transport, radius)
    blocks, checked = [], 0
    while (points := draws.more()) is not None:
        flat = points.reshape(-1, target.dim)
        normals, log_density = pull(transport, flat)
        log_weights = target.log_joints(flat) - log_density
        inside = (np.linalg.norm(normals, axis=1) < radius) & (log_weights > floor)
        blocks.append(
            np.where(inside, -log_weights - np.log(mass), -np.inf).reshape(points.shape[:2])
        )
        if len(blocks) < 1.4 * checked:
            continue
        checked, log_terms = len(blocks), np.hstack(blocks)
        error = float(np.hypot(chain_error(log_terms), mass_error))
        work, share = f"{log_terms.size:,} draws", draws.evaluations / problem.budget
        log_z = -float(log_mean_exp(log_terms))
        problem.report(Running.of("gelfand-dey", work, log_z, error, share))
        met = error <= problem.goal and len(blocks) > 1 and not draws.health()[1]
        needed = draws.evaluations * max((error / problem.goal) ** 2 / 4, 1.4)
        if met or draws.is_hopeless() or needed > problem.budget:
            break

    diagnostics, failures = draws.health()
    checks = {"chains": failures, "count of modes": problem.landscape.modes.failures}
    sound = not any(checks.values())
    tail, checks["weights"] = check_weights(log_terms)
    diagnostics |= tail | {"evaluations": draws.evaluations + log_terms.size}
    log_z = -float(log_mean_exp(log_terms))
    return problem.conclude(
        "gelfand-dey",
        target,
        log_z,
        error,
        draws.kept(),
        diagnostics,
        checks,
    ), sound


def estimate(problem: Problem) -> Evidence:
    return run_on_draws(problem, _run)
