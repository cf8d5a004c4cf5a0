"""Mixed models and time series: a whole process for each, and then further seeds in that process.

Usage: python run.py benchmarks/mixed.py [--seeds N] [--nuts] [NAME ...]

A name is one of benchmarks/structured.py, with an optional size as in `binomial_groups:1000000`, or
a case of the outside suite whose folder BAYESODDS_RESEARCH names.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from typing import Any

import numpy as np
import research


def problem_of(name: str) -> Any:
    from structured import PROBLEMS

    kind, *size = name.split(":")
    return PROBLEMS[kind](*map(int, size)) if kind in PROBLEMS else research.case(name)


def measure(name: str, seeds: int, nuts: bool) -> dict[str, Any]:
    """Making the problem works out its truth, so only its imports count toward the time."""
    started = time.perf_counter()
    import jax
    from numpyro.infer import MCMC, NUTS

    import bayesodds as bo

    imports, problem = time.perf_counter() - started, problem_of(name)
    started = time.perf_counter()
    if nuts:
        jax.config.update("jax_enable_x64", True)
        fit = MCMC(
            NUTS(problem.model),
            num_warmup=1000,
            num_samples=1000,
            num_chains=4,
            chain_method="vectorized",
            progress_bar=False,
        )
        fit.run(jax.random.key(0), **problem.data)
        jax.block_until_ready(fit.get_samples())
        return {"wall": imports + time.perf_counter() - started}
    results = [bo.evidence(problem.model, problem.data, on_failure="flag")]
    wall = imports + time.perf_counter() - started
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rows, warm = [(r.log_z, r.se, r.reliable) for r in results], time.process_time()
    for seed in range(1, seeds):
        result = bo.evidence(problem.model, problem.data, seed=seed, on_failure="flag")
        rows.append((result.log_z, result.se, result.reliable))
    log_z, se, reliable = np.transpose(rows)
    errors = np.abs(log_z - problem.log_z) / np.hypot(se, getattr(problem, "truth_se", 0.0))
    return {
        "wall": wall,
        "cells": [
            f"{results[0].diagnostics['dim']:,} → {results[0].diagnostics.get('globals', 'all')}",
            f"{log_z[0]:.4f} ± {se[0]:.1g}",
            f"{wall:.0f}",
            f"{memory / 1e6:.1f}",
            f"{(time.process_time() - warm) / (seeds - 1):.1f}" if seeds > 1 else "",
            f"{(errors < 1.96)[reliable > 0].sum()} of {seeds}",
            f"{errors.max():.1f}",
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--nuts", action="store_true", help="also time one plain NUTS fit")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return print(json.dumps(measure(options.names[0], options.seeds, options.nuts)))
    from structured import PROBLEMS

    def child(*arguments: str) -> Any:
        return json.loads(
            subprocess.check_output([sys.executable, __file__, "--child", *arguments])
        )

    print("| case | parameters | log Z | first s | GB | later CPU s | covered | worst | NUTS s |")
    for name in options.names or PROBLEMS:
        cells = child(name, "--seeds", str(options.seeds))["cells"]
        nuts = f"{child(name, '--nuts')['wall']:.0f}" if options.nuts else ""
        print("| " + " | ".join([name, *cells, nuts]) + " |", flush=True)
    return None


if __name__ == "__main__":
    main()
