"""Logistic regression for the Pima diabetes data."""

import numpyro
import numpyro.distributions as dist
from jax import Array


def logistic(x: Array, y: Array, predictors: int, scale: float = 10.0) -> None:
    """Regress y on the first `predictors` columns of x, with N(0, scale) coefficients."""
    intercept = numpyro.sample("intercept", dist.Normal(0.0, scale))
    with numpyro.plate("predictors", predictors):
        slopes = numpyro.sample("slopes", dist.Normal(0.0, scale))
    with numpyro.plate("women", len(y)):
        numpyro.sample("y", dist.Bernoulli(logits=intercept + x[:, :predictors] @ slopes), obs=y)
