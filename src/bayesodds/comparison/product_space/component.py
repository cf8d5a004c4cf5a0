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
from jaxtyping import Float, Int

from bayesodds.inference.proposals.protocol import proposal_density
from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.pytree_switch import PytreeSwitch
from bayesodds.targets.target import Target

_FAR = 1e30  # stands for an infinite log ratio, whose differences would be NaN


class ComponentState(NamedTuple):
    """A model's parameters, padded to the width that all models share.

    `normals` are their coordinates under the proposal of the nearest `mode`, and `height` is the
    log posterior density in those coordinates.
    """

    point: Float[Any, "*batch width"]
    normals: Float[Any, "*batch width"]
    mode: Int[Any, "*batch"]
    height: Float[Any, "*batch"]
    log_ratio: Float[Any, "*batch"]

    def unless(self, condition: Array, other: ComponentState) -> ComponentState:
        """Return this state, or the other where the condition holds."""

        def choose(mine: Array, theirs: Array) -> Array:
            extra = tuple(range(jnp.ndim(condition), jnp.ndim(mine)))
            return jnp.where(jnp.expand_dims(condition, extra), theirs, mine)

        return jax.tree.map(choose, self, other)


class State(NamedTuple):
    """The index of each chain, and states with the leading axes (model, chain)."""

    index: Int[Any, " chain"]
    positions: ComponentState


def _light(proposal: Transport) -> Transport:
    """Stretched tails would bend the trajectories."""
    return proposal._replace(tails=None)


class Component(NamedTuple):
    """`proposals` has one for each mode, or is None for a model without parameters.

    `pseudo_prior(target, point)` is a log density. None stands for the proposals themselves.
    """

    target: Target
    proposals: PytreeSwitch | None
    pseudo_prior: Callable[[Target, Array], Array] | None
    log_weight: Any

    @property
    def has_several_modes(self) -> bool:
        return self.proposals is not None and self.proposals.size > 1

    def locate(self, padded: Array, offered: Any = np.False_) -> ComponentState:
        """Return the state at a point. One that was `offered` came from the pseudo-prior."""
        point, blank = padded[: self.target.dim], jnp.zeros_like(padded)
        log_joint = self.target.log_joint(point)
        if self.proposals is None:
            return ComponentState(
                blank, blank, jnp.zeros((), int), log_joint, self.log_weight + log_joint
            )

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
        usable = (log_joint > -jnp.inf) & ((log_pseudo > -jnp.inf) | ~offered)
        return ComponentState(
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

    def _position_at(self, mode: Array, normals: Array) -> ComponentState:
        point = self._forward(mode, normals)[0]
        return self.locate(jnp.zeros_like(normals).at[: len(point)].set(point))

    def land(self, position: ComponentState, normals: Array) -> ComponentState:
        """Return the state where a trajectory from `position` ended."""
        if self.proposals is None:
            return position
        end = self._position_at(position.mode, normals)
        # From nearer another mode the way back would use other coordinates.
        return position.unless(
            (normals != position.normals).any() & (end.mode == position.mode), end
        )

    def hop(self, key: Array, position: ComponentState) -> ComponentState:
        """Try the same place in another mode. The move is reversible under the posterior."""
        assert self.proposals is not None
        choice, chance = jax.random.uniform(key, (2,))
        mode = (choice * self.proposals.size).astype(int)
        end = self._position_at(mode, position.normals)
        return position.unless(
            (end.mode == mode) & (jnp.log(chance) < end.height - position.height), end
        )
