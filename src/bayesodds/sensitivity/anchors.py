"""An anchor: weighted points that stand for the posterior at one cell of a model surface."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.special import logsumexp

from bayesodds.estimators import bridge, importance
from bayesodds.estimators.marginalised import marginal_problems
from bayesodds.estimators.problem import Problem
from bayesodds.inference import quadrature
from bayesodds.inference.diagnostics import replicate_error
from bayesodds.inference.inner_rule import UnsoundError
from bayesodds.inference.sobol import REPLICATES, SobolNormals
from bayesodds.inference.thresholds import LEAST_EFFECTIVE_SHARE, MOST_ERROR
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, log_mean_exp, resample

FIRST_DRAWS = 128  # a replicate
MAX_GRID_DIM = 3
MAX_POOLED_DIM = 8192  # past this the anchors' points would fill the memory, so each cell is fitted
_FIRST_NODES = {1: 129, 2: 41, 3: 29}  # an axis
# Two coarser grids often agree by chance where anchors meet. Seven do not.
_LATTICES, _STRIDES = 7, np.array([1, 3, 2])


@dataclass
class Anchor:
    """`points`, as written, and `log_weights` have the leading axes (group, draw).

    The weights' mean estimates Z, and so does each group's. But on a grid the last group holds the
    edge's nodes again, weighted by the mass that they suggest lies beyond.
    `bias` is the part of the error that the groups share. `source(n)` gives n more draws a group.
    """

    points: Points
    log_weights: Floats
    log_z: float
    error: float
    bias: float = 0.0
    source: Callable[[int], tuple[Floats, Floats]] | None = field(default=None, repr=False)
    modes: int = 1
    grid: quadrature.Mesh | None = None
    drawn: int = FIRST_DRAWS

    def reach(self, count: int) -> None:
        """Draw until the source has been asked for `count` a group."""
        while self.source is not None and self.drawn < count:
            more, self.drawn = self.source(self.drawn), 2 * self.drawn
            self.points, self.log_weights = map(
                np.hstack, zip((self.points, self.log_weights), more, strict=True)
            )


def _from_chains(problem: Problem) -> Anchor | None:
    problem.target_se = min(problem.target_se, MOST_ERROR) / 2
    result = bridge.estimate(problem)
    chains = result.fit.chains
    if not problem.vetted(result).reliable or not chains:
        return None

    def source(count: int) -> tuple[Floats, Floats]:
        blocks: list[Floats] = []
        while sum(block.shape[1] for block in blocks) < count:
            blocks.append(chains.more().reshape(REPLICATES, -1, problem.target.dim))
        points = problem.as_written(np.hstack(blocks))
        return points, np.full(points.shape[:2], result.log_z)

    return Anchor(*source(FIRST_DRAWS), result.log_z, result.se, result.se, source)


def sampled_anchor(problem: Problem) -> Anchor | None:
    """Its points are whole ones, even where local parameters were integrated out to draw them."""
    if problem.layout.dim > MAX_POOLED_DIM:
        return None
    for smaller in marginal_problems(problem):
        with suppress(UnsoundError):
            if smaller.layout.dim and (anchor := _sampled(smaller)) is not None:
                return anchor
    return _sampled(problem) if problem.layout.dense else None


def _sampled(problem: Problem) -> Anchor | None:
    """Use a fitted proposal, or chains if that fits poorly. Returns None if both fail."""
    target = problem.landscape.target
    if problem.landscape.modes.failures or problem.modes.unconverged or problem.winds:
        return None
    # The anchor begins with few draws, but its proposal is judged as that of any fit is.
    weighed = importance.estimate(problem, precise=False)
    result = problem.vetted(weighed)
    if not {"rounding", "bounds"} <= {*result.checks}:  # no other sampler mends the model's digits
        return None
    found = result.diagnostics
    share = found["ess"] * found["modes"] / found["evaluations"]
    if not result.reliable or share < 3 * LEAST_EFFECTIVE_SHARE:
        return _from_chains(problem)
    mixture, sobol = weighed.fit.proposal, SobolNormals(target.dim, REPLICATES, problem.rng)

    def source(count: int) -> tuple[Floats, Floats]:
        points, log_weights = mixture.weigh(target, np.hstack([*sobol.take(count)]))
        return problem.as_written(points), log_weights

    points, log_weights = source(FIRST_DRAWS)
    log_z = float(log_mean_exp(log_weights))
    return Anchor(
        points,
        log_weights,
        log_z,
        replicate_error(log_weights),
        problem.modes.left_out,
        source,
        modes=len(mixture.components),
    )


def grid_anchor(problem: Problem) -> Anchor | None:
    """The groups are interleaved coarser lattices. Returns None if no small grid will do."""
    dim, nodes = problem.target.dim, _FIRST_NODES[problem.target.dim]
    found = quadrature.integrate(
        problem.target,
        problem.modes.found,
        nodes,
        problem.goal / 8,
        32 * nodes**dim,
        problem.report,
    )
    log_z = float(logsumexp(found.log_mass))
    points = found.points.reshape(*found.log_mass.shape, dim)
    failures = [*found.failures, *problem.modes.failures]
    draws = found.points[resample(found.log_mass, 1024, problem.rng)]
    failures += chain(*problem.check_digits(problem.target, draws)[1].values())
    if failures or not found.error <= problem.goal / 2:
        return None
    edge = np.pad(np.zeros(np.subtract(found.log_mass.shape, 2), bool), 1, constant_values=True)
    beyond = np.log(quadrature.STRETCH / found.mesh.spacing.min())
    lattices = np.tensordot(_STRIDES[:dim], np.indices(found.log_mass.shape), 1) % _LATTICES
    groups = [
        (points[lattices == k], found.log_mass[lattices == k] + np.log(_LATTICES))
        for k in range(_LATTICES)
    ]
    groups.append((points[edge], found.log_mass[edge] + beyond))
    length = max(log_mass.size for _, log_mass in groups)
    anchor = Anchor(
        np.zeros((len(groups), length, dim)),
        np.full((len(groups), length), -np.inf),
        log_z,
        found.error,
        grid=found.mesh,
    )
    for group, (nodes_of, log_mass) in enumerate(groups):
        anchor.points[group] = np.resize(nodes_of, (length, dim))
        anchor.log_weights[group, : log_mass.size] = log_mass.ravel() + np.log(length)
    return anchor
