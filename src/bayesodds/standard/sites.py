"""The NumPyro sites that the tests' models share."""

import math
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

Region = tuple[tuple[float, float], ...]  # intervals. With none, the effect is 0
_SHARED = {"shared_improper": True}


def flat(name: str) -> Any:
    return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, (), ()), infer=_SHARED)


def jeffreys(name: str) -> Any:
    """Return a standard deviation whose prior is 1 / sigma."""
    positive = dist.ImproperUniform(dist.constraints.positive, (), ())
    sigma = numpyro.sample(name, positive, infer=_SHARED)
    numpyro.factor(f"{name}_prior", -jnp.log(sigma))
    return sigma


def _cut(name: str, prior: Any, low: float, high: float) -> Any:
    ends = {key: end for key, end in (("low", low), ("high", high)) if math.isfinite(end)}
    return numpyro.sample(name, dist.TruncatedDistribution(prior, **ends) if ends else prior)


def effect(name: str, prior: Any, region: Region) -> Any:
    """Return an effect whose prior is cut to the region and renormalised."""
    if len(region) < 2:
        return _cut(name, prior, *region[0]) if region else numpyro.deterministic(name, 0.0)
    below, above = prior.cdf(region[0][1]), 1 - prior.cdf(region[1][0])
    side = numpyro.sample(f"{name}_side", dist.Bernoulli(above / (below + above)))
    values = [_cut(f"{name}_{k}", prior, *part) for k, part in enumerate(region)]
    return numpyro.deterministic(name, jnp.where(side, values[1], values[0]))
