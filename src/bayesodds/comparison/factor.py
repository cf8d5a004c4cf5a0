"""A Bayes factor, held on the log scale, and its grade in words."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesodds.errors import InputError
from bayesodds.numerics.printing import from_log, log_with_error

# Jeffreys's grades, with the boundaries rounded as is usual.
_GRADES = (
    (100, "decisive"),
    (30, "very strong"),
    (10, "strong"),
    (3, "substantial"),
    (1, "anecdotal"),
)
_ROUNDING = 1e-12


def _grade(log_factor: float) -> str:
    if abs(log_factor) <= _ROUNDING or math.isnan(log_factor):
        return "no"
    return next(word for least, word in _GRADES if abs(log_factor) >= math.log(least) - _ROUNDING)


@dataclass(frozen=True)
class BayesFactor:
    """p(data | first) / p(data | second). `se` is the standard error of `log`."""

    first: Hashable
    second: Hashable
    log: float
    se: float
    reliable: bool

    @property
    def value(self) -> float:
        """The factor itself. Past about 1e308 it is infinite, and only `log` holds it."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    @property
    def grade(self) -> str:
        """The strength of the evidence in words, the same whichever model it favours."""
        return _grade(self.log)

    @property
    def verdict(self) -> str:
        """The grade and the favoured model, unless the error leaves them open."""
        if not self.reliable:
            return "unreliable"
        if self.grade == "no" or abs(self.log) <= 2 * self.se:
            return "no evidence either way"
        grades = dict.fromkeys(_grade(abs(self.log) + side * 2 * self.se) for side in (-1, 1))
        return f"{' to '.join(grades)} evidence for {self.first if self.log > 0 else self.second}"

    def as_text(self, digits: int = 4) -> str:
        """Return the factor, with more digits if rounding would carry it into another grade."""
        text = from_log(self.log, digits)
        if 0 < abs(self.log) < 5 and _grade(math.log(float(text))) != self.grade and digits < 8:
            return self.as_text(digits + 1)
        return text

    def __repr__(self) -> str:
        return (
            f"BF({self.first} : {self.second}) = {self.as_text()}, "
            f"log {log_with_error(self.log, self.se)}: {self.verdict}"
        )


@dataclass(frozen=True, eq=False)
class BayesFactors:
    """The same two models on many data sets. `log` and `se` are arrays."""

    first: Hashable
    second: Hashable
    log: np.ndarray
    se: np.ndarray

    @property
    def value(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.log)

    def bayes_factor(self, first: Hashable, second: Hashable) -> Self:
        """Return the factors for `first` against `second`, as a `Comparison` does."""
        if {first, second} != {self.first, self.second}:
            raise InputError(f"The models are {self.first!r} and {self.second!r}.")
        return self if first == self.first else type(self)(first, second, -self.log, self.se)

    def __len__(self) -> int:
        return len(self.log)

    def __getitem__(self, position: Any) -> BayesFactor:
        log, se = float(self.log[position]), float(self.se[position])
        return BayesFactor(self.first, self.second, log, se, True)
