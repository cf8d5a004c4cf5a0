"""Check that the CPU and the GPU agree, and time both. Exits with status 1 if they differ.

Usage: python run.py --extra cuda benchmarks/gpu.py [--shrink FACTOR] [--only PATTERN]
The CPU side uses every core that it is given: put `taskset -c 0,1` in front for two.
"""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from typing import Any

import jobs
import numpy as np

import bayesodds as bo

MOST_ERRORS = 5.0
ROUNDING = 1e-9  # float32 anywhere would be off by far more


def cases(shrink: float) -> dict[str, jobs.Job]:
    def size(full: int, least: int) -> int:
        return max(round(full / shrink), least)

    cells, pooled, rows, sets = size(10**7, 9), size(40_000, 9), size(10**5, 24), size(1000, 12)
    crossed, groups, steps = size(50_000, 100), size(50_000, 100), size(3000, 100)
    return {
        f"closed-form surface, {cells:,} cells": jobs.closed_surface(cells),
        f"reweighted surface, {pooled:,} cells": jobs.reweighted_surface(pooled),
        f"bridge, 32 chains, {rows:,} rows": jobs.hierarchy(size(500, 3), rows, "bridge"),
        f"{sets:,} data sets": jobs.data_sets(sets, size(1000, 50)),
        f"crossed linear mixed model, {crossed:,} rows": jobs.crossed_effects(crossed),
        f"binomial model, {groups:,} groups": jobs.binomial_groups(groups),
        f"Poisson state space, {steps:,} steps": jobs.counts_in_time(steps),
        f"design analysis, {sets:,} studies": jobs.design_analysis(sets // 2),
    }


def warm(job: jobs.Job, device: str, seed: int) -> tuple[Any, float]:
    """Return the answer and the seconds of a second call, which compiles nothing."""
    job(device=device, seed=seed)
    started = time.perf_counter()
    return job(device=device, seed=seed), time.perf_counter() - started


def largest_gap(first: Any, second: Any) -> float:
    """Return it in standard errors. It is NaN if either side has no answer."""
    return float(np.max(np.abs(first[0] - second[0]) / (np.hypot(first[1], second[1]) + ROUNDING)))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu", help="the other side")
    parser.add_argument("--shrink", type=float, default=1, help="divide the sizes by this")
    parser.add_argument("--only", default="", help="run the jobs whose names match this pattern")
    options, agreed = parser.parse_args(arguments), True
    print(f"| job | CPU s | {options.device.upper()} s | ratio | largest gap / se |\n|{'---|' * 5}")
    for name, job in cases(options.shrink).items():
        if not re.search(options.only, name):
            continue
        try:
            # Other seeds, so that the gap is one between independent estimates.
            (other, seconds), (own, cpu) = warm(job, options.device, 1), warm(job, "cpu", 0)
        except bo.BayesOddsError as error:
            sys.exit(f"Error: {error}")
        agreed &= (gap := largest_gap(own, other)) <= MOST_ERRORS
        print(
            f"| {name} | {cpu:.2f} | {seconds:.2f} | {cpu / seconds:.1f} | {gap:.1f} |", flush=True
        )
    if not agreed:
        sys.exit(f"The devices differ by more than {MOST_ERRORS:g} standard errors.")


if __name__ == "__main__":
    main()
