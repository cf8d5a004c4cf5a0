"""Posterior model probabilities and Bayes factors, computed on the log scale."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesodds.comparison.factor import BayesFactor
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.result import PRIOR_ONLY, Evidence
from bayesodds.numerics.weights import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Odds:
    """The evidence of each model, and what follows from it under the `prior` probabilities.

    The covariance of the log Z is `errors @ errors.T`. None means that they are independent.
    If the prior was itself estimated, `errors` is of prior x Z and `prior_errors` of the prior.
    """

    evidence: dict[Hashable, Evidence]
    prior: dict[Hashable, float]
    errors: Floats | None = None
    prior_errors: Floats | None = None

    @property
    def reliable(self) -> bool:
        """Whether every model's evidence is reliable, as each probability depends on all."""
        return all(result.reliable for result in self.evidence.values())

    @property
    def prior_only(self) -> bool:
        return all(result.method == PRIOR_ONLY for result in self.evidence.values())

    @property
    def stage(self) -> str:
        """What the draws are of."""
        return "prior" if self.prior_only else "posterior"

    def _error_of_prior(self, slopes: Mapping[Hashable, float]) -> float:
        if self.prior_errors is None:
            return 0.0
        return float(
            np.linalg.norm([slopes.get(n, 0.0) for n in self.evidence] @ self.prior_errors)
        )

    def error_of(self, slopes: Mapping[Hashable, Any]) -> Any:
        """Return the delta-method error of a number or array with these slopes in the log Z."""
        stacked = np.stack(np.broadcast_arrays(*slopes.values()), axis=-1)
        with np.errstate(invalid="ignore"):
            if self.errors is None:
                parts = stacked * [self.evidence[name].se for name in slopes]
            else:
                rows = dict(zip(self.evidence, self.errors, strict=True))
                parts = stacked @ np.stack([rows[name] for name in slopes])
            return np.abs(np.hypot.reduce(parts, axis=-1))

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
        shares = np.array(list(self.probability.values()))
        slopes = -np.tile(shares, (len(shares), 1))
        np.fill_diagonal(slopes, 0.0)
        np.fill_diagonal(slopes, -slopes.sum(axis=1))  # 1 - p, without cancelling
        relative = self.error_of(dict(zip(self.evidence, slopes.T, strict=True)))
        with np.errstate(invalid="ignore"):
            return dict(zip(self.evidence, map(float, shares * relative), strict=True))

    @property
    def best(self) -> Hashable:
        """The name of the most probable model."""
        return max(self.evidence, key=self.log_probability.__getitem__)

    @property
    def ranked(self) -> list[Hashable]:
        """The models' names, the most probable first."""
        return sorted(self.evidence, key=lambda name: -self.log_probability[name])

    @property
    def possible(self) -> list[Hashable]:
        """The names of the models that neither the prior nor the data rule out."""
        return [name for name, value in self.log_probability.items() if value != -math.inf]

    def check_names(self, names: Iterable[Hashable]) -> None:
        for name in names:
            if not isinstance(name, Hashable) or name not in self.evidence:
                raise InputError(f"There is no model {name!r}. {suggest(name, self.evidence)}")

    def bayes_factor(self, first: Hashable, second: Hashable) -> BayesFactor:
        """Return the Bayes factor for `first` against `second`."""
        self.check_names((first, second))
        top, bottom = self.evidence[first], self.evidence[second]
        if first == second:
            return BayesFactor(first, second, 0.0, 0.0, top.reliable)
        if top.log_z == bottom.log_z == -math.inf:
            raise InputError(
                f"The data are impossible under both {first!r} and {second!r}, "
                "so their Bayes factor is 0/0."
            )
        slopes = {first: 1.0, second: -1.0}
        error = math.hypot(self.error_of(slopes), self._error_of_prior(slopes))
        reliable = top.reliable and bottom.reliable
        return BayesFactor(first, second, top.log_z - bottom.log_z, error, reliable)

    def inclusion(self, group: Iterable[Hashable], name: str | None = None) -> BayesFactor:
        """Return the Bayes factor for a group of models against the rest.

        It is their posterior odds over their prior odds. `name` labels the group.
        """
        members = [group] if not isinstance(group, Iterable) or isinstance(group, str) else [*group]
        self.check_names(members)
        log_factor, slopes, prior_slopes = 0.0, dict[Hashable, float](), dict[Hashable, float]()
        for sign, inside in ((1, True), (-1, False)):
            side = [n for n in self.evidence if (n in members) == inside and self.prior[n]]
            if not side:
                raise InputError(
                    "An inclusion Bayes factor needs a model with prior probability "
                    f"{'in' if inside else 'outside'} the group."
                )
            logs = np.array([self.log_probability[n] for n in side])
            total = float(logsumexp(logs))
            before = sum(self.prior[n] for n in side)
            log_factor += sign * (total - math.log(before))
            prior_slopes |= {n: sign * self.prior[n] / before for n in side}
            weights = np.exp(logs - total) if math.isfinite(total) else np.zeros(len(side))
            slopes |= dict(zip(side, sign * weights, strict=True))
        label = name or " + ".join(map(str, dict.fromkeys(members)))
        error = math.hypot(self.error_of(slopes), self._error_of_prior(prior_slopes))
        return BayesFactor(
            label, f"not {label}" if name else "the rest", log_factor, error, self.reliable
        )
