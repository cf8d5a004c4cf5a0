"""NumPyro's NUTS on the very model that bayesodds is given, with its draws bridged in R."""

import json
import subprocess
import sys
from pathlib import Path

import held_out
import jax
import numpy as np
import problems
import research
from numpyro.infer import MCMC, NUTS

from peers.protocol import BRIDGES, STOPWATCH, read_task

MOST_FOR_DENSE_MASS = 30  # parameters; beyond this the warm-up is too short to learn a matrix


def as_columns(site: str, draws: jax.Array) -> jax.Array:
    """The root of a 2 x 2 correlation matrix has one free number: Fisher's z."""
    free = jax.numpy.arctanh(draws[:, 1, 0]) if site.startswith("root_") else draws
    return free.reshape(len(free), -1)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    STOPWATCH.exclude_jax_compilation()
    task = read_task()
    model = (vars(problems) | vars(held_out)).get(task.model) or research.case(task.model).model

    # Compiled as a whole, so that NumPyro's set-up is not paid again for each seed.
    @jax.jit
    def draw(seed: int) -> dict[str, jax.Array]:
        kernel = NUTS(model, dense_mass=task.parameters <= MOST_FOR_DENSE_MASS)
        mcmc = MCMC(kernel, num_warmup=1_000, num_samples=20_000, progress_bar=False)
        mcmc.run(jax.random.key(seed), **task.data)
        return {site: as_columns(site, mcmc.get_samples()[site]) for site in mcmc.last_state.z}

    path = Path(sys.argv[1]).with_name("draws.bin")
    command = ["Rscript", Path(__file__).with_name("bridge.R"), sys.argv[1], path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:
        for seed in range(1, task.seeds + 1):
            started = STOPWATCH.read()
            sites = dict(sorted(jax.device_get(draw(seed)).items()))
            cpu = STOPWATCH.read() - started
            np.column_stack(list(sites.values())).tofile(path)
            columns = [site for site, draws in sites.items() for _ in range(draws[0].size)]
            print(json.dumps({"columns": columns, "cpu": cpu}), file=r.stdin, flush=True)
            for _variant in BRIDGES:
                print(r.stdout.readline() or sys.exit(1), end="", flush=True)


if __name__ == "__main__":
    main()
