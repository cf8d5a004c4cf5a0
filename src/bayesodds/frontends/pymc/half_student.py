"""The half-Student distribution, which is Bambi's default for a scale. NumPyro has none."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.util import validate_sample


class HalfStudentT(dist.Distribution):
    support = dist.constraints.positive
    pytree_data_fields = ("whole",)

    def __init__(self, df: Any, scale: Any) -> None:
        self.whole = dist.StudentT(df, 0.0, scale)
        super().__init__(self.whole.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.abs(self.whole.sample(key, sample_shape))

    @validate_sample
    def log_prob(self, value: Any) -> Array:
        return self.whole.log_prob(value) + jnp.log(2.0)
