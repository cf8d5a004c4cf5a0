"""Success rates of several groups. The first model is the second with all its rates equal."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array


def _observe(successes: Array, trials: int, rates: Array) -> None:
    with numpyro.plate("counts", len(successes)):
        numpyro.sample("successes", dist.Binomial(trials, rates), obs=successes)


def shared_rate(successes: Array, trials: int) -> None:
    rate = numpyro.sample("rate", dist.Beta(1.0, 1.0))
    _observe(successes, trials, numpyro.deterministic("rates", jnp.full(len(successes), rate)))


def rate_per_group(successes: Array, trials: int) -> None:
    with numpyro.plate("groups", len(successes)):
        rates = numpyro.sample("rates", dist.Beta(1.0, 1.0))
    _observe(successes, trials, rates)
