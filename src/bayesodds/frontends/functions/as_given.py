"""Carry a user's own object past JAX, which would sort a dict and make a Series an array."""

import hashlib
import pickle
from copy import deepcopy
from numbers import Number
from typing import Any
from uuid import uuid4

import jax
import numpy as np


class AsGiven:
    """One leaf of a pytree. It holds a copy, so that later changes do not reach a fitted model."""

    def __init__(self, value: Any) -> None:
        try:
            self.value, content = deepcopy(value), pickle.dumps(value)
        except Exception:  # an object may refuse in any way, and is then like no other
            self.value, content = value, uuid4().bytes
        self._digest = hashlib.sha256(content).hexdigest()[:24]

    def __repr__(self) -> str:
        """Compiled code and stored results are told apart by this."""
        return f"<{type(self.value).__name__} {self._digest}>"


def is_plain(value: Any) -> bool:
    """Whether it passes through JAX unchanged."""
    simple = value is None or isinstance(value, Number | str | jax.Array | AsGiven)
    return simple or type(value) is np.ndarray


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, AsGiven) else value
