"""Count, on a CPU, how often each job of gpu.py would wait for results from a GPU.

Usage: python run.py benchmarks/transfers.py [PATTERN]
It counts the calls of `jax.device_get`. Batches are queued as they are on a GPU, but keep a CPU's
smaller sizes, so the counts are on the high side.
"""

import re
import sys
from typing import Any

import gpu
import jax

from bayesodds.numerics import batches


def main(pattern: str = "") -> None:
    sizes, fetch = list[int](), jax.device_get

    def counted(tree: Any) -> Any:
        arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
        sizes.extend([sum(array.nbytes for array in arrays)] * bool(arrays))
        return fetch(tree)

    def queued(function: Any, batches: Any) -> list[Any]:
        """In place of sharing the cores, which a GPU does not do."""
        jax.device_get = fetch
        try:
            results = list(map(function, batches))
        finally:
            jax.device_get = counted
        sizes.append(sum(leaf.nbytes for leaf in jax.tree.leaves(results)))
        return results

    jax.device_get, batches.side_by_side = counted, queued
    print("| job | waits | MB returned |\n|---|---|---|")
    for name, job in gpu.cases(1).items():
        if re.search(pattern, name):
            sizes.clear()
            job(device="cpu", seed=0)
            print(f"| {name} | {len(sizes):,} | {sum(sizes) / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
