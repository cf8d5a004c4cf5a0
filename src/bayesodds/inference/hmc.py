"""Hamiltonian Monte Carlo for many chains in lock step, in a transport's normal coordinates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.inference.transport import Transport
from bayesodds.model.target import Target

BLOCK = 32  # iterations in one compiled loop


class Tuning(NamedTuple):
    """`gain` is the rate at which the step moves toward `acceptance`; zero when sampling."""

    step: Any
    duration: Any
    most_steps: Any
    acceptance: Any
    gain: Any


class Block(NamedTuple):
    """Leading axes are (iteration, chain), but `step` is final and `leaps` a total a chain."""

    normals: Any
    divergent: Any
    step: Any
    leaps: Any


@jax.jit
def run_block(
    target: Target, transport: Transport, normals: Array, tuning: Tuning, seed: Array
) -> Block:
    """Advance every chain by BLOCK iterations."""
    from blackjax.mcmc import hmc

    kernel, unit_mass = hmc.build_kernel(), jnp.ones(target.dim)

    def log_density(z: Array) -> Array:
        point, log_jacobian = transport.forward(z)
        return target.log_joint(point) + log_jacobian

    def iterate(carry: tuple[Any, Array], inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        (states, step), (key, index) = carry, inputs
        key, jitter_key = jax.random.split(key)
        jitter = jax.random.uniform(jitter_key, (len(normals) + 1,))
        duration = tuning.duration * (0.7 + 0.6 * jitter[0])
        leaps = jnp.clip(jnp.ceil(duration / step), 1, tuning.most_steps).astype(int)
        # An occasional short step lets a chain leave a tight corner.
        steps = jnp.minimum(step, duration / leaps) * jnp.minimum(1.0, 4 * jitter[1:])

        def move(chain_key: Array, state: Any, chain_step: Array) -> tuple[Any, Array, Array]:
            state, info = kernel(chain_key, state, log_density, chain_step, unit_mass, leaps)
            end = info.proposal
            # Stepping over an edge of the support is a plain rejection, whatever the step size.
            left = (end.logdensity == -jnp.inf) & (
                jnp.abs(end.position - state.position).max() < 10
            )
            return (
                state,
                jnp.where(left, tuning.acceptance, info.acceptance_rate),
                info.is_divergent & ~left,
            )

        states, accepted, divergent = target.map(
            move, jax.random.split(key, len(normals)), states, steps
        )
        change = tuning.gain * (accepted.mean() - tuning.acceptance) / jnp.sqrt(1 + index / 4)
        return (states, jnp.minimum(step * jnp.exp(change), 1.0)), (
            states.position,
            divergent,
            leaps,
        )

    states = target.map(lambda z: hmc.init(z, log_density), normals)
    inputs = (jax.random.split(jax.random.key(seed), BLOCK), jnp.arange(BLOCK))
    (_, step), (visited, divergent, leaps) = jax.lax.scan(iterate, (states, tuning.step), inputs)
    return Block(visited, divergent, step, leaps.sum())
