"""Call the user's function on rows of numbers. Worker processes import this, so it has no JAX."""

import math
import reprlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesodds.errors import ModelError

RULED_OUT = -1e100  # people write -1e300 and the like for minus infinity


@dataclass(frozen=True)
class Rows:
    """A row has the parameters' values, and last whether the prior makes them plausible.

    A search also visits values so extreme that most functions overflow. Only at plausible ones is
    a failure the function's fault; elsewhere it means that no mass lies there.
    """

    function: Callable[..., Any]
    shapes: dict[str, tuple[int, ...]]
    data: dict[str, Any]
    vectorised: bool
    advice: str

    def _parameters(self, rows: np.ndarray) -> dict[str, Any]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(rows, ends, axis=-1), strict=False)
        # Copies, as the function may change its arguments in place.
        return {n: part.reshape(rows.shape[:-1] + shape).copy()[()] for (n, shape), part in parts}

    def _refusal(self, row: np.ndarray, fault: str, numerical: bool = True) -> ModelError:
        values = self._parameters(row)
        place = ", ".join(f"{name} = {reprlib.repr(v.tolist())}" for name, v in values.items())
        return ModelError(
            f"The function {fault}{f' at {place}' * bool(place)}.{f' {self.advice}' * numerical}"
        )

    def raw(self, rows: np.ndarray) -> Any:
        """Return whatever the function does for one row, or with `vectorised` for several."""
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            try:
                return self.function(**self._parameters(rows), **self.data)
            except Exception as error:  # each of these rows has worked on its own
                raise ModelError(
                    f"The function fails on {len(rows)} rows at once ({error}). With vectorised, "
                    "each parameter has a further first axis."
                ) from error

    def _call(self, rows: np.ndarray) -> Any:
        """Take one row, or several if the function does."""
        try:
            result = self.function(**self._parameters(rows), **self.data)
        except Exception as error:  # the user's code may raise anything
            if rows.ndim == 2 and len(rows) > 1:
                return np.concatenate([self._call(half) for half in np.array_split(rows, 2)])
            numerical = isinstance(error, ArithmeticError | ValueError)
            if (row := rows.ravel())[-1] or not numerical:
                fault = f"raised {type(error).__name__} ({error})"
                raise self._refusal(row, fault, numerical) from error
            return np.full(rows.shape[:-1], -np.inf)
        values = np.asarray(result)
        if values.dtype.kind not in "fiu" or values.size != rows[..., 0].size:
            wanted = "one number for each row of values" if rows.ndim == 2 else "one number"
            found = f"shape {values.shape}" if values.ndim else reprlib.repr(result)
            raise ModelError(f"The function must return {wanted}, but gave {found}.")
        if values.dtype.kind == "f" and values.dtype.itemsize < 8:
            raise ModelError(f"The function returns {values.dtype}. Have it compute in float64.")
        return values.reshape(rows.shape[:-1])

    def __call__(self, rows: np.ndarray, check: Callable[[], None] = lambda: None) -> np.ndarray:
        """`check` is called between the function's calls, and may raise to stop them."""
        values = np.empty(len(rows))
        with np.errstate(all="ignore"):
            for at in [slice(None)] if self.vectorised else range(len(rows)):
                check()
                values[at] = self._call(rows[at])
        for faulty in np.flatnonzero(~(values < np.inf) & (rows[:, -1] > 0)):
            raise self._refusal(rows[faulty], f"returns {values[faulty]}")
        return np.where((values > RULED_OUT) & (values < np.inf), values, -np.inf)
