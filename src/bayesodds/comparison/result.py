"""Bayes factors and posterior model probabilities, computed on the log scale."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayesodds.comparison.table import Table
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.result import Evidence
from bayesodds.numerics.printing import from_log, with_error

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

    def __repr__(self) -> str:
        return (
            f"BF({self.first} : {self.second}) = {from_log(self.log)}, "
            f"log {with_error(self.log, self.se)}: {self.verdict}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The evidence of each model, and what follows from it under the `prior` probabilities."""

    evidence: dict[Hashable, Evidence]
    prior: dict[Hashable, float]

    @property
    def reliable(self) -> bool:
        """Whether every model's evidence is reliable, as each probability depends on all."""
        return all(result.reliable for result in self.evidence.values())

    @cached_property
    def log_probability(self) -> dict[Hashable, float]:
        """Log posterior probabilities, which stay finite where `probability` underflows."""
        log_z = np.array([result.log_z for result in self.evidence.values()])
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.log([self.prior[name] for name in self.evidence]) + (log_z - log_z.max())
            return dict(zip(self.evidence, map(float, terms - logsumexp(terms)), strict=True))

    @cached_property
    def probability(self) -> dict[Hashable, float]:
        return {name: math.exp(value) for name, value in self.log_probability.items()}

    @cached_property
    def probability_se(self) -> dict[Hashable, float]:
        """Standard errors by the delta method. The models' estimates are independent."""
        shares = np.array(list(self.probability.values()))
        errors = np.array([result.se for result in self.evidence.values()])
        slopes = -np.tile(shares, (len(shares), 1))
        np.fill_diagonal(slopes, 0.0)
        np.fill_diagonal(slopes, -slopes.sum(axis=1))  # 1 - p, without cancelling
        with np.errstate(invalid="ignore"):
            relative = np.hypot.reduce(slopes * errors, axis=1)
        return dict(zip(self.evidence, map(float, shares * np.abs(relative)), strict=True))

    @property
    def best(self) -> Hashable:
        """The name of the most probable model."""
        return max(self.evidence, key=self.log_probability.__getitem__)

    def bayes_factor(self, first: Hashable, second: Hashable) -> BayesFactor:
        """Return the Bayes factor for `first` against `second`."""
        for name in (first, second):
            if name not in self.evidence:
                raise InputError(
                    f"There is no model {name!r}. {suggest(name, map(str, self.evidence))}"
                )
        top, bottom = self.evidence[first], self.evidence[second]
        if first == second:
            return BayesFactor(first, second, 0.0, 0.0, top.reliable)
        if top.log_z == bottom.log_z == -math.inf:
            raise InputError(
                f"The data are impossible under both {first!r} and {second!r}, "
                "so their Bayes factor is 0/0."
            )
        reliable = top.reliable and bottom.reliable
        return BayesFactor(
            first, second, top.log_z - bottom.log_z, math.hypot(top.se, bottom.se), reliable
        )

    def table(self) -> Table:
        """Return the printed form: one row a model, then the best model against each other."""
        rows: list[tuple[str, ...]] = []
        for name, result in self.evidence.items():
            error = self.probability_se[name]
            posterior = from_log(self.log_probability[name]) + (f" ± {error:.1e}" if error else "")
            method = result.method if result.reliable else f"{result.method} (UNRELIABLE)"
            rows.append(
                (
                    str(name),
                    with_error(result.log_z, result.se),
                    method,
                    f"{self.prior[name]:.4g}",
                    posterior,
                )
            )
        notes = [
            repr(self.bayes_factor(self.best, name)) for name in self.evidence if name != self.best
        ]
        notes += [
            f"UNRELIABLE, {name}: {'; '.join(r.failures)}"
            for name, r in self.evidence.items()
            if r.failures
        ]
        if not self.reliable:
            notes.append("Every posterior probability depends on an unreliable estimate.")
        return Table(("model", "log Z", "method", "prior", "posterior"), rows, notes)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()
