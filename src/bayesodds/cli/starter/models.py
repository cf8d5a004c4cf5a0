"""The models of experiment.toml: ordinary NumPyro functions.

Each gets, by name, the data that it takes. Every prior must be proper, and its width matters:
a vague one counts against its model.
"""

import numpyro
import numpyro.distributions as dist
from jax import Array


def line(x: Array, y: Array, slope_scale: float) -> None:
    slope = numpyro.sample("slope", dist.Normal(0.0, slope_scale))
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 1.0))
    noise = numpyro.sample("noise", dist.HalfNormal(1.0))
    numpyro.sample("y", dist.Normal(intercept + slope * x, noise), obs=y)


def flat(y: Array) -> None:
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 1.0))
    noise = numpyro.sample("noise", dist.HalfNormal(1.0))
    numpyro.sample("y", dist.Normal(intercept, noise), obs=y)
