"""Read the numbers that a user gave."""

from typing import Any

import numpy as np

from bayesodds.errors import InputError


def one_number(name: str, value: Any, low: float, high: float) -> float:
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not low <= float(array) <= high:
        raise InputError(f"{name} must be one number from {low:g} to {high:g}, not {value!r}.")
    return float(array)


def as_array(value: Any) -> Any:
    """Return a list of numbers as an array, and anything else as it is."""
    if isinstance(value, list):
        try:
            numbers = np.asarray(value)
        except ValueError:  # a ragged list stays a list
            numbers = np.asarray(None)
        if numbers.dtype.kind in "biuf":
            return numbers
    return value
