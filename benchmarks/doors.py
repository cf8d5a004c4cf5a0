"""Whole-process wall time through Python, the command line and configs, beside the yardsticks.

Usage: python run.py benchmarks/doors.py [REPEATS]
Each time is the median of REPEATS. JAGS needs what efficiency.py says; without it, its column
is blank. The package is byte-compiled first, as an installed copy is.
"""

import compileall
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import held_out
import numpy as np
from efficiency import jags_wall_seconds, print_table
from many import logistic_study
from peers.running import PeerError
from problems import Problem, pima

import bayesodds as bo

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parent / "configs"
COMMAND = ("-m", "bayesodds")
_HEAD = """
import jax, jax.numpy as jnp, numpy as np, numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample
"""
_SCRIPT = "import numpy as np; from model import *; data = dict(np.load('data.npz')); "
_NUTS = _SCRIPT + (
    "from numpyro.infer import MCMC, NUTS; "
    "fit = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, "
    "progress_bar=False, chain_method={!r}); "
    "fit.run(jax.random.key(0), **data); jax.block_until_ready(fit.get_samples())"
)
_EVIDENCE = _SCRIPT + "import bayesodds as bo; bo.evidence(model, data)"
_REGRESSIONS = """
from functools import partial
from timeit import repeat, timeit
import numpy as np, bayesodds as bo
from problems import regression, regression_data
models = {count: partial(regression, columns=(*range(count),)) for count in (2, 3)}
data = regression_data(100)
"""


def wall(*arguments: object, cache: str, status: int = 0) -> float:
    """Time one Python process. Only the command line is given a cache of compiled code."""
    plain = {key: value for key, value in os.environ.items() if not key.startswith(("JAX", "XLA"))}
    plain |= {"JAX_COMPILATION_CACHE_DIR": cache} if arguments[:2] == COMMAND else {}
    started = time.perf_counter()
    ran = subprocess.run([sys.executable, *map(str, arguments)], env=plain, capture_output=True)
    if ran.returncode != status:
        sys.exit(ran.stderr.decode())
    return time.perf_counter() - started


def cold_and_warm(*arguments: object, status: int = 0) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [wall(*COMMAND, *arguments, cache=cache, status=status) for _ in range(2)]


def python(code: str) -> float:
    return wall("-c", code, cache="")


def write_files(problem: Problem) -> None:
    source = inspect.getsource(problem.model)
    Path("model.py").write_text(f"{_HEAD}{source}model = {problem.model.__name__}\n")
    np.savez("data.npz", **problem.data)
    columns = {
        name: [f"{name}{k}" for k in range(v.shape[1])] if v.ndim > 1 else name
        for name, v in problem.data.items()
    }
    header = ",".join(np.hstack([*columns.values()]))
    table = np.column_stack([*problem.data.values()])
    np.savetxt("data.csv", table, delimiter=",", header=header, comments="")
    lines = [f"columns.{name} = {json.dumps(given)}" for name, given in columns.items()]
    lines = [
        "[data_file]",
        'path = "data.csv"',
        *lines,
        "[models.m]",
        'function = "model.py:model"',
    ]
    Path("c.toml").write_text("\n".join(lines))


def fits(repeats: int) -> None:
    large = logistic_study(1, 20_000)
    problems = {
        "Poisson regression, 2": held_out.poisson_regression(),
        "Pima, 5": pima(),
        "correlated regression, 25": held_out.correlated_regression(),
        "binomial groups, 42": held_out.binomial_groups(),
        "logistic on 20,000 rows, 5": Problem(
            large.model, large.shared | {"y": large.ys[0]}, np.nan
        ),
    }
    rows = []
    for name, problem in problems.items():
        write_files(problem)
        scripts = _NUTS.format("sequential"), _NUTS.format("vectorized"), _EVIDENCE
        times = [[*map(python, scripts), *cold_and_warm("run", "c.toml")] for _ in range(repeats)]
        nuts, vectorised, *ours = np.median(times, axis=0)
        jags = ""
        with suppress(PeerError, OSError):
            jags = f"{jags_wall_seconds(problem, limit=60):.1f}"
        cells = [f"{seconds:.1f} ({seconds / nuts:.2f})" for seconds in (*ours, vectorised)]
        rows.append([name, f"{nuts:.1f}", *cells, jags])
    doors = "Python", "config", "config again", "NUTS, vectorised", "JAGS + bridgesampling"
    print_table(["model, parameters", "NUTS", *doors], rows)


def within_a_process(repeats: int) -> None:
    """Imports are left out."""

    def seconds(code: str) -> float:
        script = [sys.executable, "-c", _REGRESSIONS + code]
        runs = (subprocess.check_output(script, cwd=HERE) for _ in range(repeats))
        return float(np.median([float(printed) for printed in runs]))

    again = "lambda: bo.evidence(models[3], data), number=1, repeat=9"
    rows = [["a second `evidence`", f"{seconds(f'print(np.median(repeat({again})))'):.2f}"]]
    first = "print(timeit(lambda: bo.compare(models, data, method={!r}), number=1))"
    times = {method: seconds(first.format(method)) for method in ("auto", "enumerate", "gibbs")}
    for method, taken in times.items():
        rows.append(
            [f"a first `compare` by `{method}`", f"{taken:.1f} ({taken / times['auto']:.1f})"]
        )
    print_table(["call", "wall s"], rows)


def commands(repeats: int) -> None:
    Path("faulty.toml").write_text("methd = 1")
    Path("flips.csv").write_text("flip\n" + "H\nT\nH\n" * 300)
    cases = {
        "`--help`": ("jax", 0, "--help"),
        "a config error": ("jax", 1, "run", "faulty.toml"),
        "`proportion`, 900 rows": ("numpyro", 0, "proportion", "flips.csv"),
        "`two_factories.toml`, no figures": (
            *("numpyro", 0, "run", CONFIGS / "two_factories.toml", "--no-figures"),
        ),
        **{
            f"`{name}.toml`": ("numpyro", 0, "run", CONFIGS / f"{name}.toml")
            for name in ("haldane", "pima", "horse_kicks", "pseudo_priors")
        },
    }
    rows = []
    for name, (package, status, *arguments) in cases.items():
        times = [
            [python(f"import {package}"), *cold_and_warm(*arguments, status=status)]
            for _ in range(repeats if name.endswith(".toml`") else max(repeats, 5))
        ]
        yardstick, *ours = np.median(times, axis=0)
        cells = [f"{seconds:.2f} ({seconds / yardstick:.2f})" for seconds in ours]
        rows.append([name, f"`import {package}` {yardstick:.2f}", *cells])
    print_table(["command", "beside", "first", "again"], rows)


if __name__ == "__main__":
    compileall.compile_dir(Path(bo.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for table in (commands, fits, within_a_process):
            table(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
