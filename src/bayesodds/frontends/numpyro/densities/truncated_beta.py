"""A Beta distribution cut to an interval, which NumPyro lacks."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from bayesodds.numerics.beta import BetaKernel


class TruncatedBeta(Distribution):
    """Beta(a, b) on (low, high), renormalised. The parameters are scalars."""

    arg_constraints = {  # noqa: RUF012
        "a": constraints.positive,
        "b": constraints.positive,
        "low": constraints.unit_interval,
        "high": constraints.unit_interval,
    }

    def __init__(self, a: Any, b: Any, low: Any, high: Any) -> None:
        self.a, self.b, self.low, self.high = a, b, low, high
        super().__init__()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def kernel(self) -> BetaKernel:
        return BetaKernel.of(self.a, self.b, (self.low, self.high))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        theta = jax.nn.sigmoid(self.kernel.sample_logits(key, sample_shape))
        return jnp.clip(theta, self.low, self.high)

    @validate_sample
    def log_prob(self, value: Any) -> Array:
        log_theta, log_rest = jnp.log(value), jnp.log1p(-value)
        return self.kernel.log_density(log_theta - log_rest) - log_theta - log_rest
