"""Compile no harder than a function's running time repays, and ahead of need on spare cores.

On a CPU, XLA's compiler is most of the wait for a first answer.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from importlib import import_module
from typing import Any

import jax
import numpy as np

from bayesodds.numerics import interruptions
from bayesodds.numerics.scope import find_device, on_a_cpu

# Programs compile side by side already, so splitting each one over the cores only adds work.
_UNSPLIT = {"xla_cpu_parallel_codegen_split_count": 1}
_OPTIONS: dict[str, dict[str, Any]] = {
    "full": _UNSPLIT,
    "quick": _UNSPLIT | {"xla_backend_optimization_level": 1},
    "least": _UNSPLIT | {"xla_backend_optimization_level": 0},  # runs about 4 times slower
}
_THREADS = "bayesodds"
_pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), _THREADS)
_wanted, _lock = deque[str](), threading.Lock()
# Each takes a few MB and dozens of memory mappings, and a process that runs out of those crashes.
MAX_PROGRAMS = 128
_programs = dict[Any, Any]()  # the least recently used first


def import_while_waiting(*modules: str) -> None:
    """Name modules that will be needed, to load if a call has to wait for the compiler."""
    _wanted.extend(module for module in modules if module not in _wanted)


def _on_a_spare_core(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    device = find_device("auto")

    def run() -> Any:
        # JAX's caches are keyed by these settings, which each thread has for itself.
        with jax.enable_x64(True), jax.default_device(device):
            return function(*arguments)

    return _pool.submit(run)


def side_by_side(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Map over the cores, as XLA keeps a long run of small operations on one."""
    items = list(items)
    # A spare core that waited for another could wait for ever.
    if len(items) == 1 or threading.current_thread().name.startswith(_THREADS):
        return list(map(function, items))
    futures = [_on_a_spare_core(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:  # after an error or Ctrl-C
            future.cancel()


class Compiled:
    """Like `jax.jit(function)`, but traced code must call the plain `function`."""

    def __init__(
        self, effort: str, function: Callable[..., Any], static_argnums: int | tuple[int, ...] = ()
    ) -> None:
        self.function, self.effort = function, effort
        self._static = tuple(np.atleast_1d(static_argnums).astype(int).tolist())
        self._pending = list[Future[Any]]()

    def _for(self, arguments: tuple[Any, ...]) -> Any:
        """Return a jitted copy for arguments like these. JAX frees its code along with it."""
        static = [arguments[k] for k in self._static]
        leaves, structure = jax.tree.flatten(
            [value for k, value in enumerate(arguments) if k not in self._static]
        )
        on_cpu = on_a_cpu()
        key = self, on_cpu, structure, *static, *(getattr(leaf, "shape", ()) for leaf in leaves)
        if (jitted := _programs.pop(key, None)) is None:
            copy = wraps(self.function)(lambda *given: self.function(*given))
            options = _OPTIONS[self.effort] if on_cpu else None
            jitted = jax.jit(copy, static_argnums=self._static, compiler_options=options)
        _programs[key] = jitted
        if len(_programs) > MAX_PROGRAMS:
            del _programs[next(iter(_programs))]
        return jitted

    def ahead(self, *arguments: Any) -> None:
        """Start to compile for arguments like these. The call itself then finds JAX's result."""
        lowered = self._for(arguments).lower(*arguments)
        self._pending = [future for future in self._pending if not future.done()]
        self._pending.append(_on_a_spare_core(lowered.compile))

    def __call__(self, *arguments: Any) -> Any:
        with _lock:
            while self._pending and _wanted and not self._pending[0].done():
                import_module(_wanted.popleft())
            self._pending = [future for future in self._pending if not future.done()]
            jitted = self._for(arguments)
        interruptions.check()
        result = jitted(*arguments)
        if interruptions.has_a_deadline():  # or a long queue of calls could build up unseen
            jax.block_until_ready(result)
            interruptions.check()
        return result


def compiled(effort: str, **options: Any) -> Callable[[Callable[..., Any]], Compiled]:
    """`effort` is "full" for inner loops, "least" for what runs a moment, or else "quick"."""
    return partial(Compiled, effort, **options)
