"""L-BFGS (Liu and Nocedal, 1989) as one compiled loop, with optax's update.

A step of rate a along the direction d is accepted if f(x - a d) <= f(x) - 1e-4 a d'grad f(x), which
is Armijo's rule. benchmarks/kernels.py times this beside optax's own line search.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array


def minimise(
    loss: Callable[[Array], Array], start: Array, most_steps: int, tolerance: float
) -> tuple[Array, Array]:
    """Return the best point and its loss. Stops once three steps each gain under `tolerance`.

    The line search is unrolled into the main loop, one evaluation a pass. So the loss
    compiles once, and under vmap no run waits for another's line search.
    """
    lbfgs = optax.scale_by_lbfgs(memory_size=8)

    def step(state: dict[str, Any]) -> dict[str, Any]:
        trial = state["point"] - state["rate"] * state["direction"]
        value, gradient = jax.value_and_grad(loss)(trial)
        gain = state["value"] - value
        accepted = (gain >= 1e-4 * state["rate"] * state["slope"]) & jnp.isfinite(gradient).all()
        direction, memory = lbfgs.update(gradient, state["memory"], trial)
        # Negative curvature spoils the memory. Carry on downhill and forget it. This is optax's
        # first step, written out because a second update is slow to compile.
        downhill = direction @ gradient > 0
        fresh = gradient / jnp.maximum(jnp.linalg.norm(gradient), 1.0)
        empty = lbfgs.init(trial)._replace(count=jnp.int32(1), params=trial, updates=gradient)
        direction, memory = optax.tree.where(downhill, (direction, memory), (fresh, empty))
        moved = {
            "point": trial,
            "value": value,
            "direction": direction,
            "slope": direction @ gradient,
            "memory": memory,
            "rate": jnp.ones(()),
            "stalls": jnp.where(gain < tolerance, state["stalls"] + 1, 0),
            "steps": state["steps"],
        }
        stayed = state | {"rate": state["rate"] * jnp.where(jnp.isfinite(value), 0.3, 0.1)}
        return optax.tree.where(accepted, moved, stayed) | {"steps": state["steps"] + 1}

    def unfinished(state: dict[str, Any]) -> Array:
        return (state["steps"] < most_steps) & (state["stalls"] < 3) & (state["rate"] > 1e-15)

    initial = {
        "point": start,
        "value": jnp.asarray(jnp.inf, float),
        "direction": jnp.zeros_like(start),
        "slope": jnp.zeros(()),
        "memory": lbfgs.init(start),
        "rate": jnp.ones(()),
        "stalls": jnp.zeros((), int),
        "steps": jnp.zeros((), int),
    }
    final = jax.lax.while_loop(unfinished, step, initial)
    return final["point"], final["value"]
