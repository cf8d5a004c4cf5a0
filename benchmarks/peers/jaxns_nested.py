# /// script
# requires-python = ">=3.14"
# dependencies = ["jaxns==3.0.0"]
# ///
"""The nested sampler of jaxns, with its defaults."""

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxns.core import NestedSampler
from jaxns.model import Model
from jaxns.priors import Prior
from tensorflow_probability.substrates import jax as tfp

from peers.protocol import STOPWATCH, answer_seeds, read_task
from peers.unit_cube import CubeModels


def main() -> None:
    STOPWATCH.exclude_jax_compilation()
    task = read_task()
    models = CubeModels(jnp, special, tfp.math.igammainv)
    transform, log_likelihood = getattr(models, task.model)(**task.data)

    def prior_model() -> jax.Array:
        cube = tfp.distributions.Uniform(jnp.zeros(task.parameters), jnp.ones(task.parameters))
        return log_likelihood(transform(Prior(cube, name="u").realise()))

    sampler = NestedSampler(Model(prior_model))

    def estimate(seed: int) -> tuple[float, float]:
        result = sampler.run(jax.random.PRNGKey(seed)).to_result()
        return float(result.log_Z_mean), float(result.log_Z_uncert)

    answer_seeds(task, estimate)


if __name__ == "__main__":
    main()
