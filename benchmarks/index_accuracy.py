"""Errors of `enumerate` and `gibbs` against known Bayes factors.

Usage: python run.py benchmarks/index_accuracy.py [SEEDS]
If BAYESODDS_REFERENCE names a suite of models with known evidence, its rival pairs run too.
"""

import os
import runpy
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from index_efficiency import DATA, FACTORY, MODELS
from problems import regression, regression_data, regression_log_z
from scipy.special import betaln

import bayesodds as bo

Study = tuple[str, dict[str, Any], dict[str, float]]  # a title, arguments of compare, each log Z
PAIRS = {
    "radiata": ("radiata_density", "radiata_adjusted"),
    "Pima": ("pima_5", "pima_6"),
    "counts": ("counts_poisson", "counts_negbin"),
    "noise": ("noise_normal", "noise_student"),
}


def coins(title: str, models: dict[str, Any], data: dict[str, int], pseudo_prior: Any) -> Study:
    heads, tails = data["successes"], data["trials"] - data["successes"]
    truth = {n: betaln(m.a + heads, m.b + tails) - betaln(m.a, m.b) for n, m in models.items()}
    return title, {"models": models, "data": data, "pseudo_prior": pseudo_prior}, truth


def studies() -> Iterator[Study]:
    pseudo_priors = {
        "automatic": "auto",
        "tuned": {"tails": FACTORY(0.4, 50), "heads": FACTORY(0.7, 50)},
        "broad": dict.fromkeys(MODELS, FACTORY(0.5, 2.1)),
        "true priors": "prior",
    }
    for title, choice in pseudo_priors.items():
        yield coins(f"17 of 30, {title}", MODELS, DATA, choice)
    narrow = {"tails": FACTORY(0.1, 200), "heads": FACTORY(0.9, 200)}
    yield coins("170 of 300", narrow, {"successes": 170, "trials": 300}, "auto")
    data, subsets = regression_data(50), [s for n in range(4) for s in combinations(range(3), n)]
    models = {str(subset): partial(regression, columns=subset) for subset in subsets}
    truth = {str(subset): regression_log_z(**data, columns=subset) for subset in subsets}
    yield "eight regressions", {"models": models, "data": data}, truth
    if "BAYESODDS_REFERENCE" in os.environ:
        cases = runpy.run_path(str(Path(os.environ["BAYESODDS_REFERENCE"], "cases.py")))["CASES"]
        for title, names in PAIRS.items():
            models = {name: partial(cases[name].model, **cases[name].data) for name in names}
            yield title, {"models": models}, {name: cases[name].log_z for name in names}


def main(seeds: int) -> None:
    print("| problem | method | stated | RMSE | worst / stated | index ESS | first s | later s |")
    print("|---" * 8 + "|")
    for title, arguments, truth in studies():
        for method in ("enumerate", "gibbs"):
            rows, shares, seconds = [], [], []
            for seed in range(seeds):
                started = time.perf_counter()
                result = bo.compare(method=method, seed=seed, **arguments)
                seconds.append(time.perf_counter() - started)
                shares.append(result.index.ess / result.index.draws.size)
                for first, second in combinations(truth, 2):
                    factor = result.bayes_factor(first, second)
                    rows.append((factor.log - truth[first] + truth[second], factor.se))
            misses, errors = np.array(rows).T
            print(
                f"| {title} | `{method}` | {errors.max():.4f} | {np.sqrt(np.mean(misses**2)):.4f} "
                f"| {np.abs(misses / errors).max():.1f} | {np.mean(shares):.0%} "
                f"| {seconds[0]:.0f} | {np.median(seconds[1:]):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
