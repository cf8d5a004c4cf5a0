"""Run compiled functions over any number of rows, in batches of one fixed size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesodds.numerics.scope import find_device

# For code that runs briefly, so that compiling it is the larger cost.
quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def batch_size(row_size: int) -> int:
    """Return a power of two: rows whose arrays fit a CPU's cache, or keep a GPU busy."""
    numbers, most = (2**19, 2**10) if find_device("auto").platform == "cpu" else (2**25, 2**13)
    return int(np.clip(2 ** int(np.log2(numbers / max(row_size, 1))), 1, most))


def in_batches(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """Return `function(rows)` as NumPy arrays. The last batch is padded, so one shape compiles."""
    count = len(jax.tree.leaves(rows)[0])

    def cut(start: int, array: np.ndarray) -> np.ndarray:
        if start + size <= count:
            return array[start : start + size]
        return array[np.minimum(np.arange(start, start + size), count - 1)]

    results = [function(jax.tree.map(partial(cut, start), rows)) for start in range(0, count, size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *jax.device_get(results))


def map_rows(function: Callable[..., Any], rows: tuple[Any, ...], size: int) -> Any:
    """Like `vmap(function)(*rows)` inside traced code, but at most `size` rows at a time."""
    if len(jax.tree.leaves(rows)[0]) <= size:
        return jax.vmap(function)(*rows)
    return jax.lax.map(lambda row: function(*row), rows, batch_size=size)
