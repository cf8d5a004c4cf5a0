"""Models with a closed-form marginal likelihood.

The Bernoulli families take the data `successes` and `trials`. They give the probability of
the observed sequence, so there is no binomial coefficient.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import xlog1py, xlogy
from scipy import special

from bayesodds.errors import InputError
from bayesodds.frontends.family import AdditiveFamily, ClosedForm, evaluate_once
from bayesodds.frontends.numpyro.densities.bernoulli_sequence import BernoulliSequence
from bayesodds.frontends.numpyro.densities.truncated_beta import TruncatedBeta
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.beta import BetaKernel, log_beta_bernoulli
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.rising import MOST_QUICK_TRIALS, quick_beta_bernoulli
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

_sample_logits = jax.jit(BetaKernel.sample_logits, static_argnums=2)
_MOST_ROWS = 10_000_000
_QUADRATURE_NODES = 4096


def _observe(theta: Any, successes: Any, trials: Any) -> None:
    numpyro.sample("outcomes", BernoulliSequence(theta, trials), obs=successes)


def _shapes(given: Mapping[str, Any]) -> tuple[Any, Any, tuple[Any, Any] | None]:
    """Return a, b and the bounds, from either form of the hyperparameters."""
    bounds = (given["low"], given["high"]) if "low" in given else None
    if "mode" not in given:
        return given["a"], given["b"], bounds
    excess = given["concentration"] - 2
    return given["mode"] * excess + 1, (1 - given["mode"]) * excess + 1, bounds


def _beta_evidence(formula: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    a, b, bounds = _shapes(values)
    counts = values["successes"], values["trials"] - values["successes"]
    return formula(*counts, a, b, *[bounds] * (bounds is not None))


def _point_evidence(values: Mapping[str, Any]) -> Any:
    failures = values["trials"] - values["successes"]
    return xlogy(values["successes"] * 1.0, values["theta"]) + xlog1py(
        failures * 1.0, -values["theta"]
    )


_QUICK, _CAREFUL = (partial(_beta_evidence, f) for f in (quick_beta_bernoulli, log_beta_bernoulli))


class _BernoulliFamily(AdditiveFamily):
    data_names = ("successes", "trials")
    outcome_name = "successes"

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        if np.ndim(data.get("successes", 0)):
            data = {name: column.sum() for name, column in self.by_row(data, False).items()}
        counts = {}
        for name in self.data_names:
            if name not in data:
                raise InputError(f"{type(self).__name__} needs the data value {name!r}.")
            counts[name] = one_number(name, data[name], 0, 1e15)
            if not counts[name].is_integer():
                raise InputError(f"{name} must be a whole number, not {data[name]!r}.")
        if counts["successes"] > counts["trials"]:
            raise InputError(f"successes ({data['successes']}) exceed trials ({data['trials']}).")
        return counts

    def tally(self, data: dict[str, Any]) -> tuple[Any, Any]:
        return [1.0, 0.0], [data["successes"], data["trials"] - data["successes"]]

    def check_part(self, part: dict[str, Any], whole: dict[str, Any]) -> None:
        failures = [counts["trials"] - counts["successes"] for counts in (part, whole)]
        if part["successes"] > whole["successes"] or failures[0] > failures[1]:
            some, every = ("{successes:g} of {trials:g}".format(**c) for c in (part, whole))
            raise InputError(
                f"The training data, {some}, are not a part of the data, {every}. "
                "The data must include them."
            )

    def by_row(self, data: dict[str, Any], any_order: bool) -> dict[str, Floats]:
        if np.ndim(data.get("successes", 0)) == 0:
            successes, trials = self.check_data(data).values()
            if not any_order and 0 < successes < trials:
                raise InputError(
                    "Counts do not tell the order of the trials. Give successes as a list of 0s "
                    "and 1s, and leave trials out."
                )
            if trials > _MOST_ROWS:
                raise InputError(f"Trials are taken one by one only up to {_MOST_ROWS:,}.")
            return {
                "successes": (np.arange(trials) < successes) * 1.0,
                "trials": np.ones(int(trials)),
            }
        rows = np.asarray(data["successes"]), np.asarray(data.get("trials", 1))
        if rows[0].ndim > 1 or rows[1].shape not in ((), rows[0].shape):
            raise InputError("successes and trials must be lists of the same length.")
        if rows[1].ndim == 0 and rows[1] != 1:
            raise InputError(
                "With a list of successes, give a list of trials too, or none for 1 each."
            )
        if any(column.dtype.kind not in "biuf" for column in rows):
            raise InputError("successes and trials must be numbers.")
        table = np.column_stack(np.broadcast_arrays(*rows)).astype(float)
        for row in np.unique(table, axis=0):
            self.check_data(dict(zip(self.data_names, row.tolist(), strict=True)))
        return dict(zip(self.data_names, table.T, strict=True))


@dataclass(frozen=True)
class BetaBernoulli(_BernoulliFamily):
    """theta ~ Beta(a, b), cut to (low, high) and renormalised; each trial ~ Bernoulli(theta).

    Uncut, the evidence of z successes in N trials is B(z + a, N - z + b) / B(a, b).
    """

    hyperparameter_names = ("a", "b", "mode", "concentration", "low", "high")
    a: float = 1.0
    b: float = 1.0
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            object.__setattr__(
                self, name, one_number(f"The shape {name}", getattr(self, name), 1e-10, 1e14)
            )
        for name in ("low", "high"):
            object.__setattr__(self, name, one_number(name, getattr(self, name), 0, 1))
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
        mode = one_number("mode", mode, 0, 1)
        concentration = one_number("concentration", concentration, 2, 1e14)
        return cls(*_shapes({"mode": mode, "concentration": concentration})[:2], low, high)

    @staticmethod
    def program(successes: Any, trials: Any, **shape: Any) -> None:
        a, b, bounds = _shapes(shape)
        prior = dist.Beta(a, b) if bounds is None else TruncatedBeta(a, b, *bounds)
        _observe(numpyro.sample("theta", prior), successes, trials)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return self.opened(())

    def opened(self, names: Collection[str]) -> dict[str, Any]:
        cut = self._bounds or {"low", "high"} & {*names}
        bounds = {"low": self.low, "high": self.high} if cut else {}
        if not {"mode", "concentration"} & {*names}:
            return {"a": self.a, "b": self.b} | bounds
        if "mode" not in names and (min(self.a, self.b) < 1 or self.a + self.b == 2):
            raise InputError(f"Beta({self.a:g}, {self.b:g}) has no single mode: give mode too.")
        mode = 0.5 if "mode" in names else (self.a - 1) / (self.a + self.b - 2)
        return {"mode": mode, "concentration": self.a + self.b} | bounds

    @property
    def _bounds(self) -> tuple[float, float] | None:
        return None if (self.low, self.high) == (0.0, 1.0) else (self.low, self.high)

    def replace(self, **hyperparameters: Any) -> Self:
        self.check_names(hyperparameters)
        if not hyperparameters.keys() & {"mode", "concentration"}:
            return dataclasses.replace(self, **hyperparameters)
        if hyperparameters.keys() & {"a", "b"}:
            raise InputError("Give either the shapes a and b, or mode and concentration, not both.")
        if "concentration" not in hyperparameters and self.a + self.b <= 2:
            raise InputError(
                "A mode needs a concentration above 2 to have any effect: give that too."
            )
        return self.from_mode(**(self.opened(hyperparameters) | hyperparameters))

    def closed_form(self, values: Mapping[str, Any]) -> ClosedForm:
        if "low" in values:
            return ClosedForm(_CAREFUL, _QUADRATURE_NODES)
        return ClosedForm(_QUICK if np.max(values["trials"]) <= MOST_QUICK_TRIALS else _CAREFUL)

    def integral(self, data: dict[str, Any]) -> Integral:
        with computing():
            return Integral(float(evaluate_once(_CAREFUL, data | self.hyperparameters)))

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

    hyperparameter_names = ("theta",)
    theta: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", one_number("theta", self.theta, 0, 1))

    @staticmethod
    def program(successes: Any, trials: Any, theta: Any) -> None:
        _observe(numpyro.deterministic("theta", theta), successes, trials)

    def closed_form(self, values: Mapping[str, Any]) -> ClosedForm:
        return ClosedForm(_point_evidence)

    def integral(self, data: dict[str, Any]) -> Integral:
        with computing():
            return Integral(float(evaluate_once(_point_evidence, data | self.hyperparameters)))

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return {"theta": np.full(count, self.theta)}
