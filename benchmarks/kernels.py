"""Our line search, HMC adaptation and SMC beside those of optax and BlackJAX, in CPU seconds.

Usage: python run.py benchmarks/kernels.py
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import blackjax
import held_out
import jax
import numpy as np
import optax
from blackjax.smc import extend_params, resampling
from jax import Array
from numpyro.diagnostics import effective_sample_size
from problems import centred, eight_schools

from bayesodds.estimators import smc
from bayesodds.estimators.problem import Problem
from bayesodds.frontends.binding import bind
from bayesodds.inference.mcmc.chains import CHAINS, Chains, scatter
from bayesodds.inference.optimise import minimise
from bayesodds.numerics.scope import computing

CASES = {
    "eight schools, 10": partial(eight_schools, centred),
    "correlated regression, 25": held_out.correlated_regression,
}


def timed(run: Callable[[int], Any]) -> tuple[Any, float, float]:
    """Return the second call's result and time, and the first's, which compiles."""
    times, found = [time.process_time()], None
    for seed in range(2):
        found = jax.device_get(run(seed))
        times.append(time.process_time())
    first, later = np.diff(times)
    return found, later, first


def line_searches(problem: Problem) -> dict[str, Callable[[int], Any]]:
    """The median loss after a lap from 32 starts. Lower is better."""
    target = problem.landscape.target
    starts = problem.landscape.convert(problem.starts.points[:32])
    lbfgs = optax.lbfgs(memory_size=8)

    def loss(point: Array) -> Array:
        return -target.log_joint(point)

    def step(now: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        point, state, stalls = now
        value, gradient = optax.value_and_grad_from_state(loss)(point, state=state)
        move, state = lbfgs.update(
            gradient, state, point, value=value, grad=gradient, value_fn=loss
        )
        return point + move, state, (stalls + 1) * (value - optax.tree.get(state, "value") < 1e-3)

    def unfinished(now: tuple[Array, Any, Array]) -> Array:
        return (optax.tree.get(now[1], "count") < 40) & (now[2] < 3)

    ours = jax.jit(jax.vmap(lambda x: minimise(loss, x, 40, 1e-3)[1]))
    zoom = jax.jit(
        jax.vmap(lambda x: loss(jax.lax.while_loop(unfinished, step, (x, lbfgs.init(x), 0))[0]))
    )
    return {
        "ours": lambda _: np.nanmedian(ours(starts)),
        "optax": lambda _: np.nanmedian(zoom(starts)),
    }


def adaptations(problem: Problem) -> dict[str, Callable[[int], Any]]:
    """The least effective size of any coordinate, from 32 chains of 256. Higher is better."""
    target, modes = problem.landscape.target, problem.landscape.modes.found

    def ours(seed: int) -> float:
        rng = np.random.default_rng(seed)
        chains = Chains(target, *scatter(target, modes, rng), rng, lambda _: None, 1e8)
        return effective_sample_size(np.hstack([chains.more() for _ in range(8)])).min()

    @jax.jit
    @jax.vmap
    def nuts(key: Array, start: Array) -> Array:
        (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, target.log_joint).run(
            key, start, 300
        )
        step = blackjax.nuts(target.log_joint, **tuned).step
        keys = jax.random.split(jax.random.fold_in(key, 1), 256)
        return jax.lax.scan(lambda now, k: (new := step(k, now)[0], new.position), state, keys)[1]

    def theirs(seed: int) -> float:
        starts = scatter(target, modes, np.random.default_rng(seed))[1]
        return effective_sample_size(
            np.asarray(nuts(jax.random.split(jax.random.key(seed), CHAINS), starts))
        ).min()

    return {"ours": ours, "BlackJAX": theirs}


def temperings(problem: Problem, truth: float) -> dict[str, Callable[[int], Any]]:
    """The root mean square error of log Z, with its bias. Lower is better."""
    target, dim = problem.target, problem.target.dim

    def ours(goal: float, seed: int) -> float:
        found = smc.estimate(replace(problem, rng=np.random.default_rng(seed), target_se=goal))
        return np.hypot(found.log_z - truth, found.se)

    @jax.jit
    def advance(key: Array, state: Any) -> Any:
        covariance = jax.numpy.cov(state.particles.T)
        tuning = {
            "step_size": 0.3 * dim**-0.25,
            "inverse_mass_matrix": covariance,
            "num_integration_steps": 8,
        }
        return blackjax.adaptive_tempered_smc(
            target.log_prior,
            target.log_likelihood,
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            extend_params(tuning),
            resampling.systematic,
            0.7,
            num_mcmc_steps=4,
        ).step(key, state)

    def theirs(seed: int) -> float:
        log_z, key = np.zeros(4), jax.random.key(seed)
        for run in range(len(log_z)):
            state = blackjax.tempered_smc.init(target.prior_draws(1024, problem.rng))
            while state[-1] < 1:  # the power
                key, own = jax.random.split(key)
                state, info = advance(own, state)
                log_z[run] += info.log_likelihood_increment
        return np.hypot(log_z.mean() - truth, log_z.std(ddof=1) / np.sqrt(len(log_z)))

    return {
        "ours, to 0.05": partial(ours, 0.05),
        "ours, to 0.01": partial(ours, 0.01),
        "BlackJAX": theirs,
    }


if __name__ == "__main__":
    print("| kernel | model | whose | measure | first s | later s |\n" + "|---" * 6 + "|")
    with computing():
        for name, make in CASES.items():
            case = make()
            problem = Problem(
                bind(case.model, case.data), np.random.default_rng(0), 0.01, None, len
            )
            kernels = {
                "line search": line_searches(problem),
                "HMC": adaptations(problem),
                "SMC": temperings(problem, case.log_z),
            }
            for kernel, rivals in kernels.items():
                for whose, run in rivals.items():
                    measure, later, first = timed(run)
                    print(
                        f"| {kernel} | {name} | {whose} | {measure:.4g} "
                        f"| {first:.1f} | {later:.2g} |",
                        flush=True,
                    )
