"""`grid`: the trapezoid rule, for models with few parameters."""

import numpy as np
from scipy.special import logsumexp

from bayesodds.errors import NotApplicableError
from bayesodds.estimators.problem import Problem
from bayesodds.estimators.result import DRAWS, Evidence, Grid
from bayesodds.inference.diagnostics import run_error
from bayesodds.inference.quadrature import NEGLIGIBLE, Mesh, integrate
from bayesodds.numerics.weights import Floats, log_mean_exp, normalise, resample

MAX_DIM = 4
FIRST_NODES = {1: 513, 2: 81, 3: 41, 4: 29}  # an axis
_CHEAP_NANOSECONDS = 1e8
_SHIFTS = 12


def _draw(problem: Problem, mesh: Mesh, log_mass: Floats) -> Floats:
    """Draw within cells, then correct by weighting for the density's slope across each."""
    cells = resample(log_mass, DRAWS * (2 if problem.target.cost < 1e5 else 1), problem.rng)
    indices = np.column_stack(np.unravel_index(cells, log_mass.shape))
    points, log_volume = mesh.at(indices + problem.rng.uniform(-0.5, 0.5, indices.shape))
    log_weights = problem.target.log_joints(points) + log_volume - log_mass.ravel()[cells]
    return points[resample(log_weights, DRAWS, problem.rng)]


def _shifted(problem: Problem, mesh: Mesh) -> Floats:
    """Return log Z from copies of the grid at random offsets, each of which is unbiased."""
    dim, estimates = problem.target.dim, []
    indices = np.indices((mesh.count,) * dim, np.int32).reshape(dim, -1).T
    for offset in problem.rng.uniform(-0.5, 0.5, (_SHIFTS, dim)):
        points, log_volume = mesh.at(indices + offset)
        estimates.append(logsumexp(problem.target.log_joints(points) + log_volume))
    return np.array(estimates)


def estimate(problem: Problem, most_nanoseconds: float = np.inf) -> Evidence:
    dim = problem.layout.dim
    if dim > MAX_DIM:
        raise NotApplicableError(
            f"Method 'grid' takes at most {MAX_DIM} continuous parameters, and this model has "
            f"{dim}. Use method 'auto'."
        )
    target = problem.target
    modes, budget = problem.modes.found, min(problem.budget, most_nanoseconds / target.cost)
    mesh, points, parts, log_mass, error, evaluations, failures = integrate(
        target,
        modes,
        FIRST_NODES[dim],
        problem.goal,
        budget,
        problem.report,
        cheap_nodes=_CHEAP_NANOSECONDS / problem.pace,
    )
    (log_prior, log_likelihood, log_jacobian), shape = parts, log_mass.shape
    log_z = float(logsumexp(log_mass))
    # Refinement only bounds the error. Where that bound is not negligible, measure it.
    affordable = _SHIFTS * len(points) <= problem.budget - evaluations
    if NEGLIGIBLE < error < 1 and affordable and not failures:
        estimates = _shifted(problem, mesh)
        log_z, error = float(log_mean_exp(estimates)), run_error(estimates)
        evaluations += _SHIFTS * len(points)
    values = {
        name: value.reshape(shape + value.shape[1:])
        for name, value in target.constrain(points, latents_only=True).items()
    }
    with np.errstate(invalid="ignore"):
        log_prior = log_prior - log_jacobian
        grid = Grid(
            values,
            log_prior,
            log_likelihood,
            log_prior + log_likelihood - log_z,
            normalise(log_mass),
        )
    diagnostics: dict[str, float] = {
        "nodes": len(points),
        "evaluations": evaluations,
        "modes": len(modes),
    }
    draws = _draw(problem, mesh, log_mass)[None]
    checks = {"grid edges and spacing": failures, "count of modes": problem.modes.failures}
    return problem.conclude("grid", target, log_z, error, draws, diagnostics, checks, grid)
