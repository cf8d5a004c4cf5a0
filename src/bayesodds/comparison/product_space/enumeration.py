"""`enumerate`: sample the parameters of all models with the index summed out."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.comparison.product_space.component import Component, ComponentState, State
from bayesodds.inference.mcmc import hmc
from bayesodds.numerics.pytree_switch import PytreeSwitch


def _update(
    component: Component,
    leaps: Array,
    key: Array,
    position: ComponentState,
    offer: ComponentState,
    rest: Array,
    step: Array,
) -> tuple[ComponentState, Array, Array]:
    """Move one model's parameters. Their density is q (r + exp(rest)), given all the others.

    Returns the new state, HMC's acceptance rate, and how much that rate matters.
    """
    chance_key, glide_key, hop_key = jax.random.split(key, 3)
    log_chances = jnp.log(jax.random.uniform(chance_key, (3,)))

    def log_share(at: ComponentState) -> Array:
        """Return log r / (r + exp(rest)), plus `rest`. Taking that off could swamp the digits."""
        return jnp.minimum(at.log_ratio, rest) - jax.nn.softplus(-jnp.abs(at.log_ratio - rest))

    def corrected(
        log_chance: Array, before: ComponentState, after: ComponentState
    ) -> ComponentState:
        """Turn a move that keeps the model's own posterior, q r, into one that keeps the sum."""
        return before.unless(log_chance < log_share(before) - log_share(after), after)

    rise = jnp.logaddexp(offer.log_ratio, rest) - jnp.logaddexp(position.log_ratio, rest)
    position = position.unless(log_chances[0] < rise, offer)
    share, dim = jax.nn.sigmoid(position.log_ratio - rest), component.target.dim
    height = partial(component.height_at, position.mode)
    end, info = hmc.transition(
        glide_key, hmc.start(position.normals[:dim], height), height, step, leaps
    )
    position = corrected(
        log_chances[1],
        position,
        component.land(position, position.normals.at[:dim].set(end.position)),
    )
    if component.has_several_modes:
        position = corrected(log_chances[2], position, component.hop(hop_key, position))
    return position, info.acceptance_rate, share


def advance(
    key: Array, components: PytreeSwitch, state: State, offers: ComponentState, tuning: hmc.Tuning
) -> tuple[State, Array, Array]:
    """Update each model in turn. Returns acceptance rates and their weights, by (model, chain)."""
    models, chains = state.positions.log_ratio.shape

    def visit(log_ratios: Array, inputs: tuple) -> tuple[Array, Any]:
        model, key, positions, offers, tuning = inputs
        plan_key, move_key = jax.random.split(key)
        leaps, steps = tuning.plan(plan_key, chains)
        rest = jax.nn.logsumexp(log_ratios.at[model].set(-jnp.inf), axis=0)

        def update_all(component: Component) -> tuple[ComponentState, Array, Array]:
            if component.proposals is None:
                return positions, jnp.zeros(chains), jnp.zeros(chains)
            keys = jax.random.split(move_key, chains)
            return component.target.map(
                partial(_update, component, leaps), keys, positions, offers, rest, steps
            )

        result = components.apply(model, update_all)
        return log_ratios.at[model].set(result[0].log_ratio), result

    index_key, sweep_key = jax.random.split(key)
    turns = (
        jnp.arange(models),
        jax.random.split(sweep_key, models),
        state.positions,
        offers,
        tuning,
    )
    log_ratios, (positions, accepted, shares) = jax.lax.scan(
        visit, state.positions.log_ratio, turns
    )
    # The index is drawn only to be reported: no later move looks at it.
    return State(jax.random.categorical(index_key, log_ratios, axis=0), positions), accepted, shares
