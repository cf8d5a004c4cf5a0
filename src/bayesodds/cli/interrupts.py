"""Make Ctrl-C prompt and clean.

Python's KeyboardInterrupt can be swallowed by JAX's garbage-collection callback, and an ordinary
exit while XLA is compiling can crash.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _handling(handler: Callable[[], None]) -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def quitting_on_interrupt(tidy: Callable[[], None]) -> Iterator[None]:
    """End the process at once. For work that has written nothing."""

    def quit_now() -> None:
        try:
            tidy()
        finally:
            os._exit(130)

    with _handling(quit_now):
        yield


@contextmanager
def deferring_interrupts() -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C back, and yield a function that raises it at a safe point."""
    received: list[bool] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    with _handling(lambda: received.append(True)):
        yield check
