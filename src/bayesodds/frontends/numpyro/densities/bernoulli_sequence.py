"""The likelihood of the Bernoulli families."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import xlog1py, xlogy
from numpyro.distributions import constraints


class BernoulliSequence(dist.Distribution):
    """Trials summarised by their successes. `log_prob` is that of one sequence with this count."""

    arg_constraints = {"probs": constraints.unit_interval}  # noqa: RUF012
    pytree_data_fields = ("probs", "trials")
    support = constraints.nonnegative_integer

    def __init__(self, probs: Any, trials: Any) -> None:
        self.probs, self.trials = probs, trials
        shape = jnp.broadcast_shapes(jnp.shape(probs), jnp.shape(trials))
        super().__init__(shape, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return dist.Binomial(jnp.asarray(self.trials, int), self.probs).sample(key, sample_shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return xlogy(value * 1.0, self.probs) + xlog1py(1.0 * self.trials - value, -self.probs)
