"""Deaths by horse kick, for each corps and year. The corps are numbered from 0."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

CORPS = 14


def _observe(deaths: Array, log_rate: Array) -> None:
    with numpyro.plate("corps_years", len(deaths)):
        numpyro.sample("deaths", dist.Poisson(jnp.exp(log_rate)), obs=deaths)


def corps_differ(
    deaths: Array, corps: Array, mean_scale: float = 1.0, spread_scale: float = 0.5
) -> None:
    """Each corps has its own log rate, from a normal population with a mean and a spread."""
    mean = numpyro.sample("mean", dist.Normal(0.0, mean_scale))
    spread = numpyro.sample("spread", dist.HalfNormal(spread_scale))
    with numpyro.plate("all_corps", CORPS):
        log_rates = numpyro.sample("log_rates", dist.Normal(mean, spread))
    _observe(deaths, log_rates[corps])


def corps_alike(deaths: Array, mean_scale: float = 1.0) -> None:
    _observe(deaths, numpyro.sample("mean", dist.Normal(0.0, mean_scale)))
