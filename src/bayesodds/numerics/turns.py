"""Let one call compute at a time, and none in a forked process. Importing this is free of JAX.

NumPyro keeps its handlers in a global, and a forked child has JAX's locks without its threads.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bayesodds import internals
from bayesodds.errors import NotApplicableError

_lock = threading.RLock()
_forked_from_jax = False


def _after_fork() -> None:
    global _lock, _forked_from_jax
    _lock = threading.RLock()  # a thread that the child lacks may hold the old one
    _forked_from_jax |= internals.jax_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def taking_turns() -> Iterator[None]:
    if _forked_from_jax:
        raise NotApplicableError(
            "This process was forked from one that had used JAX, which would hang here. Start "
            "workers with spawn, as in multiprocessing.get_context('spawn')."
        )
    with _lock:
        yield
