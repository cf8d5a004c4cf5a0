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
