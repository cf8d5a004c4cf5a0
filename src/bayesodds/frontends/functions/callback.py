"""Let compiled code call a function that JAX cannot trace, and differentiate it by differences."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.frontends.functions.rows import Rows
from bayesodds.numerics import interruptions

_MOST_REMEMBERED = 2**15
_lock = threading.Lock()  # the user's function need not be safe for threads


class Callback:
    """Evaluates each distinct row once, as batches are padded and searches wait for each other."""

    def __init__(self, rows: Rows, processes: int, identity: str) -> None:
        self._rows, self._processes, self._known = rows, processes, dict[bytes, float]()
        self._identity = identity

    def __repr__(self) -> str:
        """Compiled code is shared among programs that describe themselves alike."""
        return self._identity

    def _evaluate(self, rows: np.ndarray) -> np.ndarray:
        if self._processes == 1 or len(rows) == 1:
            with jax.enable_x64(True):
                return self._rows(rows, interruptions.check)
        from joblib import Parallel, delayed

        parts = np.array_split(rows, min(4 * self._processes, len(rows)))
        jobs = (delayed(self._rows)(part, interruptions.portable_check()) for part in parts)
        return np.concatenate(Parallel(self._processes)(jobs))

    def _look_up(self, rows: np.ndarray) -> list[float]:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys, finite = [row.tobytes() for row in rows], np.isfinite(rows).all(axis=1)
        new = {key: at for at, key in enumerate(keys) if finite[at] and key not in self._known}
        if new:
            self._known |= zip(new, self._evaluate(rows[[*new.values()]]), strict=True)
        return [self._known.get(key, -np.inf) for key in keys]

    def __call__(self, words: Any) -> np.ndarray:
        """Numbers travel as pairs of 32-bit words, as JAX would round them on XLA's threads."""
        rows = np.ascontiguousarray(words).view(np.float64)[..., 0]
        values = np.full(rows.shape[:-1], -np.inf)
        with _lock:
            try:
                interruptions.check()
                values.flat = self._look_up(rows.reshape(-1, rows.shape[-1]))
            except interruptions.OutOfTime:
                # The caller's own check must raise it too, before it reads these values.
                time.sleep(max(interruptions.seconds_left(), 0.0))
            except BaseException as error:  # XLA would garble it
                interruptions.raise_later(error)
        return values[..., None].view(np.uint32)


def _call(callback: Callback, rows: Array) -> Array:
    words = jax.lax.bitcast_convert_type(rows, np.uint32)
    shape = jax.ShapeDtypeStruct((*rows.shape[:-1], 2), np.uint32)
    found = jax.pure_callback(callback, shape, words, vmap_method="expand_dims")
    return jax.lax.bitcast_convert_type(found, np.float64)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differenced(callback: Callback, free: Array, row: Array, moved: Array, steps: Array) -> Array:
    return _call(callback, row)


@_differenced.defjvp
def _slope(callback: Callback, primals: Any, tangents: Any) -> tuple[Array, Array]:
    _, row, moved, steps = primals
    values = _call(callback, jnp.vstack([row, moved]))
    slopes = (values[1:] - values[0]) / steps
    return values[0], jnp.where(jnp.isfinite(slopes), slopes, 0.0) @ tangents[0]


def call_back(
    callback: Callback, row: Array, free: Array, to_row: Callable[[Array], Array], steps: Array
) -> Array:
    """Return the function at `row`, which is `to_row(free)` with all its digits.

    The gradient's `steps` are taken in the `free` coordinates, so that none leaves the support.
    """
    fixed = jax.lax.stop_gradient
    steps = fixed((free + steps) - free)
    moved = fixed(jax.vmap(to_row)(fixed(free) + jnp.diag(steps)))
    return _differenced(callback, free, fixed(row), moved, steps)
