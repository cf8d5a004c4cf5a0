"""The test of one proportion, or of equal proportions in groups, in closed form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.api import compare
from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.families.rates import Rates
from bayesodds.io.tables.trials import Trials

if TYPE_CHECKING:
    from xarray import Dataset

MAX_GROUPS = 10_000
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Proportion:
    """A rate with this prior against the `null`, or a rate for each group against one for all.

    `higher` is the one of two groups that has the higher rate, if the alternative says so.
    """

    data: Trials
    prior: BetaBernoulli
    null: PointBernoulli
    higher: int | None = None

    def __post_init__(self) -> None:
        count = len(self.data.groups)
        if count == 1 or count > MAX_GROUPS:
            raise InputError(f"The test takes 2 to {MAX_GROUPS:,} groups, not {count:,}.")
        if self.higher is not None and count != 2:
            raise InputError(f"A one-sided test takes 2 groups, not {count:,}.")
        Rates(self.prior).check_data(self._rows)

    @property
    def _rows(self) -> dict[str, np.ndarray]:
        return {name: getattr(self.data, name) for name in Rates.data_names}

    @cached_property
    def models(self) -> dict[str, Rates]:
        """By the hypothesis in words, the alternative first."""
        names, groups = ("different rates", "one rate"), self.data.groups
        if self.higher is not None:
            names = f"rate of {groups[self.higher]} > rate of {groups[1 - self.higher]}", names[1]
        elif not groups:
            sign = ">" if self.prior.low else "<" if self.prior.high < 1 else "!="
            names = f"rate {sign} {self.null.theta:g}", f"rate = {self.null.theta:g}"
        free = Rates(self.prior, tuple(groups), self.higher)
        return {names[0]: free, names[1]: Rates(self.prior if groups else self.null)}

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.models, self._rows)

    @property
    def factor(self) -> BayesFactor:
        return self.comparison.bayes_factor(*self.models)

    def robustness(self) -> Dataset:
        """Return the surface over concentrations a + b round the prior's own, at its mean."""
        from bayesodds.sensitivity.api import sweep

        size = self.prior.a + self.prior.b
        sizes = np.geomspace(min(size / 100, 1), max(100 * size, 1000), _CURVE_POINTS)
        surface = sweep(self.comparison, over={"concentration": sizes})
        return surface.rename(concentration="prior concentration")

    def sequence(self) -> Dataset:
        """Return the surface over the numbers of trials, in the order of the rows."""
        from bayesodds.sensitivity.api import sequential

        surface = sequential(self.comparison, looks=_CURVE_POINTS).drop_attrs(deep=False)
        trials = np.cumsum(self.data.trials, dtype=np.int64)[surface["observations"].values - 1]
        surface = surface.drop_vars(["first_above", "first_below"]).assign_coords(
            observations=trials
        )
        return surface.drop_duplicates("observations").rename(observations="trials so far")

    def by_group(self) -> list[tuple[str, int, int]]:
        totals = next(iter(self.models.values())).totals(self._rows, [len(self.data.trials)])
        counts = (column[0].astype(int).tolist() for column in totals.values())
        return list(zip(self.data.groups or ["all"], *counts, strict=True))

    def record(self) -> dict[str, Any]:
        groups = {name: {"successes": z, "trials": n} for name, z, n in self.by_group()}
        return {
            "successes": int(self.data.successes.sum()),
            "trials": int(self.data.trials.sum()),
            "log_bf": self.factor.log,
            "alternative": self.factor.first,
            "null": self.factor.second,
            "verdict": self.factor.verdict,
            "prior": vars(self.prior),
            "missing": self.data.missing,
            "groups": groups if self.data.groups else None,
        }

    @property
    def prior_text(self) -> str:
        prior = self.prior
        return f"Beta({prior.a:g}, {prior.b:g}) on ({prior.low:g}, {prior.high:g})"

    def descriptives(self) -> Table:
        rows: list[tuple[str, ...]] = [
            (name, f"{z:,}", f"{n:,}", f"{z / n:.4g}" if n else "")
            for name, z, n in self.by_group()
        ]
        return Table(("group", "successes", "trials", "rate"), rows, [])

    def table(self) -> Table:
        return replace(self.descriptives(), notes=[f"Prior: {self.prior_text}.", repr(self.factor)])
