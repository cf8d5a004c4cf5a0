"""Count, on a CPU, how often each job of gpu.py would pass between the host and a GPU.

Usage: python run.py benchmarks/transfers.py [PATTERN]
Batches take the sizes that they have on a GPU. Each call of compiled code counts as one round trip.
"""

import re
import sys
from types import SimpleNamespace
from typing import Any

import gpu
import jax

from bayesodds.estimators import many
from bayesodds.numerics import batches
from bayesodds.numerics.compiling import Compiled
from bayesodds.targets import stack, target


def main(pattern: str = "") -> None:
    sizes, call = list[int](), Compiled.__call__

    def counted(self: Compiled, *arguments: Any) -> Any:
        result = call(self, *arguments)
        sizes.append(sum(leaf.nbytes for leaf in jax.tree.leaves(result)))
        return result

    Compiled.__call__ = counted
    for module in (batches, many, stack, target):
        module.find_device = lambda _: SimpleNamespace(platform="gpu")
    print("| job | round trips | MB returned |\n|---|---|---|")
    for name, job in gpu.cases(1).items():
        if re.search(pattern, name):
            sizes.clear()
            job(device="cpu", seed=0)
            print(f"| {name} | {len(sizes):,} | {sum(sizes) / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
