"""Stop a computation from outside its own flow: at a deadline, or for an error in a callback.

Compiled code cannot be interrupted, so the reason waits here until the next `check`.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from bayesodds.errors import InputError


class OutOfTime(BaseException):
    """Not an Exception, as the code that tries a user's model in several ways catches those."""


@dataclass
class _State:
    depth: int = 0
    deadline: float = math.inf
    limit: float = math.inf
    error: BaseException | None = None


_state = _State()  # shared by all threads, as only one call computes at a time


def has_a_deadline() -> bool:
    return _state.deadline < math.inf


def check() -> None:
    if _state.error is not None:
        raise _state.error
    if time.monotonic() > _state.deadline:
        raise OutOfTime(f"the time limit of {_state.limit:g} s ran out")


def seconds_left() -> float:
    return _state.deadline - time.monotonic()


def _check_the_clock(deadline: float) -> None:
    if time.time() > deadline:
        raise OutOfTime


def portable_check() -> Callable[[], None]:
    """Return a check of the deadline that another process can make."""
    return partial(_check_the_clock, time.time() + seconds_left())


def raise_later(error: BaseException) -> None:
    """Have the computation raise the error. If there is none, raise it now."""
    if not _state.depth:
        raise error
    _state.error = _state.error or error


@contextmanager
def interruptible() -> Iterator[None]:
    """No result leaves this scope after an error was left to be raised."""
    _state.depth += 1
    try:
        yield
    except Exception:
        if _state.error is None:  # or else that is the cause of whatever followed
            raise
    finally:
        _state.depth -= 1
        error, _state.error = _state.error, _state.error if _state.depth else None
    if error is not None:
        raise error


@contextmanager
def limited(seconds: Any, started: float) -> Iterator[None]:
    """Make `check` raise OutOfTime so many seconds after the monotonic time `started`."""
    if seconds is None:
        yield
        return
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
        raise InputError(f"time_limit must be a number of seconds above 0, not {seconds!r}.")
    before = _state.deadline, _state.limit
    _state.deadline, _state.limit = min(before, (started + float(seconds), float(seconds)))
    try:
        yield
    finally:
        _state.deadline, _state.limit = before
