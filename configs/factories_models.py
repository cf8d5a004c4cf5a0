"""Two coin factories as one hierarchical model."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array


def factories(y: Array, modes: tuple[float, ...] = (0.25, 0.75), concentration: float = 12) -> None:
    """Pick a factory m, let it mint a coin with the bias theta, and flip that coin."""
    m = numpyro.sample("m", dist.Categorical(logits=jnp.zeros(len(modes))))
    omega = jnp.asarray(modes)[m]
    a, b = omega * (concentration - 2) + 1, (1 - omega) * (concentration - 2) + 1
    theta = numpyro.sample("theta", dist.Beta(a, b))
    with numpyro.plate("flips", len(y)):
        numpyro.sample("y", dist.Bernoulli(theta), obs=y)
