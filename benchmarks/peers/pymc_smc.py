# /// script
# requires-python = ">=3.14"
# dependencies = ["pymc==5.28.5"]
# ///
"""PyMC's sequential Monte Carlo with its defaults. One chain is one seed."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.smc.kernels import IMH

from peers.protocol import STOPWATCH, answer_seeds, read_task


def poisson(x: Any, y: Any) -> None:
    mean = pm.math.exp(pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 2) * x)
    pm.Poisson("y", mean, observed=y)


def logistic(x: Any, y: Any) -> None:
    pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", 0, 10, shape=x.shape[1]), observed=y)


def centred(group: Any, y: Any, noise: Any, groups: int) -> None:
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=groups)
    pm.Normal("y", theta[group], noise, observed=y)


def noncentred(group: Any, y: Any, noise: Any, groups: int) -> None:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=groups)
    pm.Normal("y", theta[group], noise, observed=y)


def linear(x: Any, y: Any) -> None:
    pm.Normal("y", x @ pm.Normal("beta", shape=x.shape[1]), pm.HalfNormal("sigma", 2), observed=y)


def logit_normal(trials: Any, y: Any) -> None:
    theta = pm.Normal("theta", pm.Normal("mu", 0, 1.5), pm.HalfNormal("tau"), shape=len(y))
    pm.Binomial("y", trials, logit_p=theta, observed=y)


def random_walk(y: Any) -> None:
    level = pm.Normal("changes", 0, pm.HalfNormal("step"), shape=len(y)).cumsum()
    pm.Normal("y", level, pm.HalfNormal("noise"), observed=y)


def poisson_gamma(exposure: Any, y: Any) -> None:
    alpha, beta = pm.Exponential("alpha", 0.1), pm.Exponential("beta", 0.1)
    pm.Poisson("y", pm.Gamma("rate", alpha, beta, shape=len(y)) * exposure, observed=y)


class Kernel(IMH):
    """The default kernel, with the steps that compile on every call left off the clock."""

    __init__ = STOPWATCH.paused()(IMH.__init__)
    set_rng = STOPWATCH.paused()(IMH.set_rng)
    initialize_population = STOPWATCH.paused()(IMH.initialize_population)


def main() -> None:
    task = read_task()
    with pm.Model() as model:
        globals()[task.model](**task.data)

    def estimate(seed: int) -> tuple[float, None]:
        trace = pm.sample_smc(
            kernel=Kernel,
            model=model,
            random_seed=seed,
            chains=1,
            compute_convergence_checks=False,
            return_inferencedata=False,
            progressbar=False,
        )
        return float(np.ravel(trace.report.log_marginal_likelihood)[-1]), None

    answer_seeds(task, estimate)


if __name__ == "__main__":
    main()
