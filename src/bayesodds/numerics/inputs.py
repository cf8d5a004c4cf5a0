"""Check a number that a user gave."""

from typing import Any

import numpy as np

from bayesodds.errors import InputError


def one_number(name: str, value: Any, low: float, high: float) -> float:
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not low <= float(array) <= high:
        raise InputError(f"{name} must be one number from {low:g} to {high:g}, not {value!r}.")
    return float(array)
