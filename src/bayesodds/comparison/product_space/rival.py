"""One model as the product space sees it.

With f its likelihood x prior, q its pseudo-prior and w its weight, let r = w f / q. The joint
density of the index m and all the parameters is r_m times the product of every q. So, given the
parameters, the index has probabilities in proportion to the r's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.inference.transport import Transport, proposal_density
from bayesodds.model.target import Target
from bayesodds.numerics.shelf import Shelf

_FAR = 1e30  # stands for an infinite log ratio, whose differences would be NaN


class Spot(NamedTuple):
    """A model's parameters, padded to the width that all models share.

    `normals` are their coordinates under the proposal of the nearest `mode`, and `height` is the
    log posterior density in those coordinates.
    """

    point: Any
    normals: Any
    mode: Any
    height: Any
    log_ratio: Any

    def unless(self, condition: Array, other: "Spot") -> "Spot":
        """Return this spot, or the other where the condition holds."""

        def choose(mine: Array, theirs: Array) -> Array:
            extra = tuple(range(jnp.ndim(condition), jnp.ndim(mine)))
            return jnp.where(jnp.expand_dims(condition, extra), theirs, mine)

        return jax.tree.map(choose, self, other)


class State(NamedTuple):
    """The index of each chain, and spots with the leading axes (model, chain)."""

    index: Any
    spots: Spot


def _light(proposal: Transport) -> Transport:
    """Stretched tails would bend the trajectories."""
    return proposal._replace(tails=None)


class Rival(NamedTuple):
    """`proposals` has one for each mode, or is None for a model without parameters.

    `pseudo_prior(target, point)` is a log density. None stands for the proposals themselves.
    """

    target: Target
    proposals: Shelf | None
    pseudo_prior: Callable[[Target, Array], Array] | None
    log_weight: Any

    @property
    def has_several_modes(self) -> bool:
        return self.proposals is not None and self.proposals.size > 1

    def locate(self, padded: Array, offered: bool = False) -> Spot:
        """Return the spot at a point. One that was `offered` came from the pseudo-prior."""
        point, blank = padded[: self.target.dim], jnp.zeros_like(padded)
        log_joint = self.target.log_joint(point)
        if self.proposals is None:
            return Spot(blank, blank, jnp.zeros((), int), log_joint, self.log_weight + log_joint)

        def look_from(proposal: Transport) -> tuple[Array, Array, Array, Array]:
            light = _light(proposal).inverse(point)
            return *light, proposal_density(*light), proposal_density(*proposal.inverse(point))

        normals, log_jacobians, nearness, log_proposals = self.proposals.map(look_from)
        mode = nearness.argmax()
        if self.pseudo_prior is None:
            log_pseudo = jax.nn.logsumexp(log_proposals) - np.log(self.proposals.size)
        else:
            log_pseudo = self.pseudo_prior(self.target, point)
        log_ratio = jnp.clip(self.log_weight + log_joint - log_pseudo, -_FAR, _FAR)
        # An offer that its own density rules out has merely overflowed.
        usable = (log_joint > -jnp.inf) & ((log_pseudo > -jnp.inf) | (not offered))
        return Spot(
            padded,
            blank.at[: len(point)].set(normals[mode]),
            mode,
            log_joint + log_jacobians[mode],
            jnp.where(usable, log_ratio, -_FAR),
        )

    def _forward(self, mode: Array, normals: Array) -> tuple[Array, Array]:
        assert self.proposals is not None
        return self.proposals.apply(mode, lambda p: _light(p).forward(normals[: self.target.dim]))

    def height_at(self, mode: Array, normals: Array) -> Array:
        """Return the log posterior density in a mode's coordinates."""
        if self.proposals is None:
            return self.target.log_joint(normals[:0])
        point, log_jacobian = self._forward(mode, normals)
        return self.target.log_joint(point) + log_jacobian

    @jax.jit  # traced once, though a kernel calls it from several places
    def slope_at(self, mode: Array, normals: Array) -> tuple[Array, Array]:
        """Return the height and its gradient."""
        return jax.value_and_grad(partial(self.height_at, mode))(normals)

    def _spot_at(self, mode: Array, normals: Array) -> Spot:
        point = self._forward(mode, normals)[0]
        return self.locate(jnp.zeros_like(normals).at[: len(point)].set(point))

    def land(self, spot: Spot, normals: Array) -> Spot:
        """Return the spot where a trajectory from `spot` ended."""
        if self.proposals is None:
            return spot
        end = self._spot_at(spot.mode, normals)
        # From nearer another mode the way back would use other coordinates.
        return spot.unless((normals != spot.normals).any() & (end.mode == spot.mode), end)

    def hop(self, key: Array, spot: Spot) -> Spot:
        """Try the same place in another mode. The move is reversible under the posterior."""
        assert self.proposals is not None
        choice, chance = jax.random.uniform(key, (2,))
        mode = (choice * self.proposals.size).astype(int)
        end = self._spot_at(mode, spot.normals)
        return spot.unless((end.mode == mode) & (jnp.log(chance) < end.height - spot.height), end)
