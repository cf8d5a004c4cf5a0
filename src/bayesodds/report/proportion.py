"""The test of one proportion, or of equal proportions in groups, in closed form."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.table import Table
from bayesodds.errors import InputError
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.io.tables.trials import Trials
from bayesodds.numerics.weights import Floats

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
        totals = {name: getattr(self.data, name).sum(dtype=float) for name in self.prior.data_names}
        self.prior.check_data({name: float(total) for name, total in totals.items()})

    def _counts(self, rows: np.ndarray) -> dict[str, Floats]:
        """Return the counts by (stop, group), after each of these increasing numbers of rows."""
        data, parts = self.data, [slice(*ends) for ends in pairwise([0, *rows])]
        add = partial(np.bincount, minlength=max(len(data.groups), 1))
        return {
            name: np.cumsum([add(data.group[p], getattr(data, name)[p]) for p in parts], 0, float)
            for name in self.prior.data_names
        }

    @cached_property
    def _totals(self) -> dict[str, Floats]:
        return self._counts(np.array([len(self.data.trials)]))

    def _log_order(self, successes: Floats, trials: Floats, a: Any, b: Any) -> Floats:
        """Ordering two rates doubles their prior where it holds, and removes the rest."""
        from bayesodds.numerics.beta_order import MAX_ORDERED_SHAPES, log_chance_above

        if (size := np.max(trials + a + b)) > MAX_ORDERED_SHAPES:
            raise InputError(
                f"A one-sided test takes up to {MAX_ORDERED_SHAPES:,.0f} trials a group, the "
                f"prior's a + b included, not {size:,.0f}."
            )
        shapes = np.stack([a + successes, b + (trials - successes)]).transpose(2, 0, 1)
        return math.log(2) + log_chance_above(*shapes[:: -1 if self.higher else 1])

    def _log_z(self, counts: dict[str, Floats], **shapes: Floats) -> Floats:
        """Return rows for the alternative and the null, from counts or shapes by (stop, group)."""
        free = self.prior.log_evidences(counts | shapes).sum(axis=-1)
        if self.higher is not None:
            free += self._log_order(**(self.prior.hyperparameters | counts | shapes))
        pooled = {name: count.sum(axis=-1, keepdims=True) for name, count in counts.items()}
        null, given = (self.prior, pooled | shapes) if self.data.groups else (self.null, pooled)
        return np.stack(np.broadcast_arrays(free, null.log_evidences(given)[..., 0]))

    @cached_property
    def log_z(self) -> dict[str, float]:
        """By the hypothesis in words, the alternative first."""
        names, groups = ("different rates", "one rate"), self.data.groups
        if self.higher is not None:
            names = f"rate of {groups[self.higher]} > rate of {groups[1 - self.higher]}", names[1]
        elif not groups:
            sign = ">" if self.prior.low else "<" if self.prior.high < 1 else "!="
            names = f"rate {sign} {self.null.theta:g}", f"rate = {self.null.theta:g}"
        return dict(zip(names, self._log_z(self._totals)[:, 0].tolist(), strict=True))

    @property
    def factor(self) -> BayesFactor:
        (alternative, top), (null, bottom) = self.log_z.items()
        return BayesFactor(alternative, null, top - bottom, 0.0, True)

    def robustness(self) -> tuple[Floats, Floats]:
        """Return concentrations a + b round the prior's own, and both log Z at its mean."""
        a, b = self.prior.a, self.prior.b
        ratios = np.geomspace(min(0.01, 1 / (a + b)), max(100, 1000 / (a + b)), _CURVE_POINTS)
        shapes = {"a": a * ratios[:, None], "b": b * ratios[:, None]}
        return (a + b) * ratios, self._log_z(self._totals, **shapes)

    def sequence(self) -> tuple[Floats, Floats]:
        """Return numbers of trials, and both log Z after each, in the order of the rows."""
        rows = np.unique(np.linspace(0, len(self.data.trials), _CURVE_POINTS + 1).round())
        counts = self._counts(rows.astype(int))
        trials, first = np.unique(counts["trials"].sum(axis=1).astype(int), return_index=True)
        return trials, self._log_z(counts)[:, first]

    def by_group(self) -> list[tuple[str, int, int]]:
        counts = (self._totals[name][0].astype(int).tolist() for name in self.prior.data_names)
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

    def table(self) -> Table:
        rows: list[tuple[str, ...]] = [
            (name, f"{z:,}", f"{n:,}", f"{z / n:.4g}" if n else "")
            for name, z, n in self.by_group()
        ]
        notes = [f"Prior: {self.prior_text}.", repr(self.factor)]
        return Table(("group", "successes", "trials", "rate"), rows, notes)
