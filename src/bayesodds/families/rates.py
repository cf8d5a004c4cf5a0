"""The rates of several groups, in closed form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from bayesodds.errors import InputError
from bayesodds.families.bernoulli import BetaBernoulli, PointBernoulli
from bayesodds.frontends.family import Family
from bayesodds.frontends.numpyro.densities.bernoulli_sequence import BernoulliSequence
from bayesodds.frontends.numpyro.densities.truncated_beta import TruncatedBeta
from bayesodds.numerics.adaptive import Integral
from bayesodds.numerics.beta_order import MAX_ORDERED_SHAPES, draw_above, log_chance_above
from bayesodds.numerics.inputs import one_number
from bayesodds.numerics.weights import Floats

DIFFERENCE = "difference"
_MOST_DRAWN = 40  # groups


@dataclass(frozen=True)
class Rates(Family):
    """Each of the `groups` has its own rate with this `prior`. With no groups, all rows share one.

    `group` numbers each row's group from 0. `higher` is the one of two groups whose rate is the
    higher, if the prior says so. `concentration` replaces the prior's a + b, at the same mean.
    """

    data_names = row_names = ("successes", "trials", "group")
    prior: BetaBernoulli | PointBernoulli
    groups: tuple[str, ...] = ()
    higher: int | None = None
    concentration: float | None = None

    def __post_init__(self) -> None:
        if isinstance(prior := self.prior, BetaBernoulli):
            given = prior.a + prior.b if self.concentration is None else self.concentration
            object.__setattr__(
                self, "concentration", one_number("concentration", given, 1e-14, 1e18)
            )

    @property
    def hyperparameter_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("concentration",) * isinstance(self.prior, BetaBernoulli)

    @property
    def sites(self) -> list[str]:
        return [f"rate of {name}" for name in self.groups] or ["rate"]

    def _shapes(self, concentration: Any) -> dict[str, Any]:
        if isinstance(prior := self.prior, PointBernoulli):
            return {}
        ratio = concentration / (prior.a + prior.b)
        return {"a": prior.a * ratio, "b": prior.b * ratio}

    def program(self, successes: Any, trials: Any, group: Any, concentration: Any = None) -> None:
        if isinstance(self.prior, PointBernoulli):
            rates = jnp.array([numpyro.deterministic("rate", self.prior.theta)])
        else:
            (a, b), ends = self._shapes(concentration).values(), (self.prior.low, self.prior.high)
            prior = dist.Beta(a, b) if ends == (0, 1) else TruncatedBeta(a, b, *ends)
            rates = jnp.stack([numpyro.sample(site, prior) for site in self.sites])
        if self.higher is not None:
            holds = rates[self.higher] > rates[1 - self.higher]
            numpyro.factor("order", jnp.where(holds, math.log(2), -jnp.inf))
        each = rates[group * bool(self.groups)]
        numpyro.sample("outcomes", BernoulliSequence(each, trials), obs=successes)

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        successes, trials, group = (np.asarray(data[name]) for name in self.data_names)
        if np.any(successes > trials) and len(successes) > 1:
            raise InputError("In some row the successes exceed the trials.")
        totals = {"successes": successes.sum(dtype=float), "trials": trials.sum(dtype=float)}
        self.prior.check_data({name: float(total) for name, total in totals.items()})
        return {"successes": successes, "trials": trials, "group": group}

    def row_counts(self, data: dict[str, Any], least: int = 1) -> range:
        return range(least, len(data["trials"]) + 1)

    def totals(self, data: dict[str, Any], rows: Sequence[int]) -> dict[str, Floats]:
        """Return the counts by (stop, group), after each of these numbers of rows."""
        stops, which = np.unique(rows, return_inverse=True)
        parts = [*map(slice, [0, *stops], stops, strict=False)]
        group, count = data["group"] * bool(self.groups), len(self.sites)
        return {
            name: np.cumsum([np.bincount(group[p], data[name][p], count) for p in parts], 0, float)[
                which
            ]
            for name in ("successes", "trials")
        }

    def _log_order(self, successes: Floats, trials: Floats, a: Any, b: Any) -> Floats:
        """Ordering two rates doubles their prior where it holds, and removes the rest."""
        if (size := np.max(trials + a + b)) > MAX_ORDERED_SHAPES:
            raise InputError(
                f"A one-sided test takes up to {MAX_ORDERED_SHAPES:,.0f} trials a group, the "
                f"prior's a + b included, not {size:,.0f}."
            )
        shapes = np.stack([a + successes, b + (trials - successes)]).transpose(2, 0, 1)
        return math.log(2) + log_chance_above(*shapes[:: -1 if self.higher else 1])

    def integrals(self, cells: Sequence[tuple[Self, dict[str, Any]]]) -> Integral:
        """Each cell's data are the first rows of the longest, so one pass adds them all up."""
        rows = [len(data["trials"]) for _, data in cells]
        values = self.totals(cells[rows.index(max(rows))][1], rows)
        values |= self._shapes(np.array([[member.concentration] for member, _ in cells]))
        log_z = self.prior.log_evidences(values).sum(axis=-1)
        if self.higher is not None:
            log_z += self._log_order(**values)
        return Integral(log_z, np.zeros(len(cells)))

    def integral(self, data: dict[str, Any]) -> Integral:
        return Integral(float(self.integrals([(self, data)]).log[0]))

    def _draws(self, counts: Floats, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        """`counts` has each group's successes and trials."""
        shapes = self._shapes(self.concentration)
        if self.higher is None:
            prior, some = self.prior.replace(**shapes), counts[:_MOST_DRAWN]
            each = (dict(zip(prior.data_names, row, strict=True)) for row in some)
            rates = [prior.posterior_draws(data, count, rng)["theta"] for data in each]
        else:
            step = -1 if self.higher else 1
            first, second = np.add(np.diff(counts, prepend=0), [*shapes.values()])[::step]
            rates = [*special.expit(draw_above(first, second, count, rng)[::step])]
        draws = dict(zip(self.sites, rates, strict=False))
        return draws | ({DIFFERENCE: rates[0] - rates[1]} if len(self.groups) == 2 else {})

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self._draws(np.zeros((len(self.sites), 2)), count, rng)

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self._draws(
            np.vstack([*self.totals(data, [len(data["trials"])]).values()]).T, count, rng
        )
