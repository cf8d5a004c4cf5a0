"""Run compiled functions over any number of rows, in batches of one fixed size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesodds.numerics.compiling import side_by_side
from bayesodds.numerics.scope import on_a_cpu


def batch_size(row_size: int, factorisation: int = 0) -> int:
    """Return a power of two: rows whose arrays fit a CPU's cache, or keep a GPU busy."""
    if not on_a_cpu():
        rows = min(2**25 / row_size, 2**13)
    else:
        # Past 200,000 operations jaxlib spreads a batch of matrices over XLA's thread pool and
        # blocks on it. Two such calls at once can hold every thread and hang for ever.
        rows = min(2**19 / row_size, 1e5 / max(factorisation, 1), 2**10)
    return 2 ** int(np.log2(max(rows, 1)))


def in_batches(function: Callable[[Any], Any], rows: Any, size: int, spread: bool = False) -> Any:
    """Return `function(rows)` as NumPy arrays. The last batch is padded, so one shape compiles.

    With `spread`, the batches share a CPU's cores. A GPU queues them, and is waited for once.
    """
    count = len(jax.tree.leaves(rows)[0])

    def cut(start: int, array: np.ndarray) -> np.ndarray:
        if start + size <= count:
            return array[start : start + size]
        return array[np.minimum(np.arange(start, start + size), count - 1)]

    batches = (jax.tree.map(partial(cut, start), rows) for start in range(0, count, size))
    if spread and on_a_cpu():
        results = side_by_side(lambda batch: jax.device_get(function(batch)), batches)
    else:
        results = list(map(function, batches))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *jax.device_get(results))


def map_rows(function: Callable[..., Any], rows: tuple[Any, ...], size: int) -> Any:
    """Like `vmap(function)(*rows)` inside traced code, but at most `size` rows at a time."""
    if len(jax.tree.leaves(rows)[0]) <= size:
        return jax.vmap(function)(*rows)
    if size == 1:  # not vectorised at all, so that a `lax.switch` runs only one branch
        return jax.lax.map(lambda row: function(*row), rows)
    return jax.lax.map(lambda row: function(*row), rows, batch_size=size)


def rows_of(tree: Any, rows: Any) -> Any:
    """Return those rows of every array in a pytree."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def set_rows(tree: Any, rows: Any, values: Any) -> None:
    """Overwrite those rows of every NumPy array in a pytree."""
    for leaf, value in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[rows] = value
