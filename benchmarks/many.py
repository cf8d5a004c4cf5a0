"""`evidences` beside a loop of warm `evidence` calls, and its errors against the truth.

Usage: python run.py benchmarks/many.py [DATA SETS]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from problems import (
    centred,
    eight_schools,
    hierarchy_log_z,
    logistic,
    noncentred,
    regression,
    regression_log_z,
)
from scipy import special
from scoring import Coverage

import bayesodds as bo

_LOOPED, _CHECKED = 40, 200  # data sets
_CONDITIONS = np.array([[1.0] * 10, [-0.5, 0.5] * 5])


@dataclass(frozen=True)
class Study:
    """`truth` gives log Z from the arguments of one data set, if that can be known."""

    model: Callable[..., None]
    shared: dict[str, Any]
    ys: np.ndarray
    truth: Callable[..., float] | None

    def together(self, **options: Any) -> bo.Evidences:
        return bo.evidences(self.model, self.shared, each={"y": self.ys}, **options)


def counts(y: Array) -> None:
    numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(2.0, 1.0))), obs=y)


def counts_log_z(y: np.ndarray) -> float:
    shape = 2 + y.sum()
    return special.gammaln(shape) - shape * np.log(1 + len(y)) - special.gammaln(y + 1).sum()


def logistic_study(sets: int, rows: int) -> Study:
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 4))])
    rates = special.expit(rng.normal(0, 0.5, (sets, 5)) @ x.T)
    return Study(logistic, {"x": x}, rng.binomial(1, rates), None)


def slopes(y: Array) -> None:
    """Each subject has a row of ten outcomes, under two conditions in turn."""
    fixed = numpyro.sample("fixed", dist.Normal().expand([2]))
    sd = numpyro.sample("sd", dist.HalfNormal().expand([2]))
    root = sd[:, None] * numpyro.sample("root", dist.LKJCholesky(2, 2.0))
    own = fixed + numpyro.sample("z", dist.Normal().expand([len(y), 2]).to_event(2)) @ root.T
    numpyro.sample(
        "y", dist.Normal(own @ _CONDITIONS, numpyro.sample("sigma", dist.HalfNormal())), obs=y
    )


def slopes_log_z(y: np.ndarray) -> float:
    """The subjects' own regressions are sufficient. Gauss-Legendre rules do the four others."""
    count, sizes = len(y), (_CONDITIONS**2).sum(axis=1)
    own = y @ _CONDITIONS.T / sizes
    mean, left = own.mean(axis=0), ((y - own @ _CONDITIONS) ** 2).sum()
    scatter, noise = (own - mean).T @ (own - mean), np.sqrt(left / 8 / count)
    nodes, weights = np.polynomial.legendre.leggauss(28)
    ranges = np.array([[0, 1.6], [0, 1.6], [-1, 1], [0.78 * noise, 1.26 * noise]])
    first, second, rho, sigma = np.ix_(*(r.mean() + np.ptp(r) / 2 * nodes for r in ranges))
    a, b, c = first**2 + sigma**2 / sizes[0], first * second * rho, second**2 + sigma**2 / sizes[1]

    def log_normal(a: Any, b: Any, c: Any, squares: np.ndarray, rows: int) -> Any:
        fit = (c * squares[0, 0] - 2 * b * squares[0, 1] + a * squares[1, 1]) / (a * c - b**2)
        return -(fit + rows * np.log(4 * np.pi**2 * (a * c - b**2))) / 2

    heights = (
        log_normal(a, b, c, scatter, count - 1) - np.log(count) - count / 2 * np.log(sizes).sum()
    )
    heights += log_normal(a / count + 1, b / count, c / count + 1, np.outer(mean, mean), 1)
    heights -= left / 2 / sigma**2 + 4 * count * np.log(2 * np.pi * sigma**2)
    heights += (
        np.log(0.75 * (1 - rho**2)) - (first**2 + second**2 + sigma**2 + 3 * np.log(np.pi / 2)) / 2
    )
    volumes = np.einsum("i,j,k,l", *[weights] * 4) * np.prod(np.ptp(ranges, axis=1) / 2)
    return float(special.logsumexp(heights, b=volumes))


def slopes_study(sets: int, subjects: int) -> Study:
    rng = np.random.default_rng(2)
    own = rng.normal([0, 0.3], [0.6, 0.4], (sets, subjects, 2))
    return Study(slopes, {}, rng.normal(own @ _CONDITIONS, 0.8), slopes_log_z)


def studies(sets: int) -> dict[str, Study]:
    rng = np.random.default_rng(0)
    x, columns = rng.normal(size=(50, 3)), (0, 1, 2)
    schools = {name: v for name, v in eight_schools(noncentred).data.items() if name != "y"}
    effects = rng.normal(rng.normal(0, 5, (sets, 1)), np.hypot(6, schools["noise"]))
    groups = {"group": np.arange(100) % 20, "noise": np.ones(100), "groups": 20}
    return {
        "Poisson, 1": Study(
            counts, {}, rng.poisson(rng.gamma(2, 1, (sets, 1)), (sets, 20)), counts_log_z
        ),
        "regression, 5": Study(
            partial(regression, columns=columns),
            {"x": x},
            rng.normal(rng.normal(size=(sets, 3)) @ x.T),
            partial(regression_log_z, columns=columns),
        ),
        "logistic, 5": logistic_study(sets, 200),
        "eight schools, 10": Study(noncentred, schools, effects, hierarchy_log_z),
        "20 groups, 22": Study(
            centred, groups, rng.normal(np.tile(rng.normal(0, 2, (sets, 20)), 5)), hierarchy_log_z
        ),
        "random slopes, 86": slopes_study(sets, 40),
    }


def main(sets: int) -> None:
    print("| model, parameters | sets | stacked | first s | later s | loop s | ratio ", end="")
    print("| answered | covered | RMSE | stated | worst |\n|" + "---|" * 12)
    for name, study in studies(sets).items():
        times = [time.perf_counter()]
        for seed in range(2):
            found = study.together(seed=seed)
            times.append(time.perf_counter())
        looped = [bo.evidence(study.model, study.shared | {"y": y}) for y in study.ys[:_LOOPED]]
        first, later, loop = np.diff([*times, time.perf_counter()]) * [
            1,
            1,
            len(found.se) / _LOOPED,
        ]
        truths = [one.log_z for one in looped]
        if study.truth is not None:
            truths = [study.truth(y=y, **study.shared) for y in study.ys[:_CHECKED]]
        misses = found.log_z[: len(truths)] - truths
        print(
            f"| {name} | {len(found.se):,} | {np.mean(found.method == 'stacked'):.1%} "
            f"| {first:.1f} | {later:.1f} | {loop:.0f} | {loop / later:.1f} "
            f"| {Coverage.of(misses, found.se[: len(truths)])} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
