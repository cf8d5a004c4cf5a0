"""Time, memory and accuracy on a hierarchy of 500 groups and 100,000 rows.

Usage: python run.py benchmarks/scale.py [cpu|gpu]
"""

import resource
import sys

from problems import centred, noncentred, simulated_groups

import bayesodds as bo


def main(device: str) -> None:
    print("| form | method | error | stated | first call s | second call s | peak GB so far |")
    print("|---|---|---|---|---|---|---|")
    for model, method in ((centred, "auto"), (noncentred, "auto"), (centred, "bridge")):
        problem = simulated_groups(model, 500, 100_000)
        first, second = (
            bo.evidence(model, problem.data, method=method, seed=seed, device=device)
            for seed in (0, 1)
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"| {model.__name__} | `{method}` | {first.log_z - problem.log_z:+.4f} "
            f"| {first.se:.4f} "
            f"| {first.seconds:.1f} | {second.seconds:.1f} | {peak:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cpu")
