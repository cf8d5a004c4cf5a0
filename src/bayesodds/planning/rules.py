"""When a study looks at its data, and what it then concludes."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from bayesodds.comparison.by_name import check_keys
from bayesodds.errors import InputError
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats

MAX_SIZES, MAX_SIZE = 10_000, 10**9
# An outcome is the number of the model that has compelling evidence, or one of these last two.
INCONCLUSIVE, REFUSED = -2, -1
UNDECIDED = ("inconclusive", "refused")
_TIE = 1e-10  # closed forms can land on a bound, which is not yet past it


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def read_sizes(n: Any, least: int, most: int) -> np.ndarray:
    """Take one size or several, in rising order."""
    if isinstance(n, str | Mapping) or not hasattr(n, "__len__") or getattr(n, "ndim", 1) == 0:
        n = [n]
    if not 0 < len(n) <= MAX_SIZES:
        raise InputError(
            f"n must hold 1 to {MAX_SIZES:,} sizes, not {len(n):,}. "
            "A range runs upward, and a larger step makes it shorter."
        )
    sizes = np.array([whole_number("Each n", size, least, most) for size in n])
    if np.any(np.diff(sizes) <= 0):
        raise InputError("The sizes in n must rise. Each is a study's size, and not one group's.")
    return sizes


def read_bounds(bound: Any, names: Sequence[Hashable]) -> Floats:
    """Return the Bayes factor that counts as compelling for each model."""
    if isinstance(bound, Mapping):
        check_keys("bound", bound, dict.fromkeys(names))
        for name in (name for name in names if name not in bound):
            raise InputError(f"bound has no value for {name!r}. For none, give infinity.")
    elif np.ndim(bound):
        raise InputError(
            "bound must be one number, or a dict by model, as in "
            f"{dict.fromkeys(names, 6)}. Each is a Bayes factor in that model's favour."
        )
    else:
        bound = dict.fromkeys(names, bound)
    bounds = np.array([one_number("bound", bound[name], 0, math.inf) for name in names])
    for odd in bounds[bounds <= 1]:
        raise InputError(
            f"A bound is a Bayes factor in a model's favour, so it must be above 1, not {odd:g}."
        )
    return bounds


@dataclass(frozen=True, eq=False)
class Rule:
    """Stop at the first of the `looks` at which a model beats every other by over its bound.

    A study of a fixed size has one look.
    """

    looks: np.ndarray
    bounds: Floats

    def at(self, size: int) -> Rule:
        return Rule(np.array([size]), self.bounds)

    @np.errstate(invalid="ignore")
    def decide(self, log_z: Floats, se: Any = 0.0) -> tuple[np.ndarray, Floats]:
        """Return the outcome of each row, and the chance that its numerical error changed that.

        The arrays are shaped (data set, model). A row with NaN, or with no possible model, is
        refused.
        """
        order = np.argsort(log_z, axis=1)[:, -2:]
        second, best = np.take_along_axis(log_z, order, axis=1).T
        margin = best - second - np.log(self.bounds[order[:, 1]]) - _TIE
        outcome = np.where(margin > 0, order[:, 1], INCONCLUSIVE)
        outcome[np.isnan(best - second)] = REFUSED
        errors = np.take_along_axis(np.broadcast_to(se, log_z.shape), order, axis=1)
        doubt = special.ndtr(-np.abs(margin) / (np.hypot(*errors.T) + _TIE**2))
        return outcome, np.nan_to_num(doubt)
