# /// script
# requires-python = ">=3.14"
# dependencies = ["dynesty==3.2.0"]
# ///
"""dynesty's static nested sampler, with its defaults."""

import numpy as np
from dynesty import NestedSampler
from scipy import special

from peers.protocol import answer_seeds, read_task
from peers.unit_cube import CubeModels


def main() -> None:
    task = read_task()
    models = CubeModels(np, special, special.gammaincinv)
    transform, log_likelihood = getattr(models, task.model)(**task.data)

    def estimate(seed: int) -> tuple[float, float]:
        rng = np.random.default_rng(seed)
        sampler = NestedSampler(log_likelihood, transform, task.parameters, rstate=rng)
        sampler.run_nested(print_progress=False, save_bounds=False)
        return sampler.results.logz[-1], sampler.results.logzerr[-1]

    answer_seeds(task, estimate)


if __name__ == "__main__":
    main()
