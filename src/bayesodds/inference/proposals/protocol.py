"""What the importance sampler asks of a proposal, and what follows from that for any proposal."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.numerics.arrays import PerDraw, Point, Points, Rows, Scalar, namespace
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.compiling import Compiled, compiled
from bayesodds.numerics.weights import Floats
from bayesodds.targets.layout import Layout


class Scored(NamedTuple):
    """Points, the gradient of the log density at each, and their log weights."""

    points: Rows
    scores: Rows
    log_weights: PerDraw

    def usable(self) -> Scored:
        """Give no weight to draws that overflowed or hardly count, and make them finite."""
        xp = namespace(*self)
        good = xp.isfinite(self.points).all(axis=1) & (xp.abs(self.scores) < 1e100).all(axis=1)
        log_weights = xp.where(good, self.log_weights, -np.inf)
        good &= log_weights > log_weights.max() - 100
        points, scores = (
            xp.where(good[:, None], part, part[log_weights.argmax()]) for part in self[:2]
        )
        return Scored(points, scores, xp.where(good, log_weights, -np.inf))


class Proposal(Protocol):
    """An invertible map from standard normals to a target's points. It is a pytree.

    Every method can be traced, and so mapped over a batch of targets with `vmap`.
    """

    def forward(self, z: Point, /) -> tuple[Point, Scalar]:
        """Return the point for one vector of normals, and the log Jacobian."""

    def inverse(self, point: Point, /) -> tuple[Point, Scalar]:
        """Return the normals for one point, and the log Jacobian of `forward` there."""

    def with_heavy_tails(self) -> Self:
        """Return the form to draw from, under which importance weights stay bounded."""

    def fitted(self, layout: Layout, draws: Scored, /) -> Self:
        """Return a better proposal, given weighted draws from this one with its heavy tails."""


def proposal_density(normals: Array, log_jacobian: Array) -> Array:
    """Return the log density of the point that a proposal makes of these normals."""
    value = -(normals**2 + np.log(2 * np.pi)).sum(axis=-1) / 2 - log_jacobian
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)


def log_ratio(log_joint: PerDraw, log_proposal: PerDraw) -> PerDraw:
    """Return log weights. A point so far out that the proposal overflowed has none."""
    xp = namespace(log_joint, log_proposal)
    finite = xp.isfinite(log_proposal)
    return xp.where(finite, log_joint - xp.where(finite, log_proposal, 0.0), -np.inf)


@compiled("quick")
def draw(proposal: Proposal, normals: Rows) -> tuple[Rows, PerDraw]:
    """Return the points for rows of normals, and the proposal's log density at each."""
    points, log_jacobian = jax.vmap(proposal.forward)(normals)
    return points, proposal_density(normals, log_jacobian)


@compiled("quick")
def locate(proposal: Proposal, points: Rows) -> tuple[Rows, PerDraw]:
    """Return the normals for rows of points, and the proposal's log density at each."""
    normals, log_jacobian = jax.vmap(proposal.inverse)(points)
    return normals, proposal_density(normals, log_jacobian)


def _on_host(function: Compiled, proposal: Proposal, rows: Points) -> Any:
    return in_batches(partial(function, jax.device_put(proposal)), rows, batch_size(rows.shape[1]))


# The same two, for any number of NumPy rows.
push: Callable[[Proposal, Points], tuple[Points, Floats]] = partial(_on_host, draw)
pull: Callable[[Proposal, Points], tuple[Points, Floats]] = partial(_on_host, locate)
