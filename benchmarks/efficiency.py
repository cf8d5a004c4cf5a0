"""Efficiency, 1 / (mean squared error of log Z x CPU seconds), beside JAGS + bridgesampling.

Usage: python run.py benchmarks/efficiency.py [REPEATS]
The peer needs Debian's jags, r-cran-rjags, r-cran-bridgesampling and r-cran-jsonlite.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from problems import Problem, centred, eight_schools, noncentred, pima, simulated_groups

import bayesodds as bo

Runs = list[tuple[float, float]]  # estimates and CPU seconds


def run_r(script: str, *arguments: object) -> Any:
    """Run an R script from this folder, and return the JSON that it prints."""
    command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run_peer(problem: Problem, repeats: int) -> dict[str, Runs]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.json"
        path.write_text(json.dumps({k: np.asarray(v).tolist() for k, v in problem.data.items()}))
        rows = run_r("peer.R", problem.model.__name__, path, repeats)
    return {
        f"JAGS + {method}": [(row["log_z"], row["cpu"]) for row in rows if row["method"] == method]
        for method in ("normal", "warp3")
    }


def log_z(problem: Problem, method: str, seed: int) -> float:
    return bo.evidence(problem.model, problem.data, method=method, seed=seed).log_z


def run_ours(estimate: Callable[[int], float], repeats: int) -> tuple[Runs, float]:
    """Return warm runs, and the wall seconds that the first call took over theirs."""
    runs, walls = [], []
    for seed in range(repeats + 1):
        wall, cpu = time.perf_counter(), time.process_time()
        runs.append((estimate(seed), time.process_time() - cpu))
        walls.append(time.perf_counter() - wall)
    return runs[1:], walls[0] - float(np.median(walls[1:]))


def summarise(runs: Runs, truth: float) -> tuple[float, float, float]:
    """Return the root mean squared error, the mean CPU seconds and the efficiency."""
    estimates, seconds = np.array(runs).T
    squared = float(np.mean((estimates - truth) ** 2))
    return squared**0.5, seconds.mean(), 1 / (squared * seconds.mean())


def main(repeats: int) -> None:
    problems = {
        "Pima logistic": pima(),
        "eight schools, centred": eight_schools(centred),
        "eight schools, non-centred": eight_schools(noncentred),
        "100 groups": simulated_groups(centred, 100, 500),
    }
    print("| problem | method | RMSE | CPU s | compile s | times the best peer |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name, problem in problems.items():
        peers = {
            key: summarise(runs, problem.log_z) for key, runs in run_peer(problem, repeats).items()
        }
        best = max(efficiency for *_, efficiency in peers.values())
        for key, (error, seconds, efficiency) in peers.items():
            print(f"| {name} | {key} | {error:.1e} | {seconds:.2f} | | {efficiency / best:.2f} |")
        for method in ("auto", "bridge"):
            runs, compiling = run_ours(partial(log_z, problem, method), repeats)
            error, seconds, efficiency = summarise(runs, problem.log_z)
            print(
                f"| {name} | `{method}` | {error:.1e} | {seconds:.2f} "
                f"| {compiling:.1f} | {efficiency / best:.0f} |",
                flush=True,
            )
            ratios += [efficiency / best] if method == "auto" else []
    print(f"\n`auto`: least {min(ratios):.0f}, geometric mean {np.exp(np.log(ratios).mean()):.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
