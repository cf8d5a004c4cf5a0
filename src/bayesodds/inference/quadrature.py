"""A grid for the trapezoid rule that places, widens and refines itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.thresholds import MOST_MASS_AT_AN_EDGE
from bayesodds.numerics.arrays import (
    Points,
    invert_triangle,
    triangle,
)
from bayesodds.numerics.weights import Floats, normalise
from bayesodds.targets.target import Target

MAX_NODES = 8_000_000
STRETCH = 2.5  # standard deviations at which the spacing starts to grow exponentially
NEGLIGIBLE = 9e-5


@dataclass(frozen=True)
class Mesh:
    """Nodes at centre + factor @ sinh-stretched t, with each t evenly spaced from low to high."""

    centre: Points
    factor: Floats
    low: Floats
    high: Floats
    count: int

    @property
    def spacing(self) -> Floats:
        return (self.high - self.low) / (self.count - 1)

    def at(self, indices: np.ndarray) -> tuple[Floats, Floats]:
        """Return the points at (fractional) indices, and the log volume of a cell at each."""
        t = (self.low + indices * self.spacing) / STRETCH
        log_cell = np.log(np.diag(self.factor) * self.spacing).sum()
        return self.centre + STRETCH * np.sinh(t) @ self.factor.T, log_cell + np.log(
            np.cosh(t)
        ).sum(-1)

    def log_claim(self, points: Points) -> Floats:
        """Return how well the grid serves each point: the square of its nodes' density."""
        t = STRETCH * np.arcsinh((points - self.centre) @ invert_triangle(self.factor).T / STRETCH)
        indices = (t - self.low) / self.spacing
        inside = ((indices > -0.5) & (indices < self.count - 0.5)).all(axis=-1)
        return np.where(inside, -2 * self.at(np.clip(indices, 0, self.count))[1], -np.inf)

    def resolves(self, mode: Mode) -> bool:
        """Whether nodes near the mode lie closer together than its width."""
        z = np.linalg.solve(self.factor, mode.centre - self.centre)
        steps = self.factor * self.spacing * np.hypot(1, z / STRETCH)
        return bool(np.linalg.norm(mode.unfactor @ steps, axis=0).max() < 1.5)


def _place(modes: list[Mode], count: int) -> Mesh:
    """Cover every mode. Axes follow the parameters unless they are too correlated for that."""
    shares = normalise(np.array([mode.log_mass for mode in modes]))
    centre = shares @ np.stack([mode.centre for mode in modes])
    columns = [
        np.sqrt(s) * np.column_stack([np.asarray(m.factor), m.centre - centre])
        for s, m in zip(shares, modes, strict=True)
    ]
    factor = triangle(np.hstack(columns))
    widths = np.linalg.norm(factor, axis=1)
    if np.prod(np.diag(factor) / widths) > 0.6:
        factor = np.diag(widths)
    offsets = np.linalg.solve(factor, np.stack([mode.centre - centre for mode in modes]).T)
    low, high = (
        STRETCH * np.arcsinh(z / STRETCH) for z in (offsets.min(1) - 10, offsets.max(1) + 10)
    )
    return Mesh(centre, factor, low, high, count)


def _refinement_error(mass: Floats) -> float:
    """Return the largest relative error among the grids of about twice the spacing.

    Those of exactly twice agree whenever an even number of nodes lie between two steps in the
    density. The Fourier terms just below the highest stand for slightly other spacings.
    """
    offsets, axes = product((0, 1), repeat=mass.ndim), range(mass.ndim)
    halved = [2**mass.ndim * mass[tuple(slice(o, None, 2) for o in at)].sum() - 1 for at in offsets]
    spectra = [np.fft.rfft(mass.sum(tuple(k for k in axes if k != axis))) for axis in axes]
    nearby = [spectrum[-max(len(spectrum) // 16, 2) :] for spectrum in spectra]
    return float(np.abs(np.concatenate([halved, *nearby])).max())


class Quadrature(NamedTuple):
    """`points` is flat. `log_mass` and the `Target.log_parts` have the grid's shape."""

    mesh: Mesh
    points: Points
    parts: tuple[Floats, ...]
    log_mass: Floats
    error: float
    evaluations: int
    failures: list[str]


def integrate(
    target: Target,
    modes: list[Mode],
    first_nodes: int,
    goal: float,
    budget: float,
    report: Callable[[str], None],
    cheap_nodes: float = 0,
) -> Quadrature:
    """Start with `first_nodes` an axis, and go on until the error meets the goal.

    Grids of up to `cheap_nodes` are refined further, until their error is NEGLIGIBLE.
    """
    dim, evaluations, mesh = target.dim, 0, _place(modes, first_nodes)
    while True:
        report(f"grid: {mesh.count**dim:,} nodes")
        shape = (mesh.count,) * dim
        points, log_volume = mesh.at(np.indices(shape, np.int32).reshape(dim, -1).T)
        log_prior, log_likelihood, log_jacobian = (
            p.reshape(shape) for p in target.log_parts(points)
        )
        evaluations += len(points)
        log_mass = log_prior + log_likelihood + log_volume.reshape(shape)
        mass = normalise(log_mass)
        edges = np.array([[mass.take(end, axis).sum() for axis in range(dim)] for end in (0, -1)])
        leaking = edges > MOST_MASS_AT_AN_EDGE * mesh.spacing
        error = _refinement_error(mass) + (edges / mesh.spacing).sum() * STRETCH
        failures = ["the posterior reaches past the grid's edge"] if leaking.any() else []
        if not all(map(mesh.resolves, modes)):
            failures.append("the grid is too coarse for one of the modes")
        if leaking.any():
            low, high = mesh.low - STRETCH * leaking[0], mesh.high + STRETCH * leaking[1]
            following = replace(mesh, low=low, high=high)
        else:
            following = replace(mesh, count=2 * int(mesh.count * (1.0 if dim < 3 else 0.7)) - 1)
        affordable = following.count**dim <= min(MAX_NODES, budget - evaluations)
        enough = goal if following.count**dim > cheap_nodes else min(goal, NEGLIGIBLE)
        if (
            (error <= enough and not failures)
            or not affordable
            or np.abs([mesh.low, mesh.high]).max() > 80
        ):
            parts = log_prior, log_likelihood, log_jacobian
            return Quadrature(mesh, points, parts, log_mass, error, evaluations, failures)
        mesh = following
