"""Known marginal likelihoods from PyMC and Bambi models, and their time against NumPyro twins.

Usage: BAYESODDS_REFERENCE=FOLDER python benchmarks/pymc_twins.py [NAME ...]

It needs the extra pymc. FOLDER holds the outside suite, with the twins and the true values.
Times are CPU seconds. "First" includes XLA's compilation, and "again" is the mean of further seeds.
"""

import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bambi as bmb
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm

import bayesodds as bo
from bayesodds.frontends.binding import bind
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.numerics.scope import computing

SEEDS = 3


def radiata_density(x: Any, y: Any) -> None:
    precision = pm.Gamma("tau", 3, 180_000)
    intercept = pm.Normal("alpha", 3000, tau=0.06 * precision)
    slope = pm.Normal("beta", 185, tau=6 * precision)
    pm.Normal("y", intercept + slope * (x - x.mean()), tau=precision, observed=y)


def pima_5(x: Any, y: Any) -> None:
    intercept, slopes = pm.Normal("intercept", 0, 10), pm.Normal("slopes", 0, 10, shape=x.shape[1])
    pm.Bernoulli("y", logit_p=intercept + pm.math.dot(x, slopes), observed=y)


def schools_centred(y: Any, se: Any) -> None:
    effects = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=len(y))
    pm.Normal("y", effects, se, observed=y)


def counts_negbin(y: Any) -> None:
    mean, size = pm.LogNormal("mean", 1, 1), pm.Exponential("size", 0.1)
    pm.NegativeBinomial("y", mu=mean, alpha=size, observed=y)


def mixture(y: Any) -> None:
    weights, means = pm.Dirichlet("weights", np.ones(2)), pm.Normal("mu", 3.5, 2, shape=2)
    pm.NormalMixture("y", weights, means, pm.LogNormal("sigma", -1, 0.5, shape=2), observed=y)


WRITTEN = {
    f.__name__: f for f in (radiata_density, pima_5, schools_centred, counts_negbin, mixture)
}


def random_slopes(x: Any, subject: Any, y: Any) -> None:
    mean = numpyro.sample("Intercept", dist.Normal(0, 2))
    mean += numpyro.sample("x", dist.Normal(0, 1)) * (x - x.mean())
    for name, column in {"level": 1.0, "slope": x}.items():
        scale = numpyro.sample(f"{name}_scale", dist.HalfNormal(1))
        effects = numpyro.sample(name, dist.Normal().expand([20]))
        mean += (scale * effects)[subject] * column
    numpyro.sample("y", dist.Normal(mean, numpyro.sample("sigma", dist.HalfNormal(2))), obs=y)


def bambi_case() -> tuple[Any, Callable[..., None], dict[str, Any], float | None]:
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(20), 10)
    x, (level, slope) = rng.normal(size=200), rng.normal(size=(2, 20))[:, subject]
    data = {"x": x, "subject": subject, "y": level + (0.5 + 0.4 * slope) * x + rng.normal(size=200)}
    effect = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))
    priors = {
        "Intercept": bmb.Prior("Normal", mu=0, sigma=2),
        "x": bmb.Prior("Normal", mu=0, sigma=1),
        "sigma": bmb.Prior("HalfNormal", sigma=2),
        "1|subject": effect,
        "x|subject": effect,
    }
    model = bmb.Model("y ~ x + (x|subject)", pd.DataFrame(data), priors=priors)
    return model, random_slopes, data, None


def reference_case(name: str) -> tuple[Any, Callable[..., None], dict[str, Any], float | None]:
    case = runpy.run_path(str(Path(os.environ["BAYESODDS_REFERENCE"], "cases.py")))["CASES"][name]
    with pm.Model() as model:
        WRITTEN[name](**case.data)
    return model, case.model, case.data, case.log_z


def measure(model: Any, data: dict[str, Any]) -> tuple[bo.Evidence, float, float, float]:
    """Return the first result, and the time to trace the model, to get that, and to get another."""
    jax.clear_caches()  # or the second of two twins would find its code compiled
    marks = [time.process_time()]
    with computing():
        build_target(bind(model, data))
    marks.append(time.process_time())
    found = bo.evidence(model, data)
    marks.append(time.process_time())
    for seed in range(1, SEEDS + 1):
        bo.evidence(model, data, seed=seed)
    tracing, first, others = np.diff([*marks, time.process_time()])
    return found, tracing, first, others / SEEDS


def main() -> None:
    bo.evidence(lambda: numpyro.sample("x", dist.Normal().expand([4])))  # for the imports
    print("| case | log Z | z | conversion | first | ratio | again | ratio |")
    print("|---" * 8 + "|")
    for name in sys.argv[1:] or [*WRITTEN, "bambi"]:
        model, twin, data, truth = bambi_case() if name == "bambi" else reference_case(name)
        found, conversion, first, again = measure(model, {})
        other, _, twins_first, twins_again = measure(twin, data)
        if truth is None:
            z = (found.log_z - other.log_z) / np.hypot(found.se, other.se)
        else:
            z = (found.log_z - truth) / found.se
        print(
            f"| {name} | {found.log_z:.5f} ± {found.se:.5f} | {z:.1f} | {conversion:.1f} "
            f"| {first:.1f} | {first / twins_first:.2f} "
            f"| {again:.2f} | {again / twins_again:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
