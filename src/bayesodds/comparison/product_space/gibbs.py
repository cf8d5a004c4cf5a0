"""`gibbs`: sample the index, and the active model's parameters, with NumPyro's DiscreteHMCGibbs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.distribution import validation_enabled
from numpyro.infer import HMC, DiscreteHMCGibbs

from bayesodds.comparison.product_space.component import Component, ComponentState, State
from bayesodds.inference.mcmc.hmc import Tuning
from bayesodds.numerics.batches import map_rows
from bayesodds.numerics.pytree_switch import PytreeSwitch
from bayesodds.numerics.scope import on_a_cpu

_LOOP_COST = 2e4  # nanoseconds that one chain on its own adds to an evaluation


def _position_of(positions: ComponentState, index: Array) -> ComponentState:
    return jax.tree.map(lambda part: part[index], positions)


@jax.custom_jvp
def _gain(components: PytreeSwitch, index: Array, position: ComponentState, shift: Array) -> Array:
    """Return the rise in the active model's log posterior when it moves from `position` by `shift`.

    Only HMC moves, and it always asks for the gradient too, which the rule below supplies. The
    index's update sees a shift of 0, and so evaluates no model.
    """
    return jnp.where(shift.any(), jnp.nan, 0.0)


@_gain.defjvp
def _gain_and_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    components, index, position, shift = primals
    height, slope = components.apply(
        index, lambda component: component.slope_at(position.mode, position.normals + shift)
    )
    gain = jnp.where(jnp.isfinite(height), height - position.height, -jnp.inf)
    return jnp.where(shift.any(), gain, 0.0), slope @ tangents[-1]


def _product_space(components: PytreeSwitch, positions: ComponentState, steps: Array) -> None:
    """The NumPyro model: the index, and how far its model moves from `positions`, in steps.

    Where `move` is 0 the index has its full conditional. Given the index, `move` follows that
    model's posterior. The inactive models stay put, as their conditionals are drawn from directly.
    """
    index = numpyro.sample("index", dist.Categorical(logits=positions.log_ratio))
    position = _position_of(positions, index)
    move = numpyro.sample(
        "move", dist.Normal(jnp.zeros_like(position.normals)).to_event().mask(False)
    )
    numpyro.factor("posterior", _gain(components, index, position, steps[index] * move))


def _update(
    components: PytreeSwitch,
    leaps: Array,
    key: Array,
    index: Array,
    positions: ComponentState,
    steps: Array,
) -> tuple[Array, ComponentState, Array]:
    """Advance one chain. Returns the index, that model's new state and HMC's acceptance rate."""
    kernel_key, hop_key = jax.random.split(key)
    inner = HMC(
        partial(_product_space, components, positions, steps),
        trajectory_length=leaps.astype(float),
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )
    kernel = DiscreteHMCGibbs(inner)
    at_rest = {"index": index, "move": jnp.zeros(positions.normals.shape[-1])}
    with validation_enabled(False):
        state = kernel.sample(kernel.init(kernel_key, 0, at_rest, (), {}), (), {})
    index = state.z["index"]
    position = _position_of(positions, index)

    def finish(component: Component) -> ComponentState:
        landed = component.land(position, position.normals + steps[index] * state.z["move"])
        return component.hop(hop_key, landed) if component.has_several_modes else landed

    return index, components.apply(index, finish), state.hmc_state.accept_prob


def _chains_at_once(components: PytreeSwitch) -> int:
    """Chains in lock step must each evaluate every kind of model, on their own copy of its data."""
    targets = [stack.target for stack in components.stacks]
    if on_a_cpu() and sum(target.cost for target in targets) > _LOOP_COST:
        return 1
    copied = sum(leaf.size // len(leaf) for leaf in jax.tree.leaves(components.stacks))
    return max(min(*(target.batch for target in targets), 2**27 // copied), 1)


def advance(
    key: Array, components: PytreeSwitch, state: State, offers: ComponentState, tuning: Tuning
) -> tuple[State, Array, Array]:
    """Run one iteration. Returns acceptance rates and their weights, by (model, chain)."""
    models, chains = state.positions.log_ratio.shape
    plan_key, move_key = jax.random.split(key)
    leaps, steps = tuning.plan(plan_key, chains)
    numbers = jnp.arange(models)[:, None]
    positions = state.positions.unless(numbers != state.index, offers)
    by_chain = jax.tree.map(lambda part: part.swapaxes(0, 1), positions)
    index, moved, accepted = map_rows(
        partial(_update, components, leaps),
        (jax.random.split(move_key, chains), state.index, by_chain, steps),
        _chains_at_once(components),
    )
    active = numbers == index
    positions = positions.unless(active, jax.tree.map(lambda part: part[None], moved))
    return State(index, positions), jnp.where(active, accepted, 0.0), active.astype(float)
