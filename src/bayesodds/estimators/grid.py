"""`grid`: the trapezoid rule on a grid that places, widens and refines itself."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import logsumexp

from bayesodds.errors import NotApplicableError
from bayesodds.estimators.problem import DRAWS, Problem
from bayesodds.estimators.result import Evidence, Grid
from bayesodds.inference.modes import Mode
from bayesodds.inference.transport import triangle
from bayesodds.numerics.weights import Floats, normalise, resample

MAX_DIM = 4
MAX_NODES = 8_000_000
_FIRST_NODES = {1: 513, 2: 81, 3: 41, 4: 29}  # an axis
_STRETCH = 2.5  # standard deviations at which the spacing starts to grow exponentially
_EDGE_MASS = 1e-8


@dataclass(frozen=True)
class _Mesh:
    """Nodes at centre + factor @ sinh-stretched t, with each t evenly spaced from low to high."""

    centre: Floats
    factor: Floats
    low: Floats
    high: Floats
    count: int

    @property
    def spacing(self) -> Floats:
        return (self.high - self.low) / (self.count - 1)

    def at(self, indices: np.ndarray) -> tuple[Floats, Floats]:
        """Return the points at (fractional) indices, and the log volume of a cell at each."""
        t = (self.low + indices * self.spacing) / _STRETCH
        log_cell = np.log(np.diag(self.factor) * self.spacing).sum()
        return self.centre + _STRETCH * np.sinh(t) @ self.factor.T, log_cell + np.log(
            np.cosh(t)
        ).sum(-1)

    def resolves(self, mode: Mode) -> bool:
        """Whether nodes near the mode lie closer together than its width."""
        z = np.linalg.solve(self.factor, mode.centre - self.centre)
        steps = self.factor * self.spacing * np.hypot(1, z / _STRETCH)
        return bool(np.linalg.norm(mode.unfactor @ steps, axis=0).max() < 1.5)


def _place(modes: list[Mode], count: int) -> _Mesh:
    """Cover every mode. Axes follow the parameters unless they are too correlated for that."""
    shares = normalise(np.array([mode.log_mass for mode in modes]))
    centre = shares @ np.stack([mode.centre for mode in modes])
    columns = [
        np.sqrt(s) * np.column_stack([m.factor, m.centre - centre])
        for s, m in zip(shares, modes, strict=True)
    ]
    factor = triangle(np.hstack(columns))
    widths = np.linalg.norm(factor, axis=1)
    if np.prod(np.diag(factor) / widths) > 0.6:
        factor = np.diag(widths)
    offsets = np.linalg.solve(factor, np.stack([mode.centre - centre for mode in modes]).T)
    low, high = (
        _STRETCH * np.arcsinh(z / _STRETCH) for z in (offsets.min(1) - 10, offsets.max(1) + 10)
    )
    return _Mesh(centre, factor, low, high, count)


def _refinement_error(mass: Floats) -> float:
    """Return the largest relative error among the grids of twice the spacing."""
    offsets = product((0, 1), repeat=mass.ndim)
    return max(
        abs(2**mass.ndim * mass[tuple(slice(o, None, 2) for o in offset)].sum() - 1)
        for offset in offsets
    )


def _draw(problem: Problem, mesh: _Mesh, log_mass: Floats) -> Floats:
    """Draw within cells, then correct by weighting for the density's slope across each."""
    cells = resample(log_mass, DRAWS * (2 if problem.target.cost < 1e5 else 1), problem.rng)
    indices = np.column_stack(np.unravel_index(cells, log_mass.shape))
    points, log_volume = mesh.at(indices + problem.rng.uniform(-0.5, 0.5, indices.shape))
    log_weights = problem.target.log_joints(points) + log_volume - log_mass.ravel()[cells]
    return points[resample(log_weights, DRAWS, problem.rng)]


def estimate(problem: Problem) -> Evidence:
    target, dim = problem.target, problem.target.dim
    if dim > MAX_DIM:
        raise NotApplicableError(
            f"Method 'grid' takes at most {MAX_DIM} continuous parameters, and this model has "
            f"{dim}. Use method 'auto'."
        )
    modes, evaluations = problem.modes.found, 0
    mesh = _place(modes, _FIRST_NODES[dim])
    while True:
        problem.report(f"grid: {mesh.count**dim:,} nodes")
        shape = (mesh.count,) * dim
        points, log_volume = mesh.at(np.indices(shape, np.int32).reshape(dim, -1).T)
        log_prior, log_likelihood, log_jacobian = (
            p.reshape(shape) for p in target.log_parts(points)
        )
        evaluations += len(points)
        log_mass = log_prior + log_likelihood + log_volume.reshape(shape)
        mass = normalise(log_mass)
        edges = np.array([[mass.take(end, axis).sum() for axis in range(dim)] for end in (0, -1)])
        leaking = edges > _EDGE_MASS * mesh.spacing
        error = _refinement_error(mass) + (edges / mesh.spacing).sum() * _STRETCH
        failures = ["the posterior reaches past the grid's edge"] if leaking.any() else []
        if not all(map(mesh.resolves, modes)):
            failures.append("the grid is too coarse for one of the modes")
        if leaking.any():
            low, high = mesh.low - _STRETCH * leaking[0], mesh.high + _STRETCH * leaking[1]
            following = replace(mesh, low=low, high=high)
        else:
            following = replace(mesh, count=2 * int(mesh.count * (1.0 if dim < 3 else 0.7)) - 1)
        affordable = following.count**dim <= min(MAX_NODES, problem.budget - evaluations)
        if (
            (error <= problem.goal and not failures)
            or not affordable
            or np.abs([mesh.low, mesh.high]).max() > 80
        ):
            break
        mesh = following

    log_z = float(logsumexp(log_mass))
    values = {
        name: value.reshape(shape + value.shape[1:])
        for name, value in target.constrain(points, latents_only=True).items()
    }
    with np.errstate(invalid="ignore"):
        log_prior = log_prior - log_jacobian
        grid = Grid(values, log_prior, log_likelihood, log_prior + log_likelihood - log_z, mass)
    diagnostics: dict[str, float] = {
        "nodes": len(points),
        "evaluations": evaluations,
        "modes": len(modes),
    }
    draws = _draw(problem, mesh, log_mass)[None]
    return problem.conclude(
        "grid", target, log_z, error, draws, diagnostics, [*failures, *problem.modes.failures], grid
    )
