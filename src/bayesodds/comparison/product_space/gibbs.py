"""`gibbs`: sample the index, and the active model's parameters, with NumPyro's DiscreteHMCGibbs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.distribution import validation_enabled
from numpyro.infer import HMC, DiscreteHMCGibbs

from bayesodds.comparison.product_space.rival import Rival, Spot, State
from bayesodds.inference.hmc import Tuning
from bayesodds.numerics.batches import map_rows
from bayesodds.numerics.scope import find_device
from bayesodds.numerics.shelf import Shelf

_LOOP_COST = 2e4  # nanoseconds that one chain on its own adds to an evaluation


def _spot_of(spots: Spot, index: Array) -> Spot:
    return jax.tree.map(lambda part: part[index], spots)


@jax.custom_jvp
def _gain(rivals: Shelf, index: Array, spot: Spot, shift: Array) -> Array:
    """Return the rise in the active model's log posterior when it moves from `spot` by `shift`.

    Only HMC moves, and it always asks for the gradient too, which the rule below supplies. The
    index's update sees a shift of 0, and so evaluates no model.
    """
    return jnp.where(shift.any(), jnp.nan, 0.0)


@_gain.defjvp
def _gain_and_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    rivals, index, spot, shift = primals
    height, slope = rivals.apply(
        index, lambda rival: rival.slope_at(spot.mode, spot.normals + shift)
    )
    gain = jnp.where(jnp.isfinite(height), height - spot.height, -jnp.inf)
    return jnp.where(shift.any(), gain, 0.0), slope @ tangents[-1]


def _product_space(rivals: Shelf, spots: Spot, steps: Array) -> None:
    """The NumPyro model: the index, and how far its model moves from `spots`, in steps.

    Where `move` is 0 the index has its full conditional. Given the index, `move` follows that
    model's posterior. The inactive models stay put, as their conditionals are drawn from directly.
    """
    index = numpyro.sample("index", dist.Categorical(logits=spots.log_ratio))
    spot = _spot_of(spots, index)
    move = numpyro.sample("move", dist.Normal(jnp.zeros_like(spot.normals)).to_event().mask(False))
    numpyro.factor("posterior", _gain(rivals, index, spot, steps[index] * move))


def _update(
    rivals: Shelf, leaps: Array, key: Array, index: Array, spots: Spot, steps: Array
) -> tuple[Array, Spot, Array]:
    """Advance one chain. Returns the index, that model's new spot and HMC's acceptance rate."""
    kernel_key, hop_key = jax.random.split(key)
    inner = HMC(
        partial(_product_space, rivals, spots, steps),
        trajectory_length=leaps.astype(float),
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )
    kernel = DiscreteHMCGibbs(inner)
    at_rest = {"index": index, "move": jnp.zeros(spots.normals.shape[-1])}
    with validation_enabled(False):
        state = kernel.sample(kernel.init(kernel_key, 0, at_rest, (), {}), (), {})
    index = state.z["index"]
    spot = _spot_of(spots, index)

    def finish(rival: Rival) -> Spot:
        landed = rival.land(spot, spot.normals + steps[index] * state.z["move"])
        return rival.hop(hop_key, landed) if rival.has_several_modes else landed

    return index, rivals.apply(index, finish), state.hmc_state.accept_prob


def _chains_at_once(rivals: Shelf) -> int:
    """Chains in lock step must each evaluate every kind of model, on their own copy of its data."""
    targets = [stack.target for stack in rivals.stacks]
    on_cpu = find_device("auto").platform == "cpu"
    if on_cpu and sum(target.cost for target in targets) > _LOOP_COST:
        return 1
    copied = sum(leaf.size // len(leaf) for leaf in jax.tree.leaves(rivals.stacks))
    return max(min(*(target.batch for target in targets), 2**27 // copied), 1)


def advance(
    key: Array, rivals: Shelf, state: State, offers: Spot, tuning: Tuning
) -> tuple[State, Array, Array]:
    """Run one iteration. Returns acceptance rates and their weights, by (model, chain)."""
    models, chains = state.spots.log_ratio.shape
    plan_key, move_key = jax.random.split(key)
    leaps, steps = tuning.plan(plan_key, chains)
    numbers = jnp.arange(models)[:, None]
    spots = state.spots.unless(numbers != state.index, offers)
    by_chain = jax.tree.map(lambda part: part.swapaxes(0, 1), spots)
    index, moved, accepted = map_rows(
        partial(_update, rivals, leaps),
        (jax.random.split(move_key, chains), state.index, by_chain, steps),
        _chains_at_once(rivals),
    )
    active = numbers == index
    spots = spots.unless(active, jax.tree.map(lambda part: part[None], moved))
    return State(index, spots), jnp.where(active, accepted, 0.0), active.astype(float)
