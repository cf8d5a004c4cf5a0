"""`enumerate`: sample the parameters of all models with the index summed out."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.comparison.product_space.rival import Rival, Spot, State
from bayesodds.inference import hmc
from bayesodds.numerics.shelf import Shelf


def _update(
    rival: Rival, leaps: Array, key: Array, spot: Spot, offer: Spot, rest: Array, step: Array
) -> tuple[Spot, Array, Array]:
    """Move one model's parameters. Their density is q (r + exp(rest)), given all the others.

    Returns the new spot, HMC's acceptance rate, and how much that rate matters.
    """
    chance_key, glide_key, hop_key = jax.random.split(key, 3)
    log_chances = jnp.log(jax.random.uniform(chance_key, (3,)))

    def log_share(at: Spot) -> Array:
        """Return log r / (r + exp(rest)), plus `rest`. Taking that off could swamp the digits."""
        return jnp.minimum(at.log_ratio, rest) - jax.nn.softplus(-jnp.abs(at.log_ratio - rest))

    def corrected(log_chance: Array, before: Spot, after: Spot) -> Spot:
        """Turn a move that keeps the model's own posterior, q r, into one that keeps the sum."""
        return before.unless(log_chance < log_share(before) - log_share(after), after)

    rise = jnp.logaddexp(offer.log_ratio, rest) - jnp.logaddexp(spot.log_ratio, rest)
    spot = spot.unless(log_chances[0] < rise, offer)
    share, dim = jax.nn.sigmoid(spot.log_ratio - rest), rival.target.dim
    height = partial(rival.height_at, spot.mode)
    end, info = hmc.transition(
        glide_key, hmc.start(spot.normals[:dim], height), height, step, leaps
    )
    spot = corrected(
        log_chances[1], spot, rival.land(spot, spot.normals.at[:dim].set(end.position))
    )
    if rival.has_several_modes:
        spot = corrected(log_chances[2], spot, rival.hop(hop_key, spot))
    return spot, info.acceptance_rate, share


def advance(
    key: Array, rivals: Shelf, state: State, offers: Spot, tuning: hmc.Tuning
) -> tuple[State, Array, Array]:
    """Update each model in turn. Returns acceptance rates and their weights, by (model, chain)."""
    models, chains = state.spots.log_ratio.shape

    def visit(log_ratios: Array, inputs: tuple) -> tuple[Array, Any]:
        model, key, spots, offers, tuning = inputs
        plan_key, move_key = jax.random.split(key)
        leaps, steps = tuning.plan(plan_key, chains)
        rest = jax.nn.logsumexp(log_ratios.at[model].set(-jnp.inf), axis=0)

        def update_all(rival: Rival) -> tuple[Spot, Array, Array]:
            if rival.proposals is None:
                return spots, jnp.zeros(chains), jnp.zeros(chains)
            keys = jax.random.split(move_key, chains)
            return rival.target.map(
                partial(_update, rival, leaps), keys, spots, offers, rest, steps
            )

        result = rivals.apply(model, update_all)
        return log_ratios.at[model].set(result[0].log_ratio), result

    index_key, sweep_key = jax.random.split(key)
    turns = (jnp.arange(models), jax.random.split(sweep_key, models), state.spots, offers, tuning)
    log_ratios, (spots, accepted, shares) = jax.lax.scan(visit, state.spots.log_ratio, turns)
    # The index is drawn only to be reported: no later move looks at it.
    return State(jax.random.categorical(index_key, log_ratios, axis=0), spots), accepted, shares
