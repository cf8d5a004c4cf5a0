"""Models with a closed-form marginal likelihood.

The Bernoulli families take the data `successes` and `trials`. They give the probability of
the observed sequence, so there is no binomial coefficient.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.errors import InputError, suggest
from bayesodds.model.bernoulli_sequence import BernoulliSequence
from bayesodds.model.family import Family
from bayesodds.model.truncated_beta import TruncatedBeta
from bayesodds.numerics.beta import BetaKernel, log_beta_bernoulli
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

__all__ = ["BetaBernoulli", "PointBernoulli"]

_sample_logits = jax.jit(BetaKernel.sample_logits, static_argnums=2)


def _number(name: str, value: Any, low: float, high: float) -> float:
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not low <= float(array) <= high:
        raise InputError(f"{name} must be one number from {low:g} to {high:g}, not {value!r}.")
    return float(array)


def _observe(theta: Any, successes: Any, trials: Any) -> None:
    numpyro.sample("outcomes", BernoulliSequence(theta, trials), obs=successes)


class _BernoulliFamily(Family):
    data_names = ("successes", "trials")
    outcome_name = "successes"

    def __call__(self, successes: Any, trials: Any, **hyperparameters: Any) -> None:
        self.program(successes, trials, **self.replace(**hyperparameters).hyperparameters)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        counts = {}
        for name in self.data_names:
            if name not in data:
                raise InputError(f"{type(self).__name__} needs the data value {name!r}.")
            counts[name] = _number(name, data[name], 0, 1e15)
            if not counts[name].is_integer():
                raise InputError(f"{name} must be a whole number, not {data[name]!r}.")
        if counts["successes"] > counts["trials"]:
            raise InputError(f"successes ({data['successes']}) exceed trials ({data['trials']}).")
        return counts

    def _check_names(self, given: dict[str, Any], known: tuple[str, ...]) -> None:
        for name in given.keys() - known:
            raise InputError(
                f"{type(self).__name__} has no hyperparameter {name!r}. {suggest(name, known)}"
            )


@dataclass(frozen=True)
class BetaBernoulli(_BernoulliFamily):
    """theta ~ Beta(a, b), cut to (low, high) and renormalised; each trial ~ Bernoulli(theta).

    Uncut, the evidence of z successes in N trials is B(z + a, N - z + b) / B(a, b).
    """

    a: float = 1.0
    b: float = 1.0
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            object.__setattr__(
                self, name, _number(f"The shape {name}", getattr(self, name), 1e-10, 1e14)
            )
        for name in ("low", "high"):
            object.__setattr__(self, name, _number(name, getattr(self, name), 0, 1))
        if self.low >= self.high:
            raise InputError(
                f"low ({self.low:g}) must be below high ({self.high:g}). "
                "For a single value use PointBernoulli."
            )

    @classmethod
    def from_mode(
        cls, mode: float, concentration: float, low: float = 0.0, high: float = 1.0
    ) -> Self:
        """Build the prior with a = mode (concentration - 2) + 1 and a + b = concentration."""
        mode = _number("mode", mode, 0, 1)
        excess = _number("concentration", concentration, 2, 1e14) - 2
        return cls(mode * excess + 1, (1 - mode) * excess + 1, low, high)

    @staticmethod
    def program(successes: Any, trials: Any, a: Any, b: Any, bounds: Any) -> None:
        prior = dist.Beta(a, b) if bounds is None else TruncatedBeta(a, b, *bounds)
        _observe(numpyro.sample("theta", prior), successes, trials)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return {"a": self.a, "b": self.b, "bounds": self._bounds}

    @property
    def _bounds(self) -> tuple[float, float] | None:
        return None if (self.low, self.high) == (0.0, 1.0) else (self.low, self.high)

    def replace(self, **hyperparameters: Any) -> Self:
        self._check_names(hyperparameters, ("a", "b", "mode", "concentration", "low", "high"))
        if not hyperparameters.keys() & {"mode", "concentration"}:
            return dataclasses.replace(self, **hyperparameters)
        if hyperparameters.keys() & {"a", "b"}:
            raise InputError("Give either the shapes a and b, or mode and concentration, not both.")
        current = {"concentration": self.a + self.b, "low": self.low, "high": self.high}
        if "concentration" not in hyperparameters and self.a + self.b <= 2:
            raise InputError(
                "A mode needs a concentration above 2 to have any effect: give that too."
            )
        if "mode" not in hyperparameters:
            if min(self.a, self.b) < 1 or self.a + self.b == 2:
                raise InputError(f"Beta({self.a:g}, {self.b:g}) has no single mode: give mode too.")
            current["mode"] = (self.a - 1) / (self.a + self.b - 2)
        return self.from_mode(**(current | hyperparameters))

    def log_evidence(self, data: dict[str, Any]) -> float:
        failures = data["trials"] - data["successes"]
        with computing():
            return float(
                log_beta_bernoulli(data["successes"], failures, self.a, self.b, self._bounds)
            )

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        a, b = self.a + data["successes"], self.b + (data["trials"] - data["successes"])
        if self._bounds is None:
            return {"theta": rng.beta(a, b, count)}
        with computing():
            key = jax.random.key(rng.integers(2**32))
            logits = np.asarray(_sample_logits(BetaKernel.of(a, b, self._bounds), key, (count,)))
        return {"theta": np.clip(special.expit(logits), self.low, self.high)}


@dataclass(frozen=True)
class PointBernoulli(_BernoulliFamily):
    """Each trial ~ Bernoulli(theta) with theta known. It may be 0 or 1."""

    theta: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", _number("theta", self.theta, 0, 1))

    @staticmethod
    def program(successes: Any, trials: Any, theta: Any) -> None:
        _observe(numpyro.deterministic("theta", theta), successes, trials)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return {"theta": self.theta}

    def replace(self, **hyperparameters: Any) -> Self:
        self._check_names(hyperparameters, ("theta",))
        return dataclasses.replace(self, **hyperparameters)

    def log_evidence(self, data: dict[str, Any]) -> float:
        failures = data["trials"] - data["successes"]
        return float(
            special.xlogy(data["successes"], self.theta) + special.xlog1py(failures, -self.theta)
        )

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return {"theta": np.full(count, self.theta)}
