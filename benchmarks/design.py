"""Time design analyses: whole commands beside BayesFactor, and mixed models on request.

`python benchmarks/design.py mixed [DATA_SETS]` runs the mixed models, with 1,000 data sets a size
by default. BayesFactor is left out if R is not installed.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist

import bayesodds as bo

RUNS, PEER_RUNS = 10_000, 40
SEQUENTIAL = "ttest --effect 0.5 --n 20:200 --bound 6"
OTHERS = (
    "ttest --effect 0.5 --n 100 --bound 6",
    "ttest --effect 0.5 --effect-sd 0.1 --power 0.8",
    f"{SEQUENTIAL} --alternative greater",
    f"{SEQUENTIAL} --location 0.35 --scale 0.1 --df 3",
    "correlation --effect 0.3 --n 20:200",
    "proportion --effect 0.6 --n 20:200",
    "ab-test --effect 0.5 --rate 0.3 --n 20:200 --step 10",
)
TRIALS = 10  # for each subject


def whole_command(line: str) -> tuple[float, dict[str, Any]]:
    started, before = time.perf_counter(), os.times()
    words = [sys.executable, "-m", "bayesodds", "design", *line.split(), "--json"]
    found = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{line}: {time.perf_counter() - started:.1f} s, {cpu:.1f} s of CPU", flush=True)
    return cpu, found


def commands() -> None:
    cpu, found = whole_command(f"{SEQUENTIAL} --runs {RUNS}")
    if shutil.which("Rscript"):
        script = Path(__file__).parent / "peers" / "bayesfactor_design.R"
        seconds, looks = map(
            float, subprocess.check_output(["Rscript", script, str(PEER_RUNS)]).split()
        )
        cases = ("every look", len(found["n"])), ("stopping at a bound", found["mean_n"] - 19)
        for name, each in cases:
            theirs = seconds / looks * RUNS * each
            print(f"  BayesFactor at its rate, {name}: {theirs:,.0f} s ({theirs / cpu:,.0f} x)")
    for line in OTHERS:
        whole_command(line)


def slopes(subject: Any, x: Any, y: Any, effect: bool = True) -> None:
    """y ~ x + (1 + x || subject), with or without the fixed slope."""
    a = numpyro.sample("a", dist.Normal(0, 1))
    b = numpyro.sample("b", dist.Normal(0, 0.5)) if effect else 0.0
    sd_a, sd_b, sigma = (numpyro.sample(s, dist.HalfNormal(1)) for s in ("sd_a", "sd_b", "sigma"))
    with numpyro.plate("subjects", len(subject) // TRIALS):
        u, v = numpyro.sample("u", dist.Normal(0, sd_a)), numpyro.sample("v", dist.Normal(0, sd_b))
    numpyro.sample("y", dist.Normal(a + u[subject] + (b + v[subject]) * x, sigma), obs=y)


def layout(n: int) -> dict[str, Any]:
    rows = np.arange(n * TRIALS)
    return {"subject": rows // TRIALS, "x": rows % 2 - 0.5}


def mixed(data_sets: int = 1000) -> None:
    """Half of the data sets come from each model, and both models are fitted to each."""
    shared = {"a": 0.0, "sd_a": 0.7, "sd_b": 0.4, "sigma": 1.0}
    started = time.perf_counter(), time.process_time()
    plan = bo.design(
        {"effect": slopes, "null": partial(slopes, effect=False)},
        [20, 40, 60],
        data=layout,
        truth={"effect": shared | {"b": 0.3}, "null": shared},
        bound=6,
        runs=data_sets // 2,
        progress=lambda text: print(
            f"{time.perf_counter() - started[0]:4.0f} s  {text}", flush=True
        ),
    )
    wall, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
    print(plan["chance"].to_series().unstack("outcome"))
    print(f"{data_sets:,} data sets at each of 3 sizes: {wall:.0f} s, {cpu:.0f} s of CPU")


if __name__ == "__main__":
    if sys.argv[1:2] == ["mixed"]:
        mixed(*map(int, sys.argv[2:]))
    else:
        commands()
