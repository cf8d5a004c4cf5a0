"""Paired differences in height, in inches. The effect is their mean in standard deviations."""

import numpyro
import numpyro.distributions as dist
from jax import Array


def _observe(difference: Array, effect: Array | float) -> None:
    sd = numpyro.sample("sd", dist.LogNormal(1.5, 1.0))
    with numpyro.plate("pairs", len(difference)):
        numpyro.sample("difference", dist.Normal(effect * sd, sd), obs=difference)


def some_effect(difference: Array, effect_location: float = 0.0, effect_scale: float = 0.7) -> None:
    _observe(difference, numpyro.sample("effect", dist.Cauchy(effect_location, effect_scale)))


def no_effect(difference: Array) -> None:
    _observe(difference, 0.0)
