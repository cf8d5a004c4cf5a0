"""Time and peak memory at a usual size and at ten times that, each in a process of its own.

Usage: python run.py benchmarks/growth.py
"""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import jobs
import numpy as np
from efficiency import print_table

CASES: dict[str, tuple[Callable[[int], jobs.Job], int]] = {
    "rows, in 500 groups": (partial(jobs.hierarchy, 500), 10_000),
    "groups, of 5 rows each": (lambda groups: jobs.hierarchy(groups, 5 * groups), 100),
    "cells, closed form": (jobs.closed_surface, 1_000_000),
    "cells, reweighted": (jobs.reweighted_surface, 2_500),
    "models": (jobs.regressions, 4),
    "data sets": (partial(jobs.data_sets, rows=100), 200),
}


def measure(name: str, size: int) -> tuple[float, float, float]:
    """Return the seconds of a first and a second call, and the peak gigabytes."""
    job, times = CASES[name][0](size), [time.perf_counter()]
    for seed in range(2):
        job(seed=seed)
        times.append(time.perf_counter())
    return *np.diff(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, (_, size) in CASES.items():
            usual, large = (fresh.submit(measure, name, n).result() for n in (size, 10 * size))
            cells = [f"{a:.2f} → {b:.2f} ({b / a:.1f})" for a, b in zip(usual, large, strict=True)]
            rows.append([f"{size:,} {name}", *cells])
    print_table(["ten times the", "first call s", "second call s", "peak GB"], rows)


if __name__ == "__main__":
    main()
