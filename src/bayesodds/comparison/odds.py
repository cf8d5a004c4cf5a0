"""Posterior model probabilities and Bayes factors, computed on the log scale."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesodds.comparison.by_position import EvidenceTable, Listed, Names, Numbers, by_name
from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.terms import Terms
from bayesodds.errors import InputError, suggest
from bayesodds.estimators.result import PRIOR_ONLY, Evidence
from bayesodds.numerics.weights import Floats

MOST_AVERAGED = 256
_MOST_SUGGESTED = 200


def of_the_others(values: Floats) -> Floats:
    """Return the sums along the first axis that leave one out, so that nothing cancels."""
    before, after = (np.cumsum(v, axis=0) for v in (values[:-1], values[:0:-1]))
    blank = np.zeros_like(values[:1])
    return np.concatenate([blank, before]) + np.concatenate([after[::-1], blank])


def share_errors(shares: Floats, errors: Floats) -> Floats:
    """Return the delta-method errors of probabilities, from independent errors of the log Z."""
    variance = (of_the_others(shares) * errors) ** 2 + of_the_others((shares * errors) ** 2)
    return shares * np.sqrt(variance)


@dataclass(frozen=True, eq=False, repr=False)
class Odds:
    """The evidence of each model, and what follows from it under the `prior` probabilities.

    The covariance of the log Z is `errors @ errors.T`. None means that they are independent.
    If the prior was itself estimated, `errors` is of prior x Z and `prior_errors` of the prior.
    """

    evidence: Mapping[Hashable, Evidence]
    prior: Mapping[Hashable, float]
    errors: Floats | None = None
    prior_errors: Floats | None = None

    @cached_property
    def names(self) -> Names:
        table = self.evidence
        return table.names if isinstance(table, EvidenceTable) else Listed(table)

    @property
    def terms(self) -> Terms | None:
        """The terms of each model, if the models are subsets of some."""
        return self.names if isinstance(self.names, Terms) else None

    @cached_property
    def columns(self) -> tuple[Floats, Floats, Floats]:
        """Every model's log Z, its error and its prior probability, in the order of `names`."""
        table, prior = self.evidence, self.prior
        chances = prior.array if isinstance(prior, Numbers) else np.array([prior[n] for n in table])
        if isinstance(table, EvidenceTable):
            return table.log_z, table.se, chances
        log_z, se = np.array([(found.log_z, found.se) for found in table.values()]).T
        return log_z, se, chances

    @property
    def reliable(self) -> bool:
        """Whether every model's evidence is reliable, as each probability depends on all."""
        table = self.evidence
        return isinstance(table, EvidenceTable) or all(found.reliable for found in table.values())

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
    def log_shares(self) -> Floats:
        """The log posterior probabilities, in the order of `names`."""
        log_z, _, prior = self.columns
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.log(prior) + (log_z - log_z.max())
            return terms - logsumexp(terms)

    @cached_property
    def log_probability(self) -> Mapping[Hashable, float]:
        """Log posterior probabilities, which stay finite where `probability` underflows."""
        return by_name(self.names, self.log_shares)

    @cached_property
    def probability(self) -> Mapping[Hashable, float]:
        return by_name(self.names, np.exp(self.log_shares))

    @cached_property
    @np.errstate(invalid="ignore", over="ignore")
    def probability_se(self) -> Mapping[Hashable, float]:
        shares = np.exp(self.log_shares)
        if self.errors is None:
            return by_name(self.names, share_errors(shares, self.columns[1]))
        slopes = -np.tile(shares, (len(shares), 1))
        np.fill_diagonal(slopes, of_the_others(shares))
        return by_name(self.names, shares * np.abs(np.hypot.reduce(slopes @ self.errors, axis=1)))

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.log_shares, kind="stable")

    def leading(self, count: int) -> list[Hashable]:
        """Return the names of the most probable models, in order."""
        return [self.names[position] for position in self._order[:count]]

    @property
    def best(self) -> Hashable:
        """The name of the most probable model."""
        return self.leading(1)[0]

    @property
    def ranked(self) -> list[Hashable]:
        """The models' names, the most probable first."""
        return self.leading(len(self.names))

    @property
    def possible(self) -> list[Hashable]:
        """The names of the models that neither the prior nor the data rule out."""
        return [self.names[k] for k in np.flatnonzero(self.log_shares != -np.inf).tolist()]

    @cached_property
    def mixture(self) -> tuple[dict[Hashable, float], float]:
        """The models that averages run over, with their weights, and the weight of one by lot.

        Of a formula's many, the probable ones keep their own weights, and a systematic sample
        stands for the rest (Fearnhead and Clifford, 2003).
        """
        if self.terms is None or len(self.names) <= MOST_AVERAGED:
            return {name: self.probability[name] for name in self.possible}, 0.0
        shares = np.exp(self.log_shares[self._order])
        lots = np.cumsum(shares[::-1])[::-1][:MOST_AVERAGED] / np.arange(MOST_AVERAGED, 0, -1)
        kept = max(int(np.argmax(shares[:MOST_AVERAGED] <= lots)), 1)
        marks = (np.arange(MOST_AVERAGED - kept) + 0.5) * lots[kept]
        drawn = kept + np.searchsorted(np.cumsum(shares[kept:]), marks)
        weights = np.bincount(drawn, minlength=kept) * lots[kept]
        weights[:kept] = shares[:kept]
        chosen = {self.names[self._order[k]]: float(weights[k]) for k in np.flatnonzero(weights)}
        return chosen, float(lots[kept])

    def check_names(self, names: Iterable[Hashable]) -> None:
        for name in names:
            if not isinstance(name, Hashable) or name not in self.evidence:
                choices = islice(self.evidence, _MOST_SUGGESTED)
                raise InputError(f"There is no model {name!r}. {suggest(name, choices)}")

    def bayes_factor(self, first: Hashable, second: Hashable) -> BayesFactor:
        """Return the Bayes factor for `first` against `second`."""
        self.check_names((first, second))
        top, bottom = self.evidence[first], self.evidence[second]
        if self.names.position(first) == self.names.position(second):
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

    def inclusions(self, matched: bool = False) -> dict[str, BayesFactor]:
        """Return the inclusion factor of each term that some models have and some lack."""
        found = {}
        for term in self.terms.labels if self.terms is not None else ():
            with suppress(InputError):
                found[term] = self.inclusion(term, matched=matched)
        return found

    def _sides(self, group: Any, matched: bool) -> tuple[str, np.ndarray, np.ndarray]:
        """Return a label for the group, and which models count for it and against it."""
        if self.terms is not None and (self.terms.knows(group) or matched):
            return group, *self.terms.sides(group, matched)
        if matched:
            raise InputError("Only the models of a formula can be matched.")
        members = [group] if not isinstance(group, Iterable) or isinstance(group, str) else [*group]
        self.check_names(members)
        inside = np.zeros(len(self.names), bool)
        inside[[self.names.position(member) for member in members]] = True
        return " + ".join(map(str, dict.fromkeys(members))), inside, ~inside

    def inclusion(
        self, group: Iterable[Hashable], name: str | None = None, *, matched: bool = False
    ) -> BayesFactor:
        """Return the Bayes factor for a group of models, or those with a term, against the rest.

        It is their posterior odds over their prior odds. `name` labels the group. With `matched`,
        only those models count that have the term's lower terms and no interaction above it.
        """
        label, *sides = self._sides(group, matched)
        _, errors, prior = self.columns
        log_factor, (slopes, prior_slopes) = 0.0, np.zeros((2, len(prior)))
        for sign, side in zip((1, -1), sides, strict=True):
            if not (side := side & (prior > 0)).any():
                raise InputError(
                    "An inclusion Bayes factor needs a model with prior probability "
                    f"{'in' if sign > 0 else 'outside'} the group."
                )
            total, before = float(logsumexp(self.log_shares[side])), prior[side].sum()
            log_factor += sign * (total - math.log(before))
            prior_slopes[side] = sign * prior[side] / before
            slopes[side] = sign * np.exp(self.log_shares[side] - total) if total > -math.inf else 0
        with np.errstate(invalid="ignore"):
            parts = [(slopes * errors)[prior > 0] if self.errors is None else slopes @ self.errors]
        parts += [] if self.prior_errors is None else [prior_slopes @ self.prior_errors]
        error = float(np.linalg.norm(np.concatenate(parts)))
        name = name or (label if self.terms is not None and self.terms.knows(group) else None)
        names = (name, f"not {name}") if name else (label, "the rest")
        return BayesFactor(*names, log_factor, error, self.reliable)
