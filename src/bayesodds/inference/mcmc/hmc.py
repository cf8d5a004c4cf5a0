"""Hamiltonian Monte Carlo for many chains in lock step, in a transport's normal coordinates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from bayesodds.inference.proposals.transport import Transport
from bayesodds.numerics.compiling import compiled
from bayesodds.targets.target import Target

BLOCK = 32  # iterations in one compiled loop
GRADIENT_COST = 3.0  # in evaluations of the density


class Tuning(NamedTuple):
    """`gain` is the rate at which the step moves toward `acceptance`; zero when sampling."""

    step: Any
    duration: Any
    most_steps: Any
    acceptance: Any
    gain: Any

    def plan(self, key: Array, chains: int) -> tuple[Array, Array]:
        """Return one iteration's number of leaps, and each chain's step or steps."""
        jitter = jax.random.uniform(key, (chains + 1,))
        duration = self.duration * (0.7 + 0.6 * jitter[0])
        leaps = jnp.clip(jnp.ceil(duration / self.step), 1, self.most_steps).astype(int).max()
        # An occasional short step lets a chain leave a tight corner.
        shortening = jnp.minimum(1.0, 4 * jitter[1:])
        return leaps, jnp.tensordot(shortening, jnp.minimum(self.step, duration / leaps), 0)

    def adapted(self, accepted: Array, iteration: Array) -> Tuning:
        """Return the tuning after an iteration with this mean acceptance rate."""
        change = self.gain * (accepted - self.acceptance) / jnp.sqrt(1 + iteration / 4)
        return self._replace(step=jnp.minimum(self.step * jnp.exp(change), 1.0))


FIRST_TUNING = Tuning(step=0.3, duration=np.pi / 2, most_steps=12, acceptance=0.8, gain=1.5)


class Block(NamedTuple):
    """Leading axes are (iteration, chain), but `step` is final and `leaps` a total a chain."""

    normals: Float[Any, "iteration chain dim"]
    divergent: Bool[Any, "iteration chain"]
    step: Float[Any, ""]
    leaps: Int[Any, ""]


def start(normals: Array, log_density: Callable[[Array], Array]) -> Any:
    """Return one chain's state."""
    from blackjax.mcmc import hmc

    return hmc.init(normals, log_density)


def transition(
    key: Array, state: Any, log_density: Callable[[Array], Array], step: Array, leaps: Array
) -> tuple[Any, Any]:
    """Return one chain's next state, and BlackJAX's account of the move."""
    from blackjax.mcmc import hmc

    return hmc.build_kernel()(key, state, log_density, step, jnp.ones(len(state.position)), leaps)


@compiled("quick")
def run_block(
    target: Target, transport: Transport, normals: Array, tuning: Tuning, seed: Array
) -> Block:
    """Advance every chain by BLOCK iterations."""

    def log_density(z: Array) -> Array:
        point, log_jacobian = transport.forward(z)
        return target.log_joint(point) + log_jacobian

    def iterate(carry: tuple[Any, Tuning], inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        (states, tuning), (key, index) = carry, inputs
        key, jitter_key = jax.random.split(key)
        leaps, steps = tuning.plan(jitter_key, len(normals))

        def move(chain_key: Array, state: Any, chain_step: Array) -> tuple[Any, Array, Array]:
            state, info = transition(chain_key, state, log_density, chain_step, leaps)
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
        return (states, tuning.adapted(accepted.mean(), index)), (states.position, divergent, leaps)

    states = target.map(lambda z: start(z, log_density), normals)
    inputs = (jax.random.split(jax.random.key(seed), BLOCK), jnp.arange(BLOCK))
    (_, tuning), (visited, divergent, leaps) = jax.lax.scan(iterate, (states, tuning), inputs)
    return Block(visited, divergent, tuning.step, leaps.sum())
