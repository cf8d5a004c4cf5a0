"""Repeated measurements of one quantity, with light-tailed or heavy-tailed noise."""

import numpyro
import numpyro.distributions as dist
from jax import Array


def _centre_and_scale() -> tuple[Array, Array]:
    centre = numpyro.sample("centre", dist.Normal(0.0, 10.0))
    return centre, numpyro.sample("scale", dist.LogNormal(0.0, 1.0))


def normal(y: Array) -> None:
    numpyro.sample("y", dist.Normal(*_centre_and_scale()), obs=y)


def student_t(y: Array, degrees_of_freedom: float = 3.0) -> None:
    numpyro.sample("y", dist.StudentT(degrees_of_freedom, *_centre_and_scale()), obs=y)
