"""A million closed-form cells beside SciPy, and the memory of a hundred million.

Usage: python run.py benchmarks/closed_surfaces.py
The large run writes about 5 GB to a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from scipy.special import betaln

import bayesodds as bo

MODELS = {"fair": bo.families.PointBernoulli(), "free": bo.families.BetaBernoulli()}
DATA = {"successes": 65, "trials": 100}
SHAPES = np.geomspace(0.01, 1000, 1000)
LARGE = """
[data]
successes = 65
trials = 100
[models.tails]
family = "BetaBernoulli"
[models.heads]
family = "BetaBernoulli"
[sweep.over]
"tails.a=heads.b" = { low = 0.01, high = 1000, count = 10000, log = true }
"tails.b=heads.a" = { low = 0.01, high = 1000, count = 10000, log = true }
"""


def with_scipy() -> np.ndarray:
    return betaln(SHAPES[:, None] + 65, SHAPES + 35) - betaln(SHAPES[:, None], SHAPES)


def with_sweep() -> np.ndarray:
    return bo.sweep(MODELS, DATA, {"a": SHAPES, "b": SHAPES})["log_z"].values[1]


def with_every_variable() -> None:
    bo.sweep(MODELS, DATA, {"a": SHAPES, "b": SHAPES}).load()


def main() -> None:
    print(f"Largest difference: {np.abs(with_sweep() - with_scipy()).max():.1e}")
    calls = with_scipy, with_sweep, with_every_variable
    seconds = np.median(
        [[timeit.timeit(call, number=1) for call in calls] for _ in range(21)], axis=0
    )
    for call, taken in zip(calls, seconds, strict=True):
        print(f"{call.__name__}: {1000 * taken:.1f} ms, {seconds[0] / taken:.1f} times SciPy")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.toml").write_text(LARGE)
        started = time.perf_counter()
        command = [sys.executable, "-m", "bayesodds", "run", "large.toml"]
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        print(f"1e8 cells: status {status}, {seconds:.0f} s, peak {usage.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
