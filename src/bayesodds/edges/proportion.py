"""The test of one proportion, or of equal proportions in groups, in closed form."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.table import Table
from bayesodds.edges.tables.trials import Trials
from bayesodds.errors import InputError
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.model.family import Family
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.scope import computing
from bayesodds.numerics.weights import Floats

MAX_GROUPS = 10_000
_CURVE_POINTS = 200


@partial(jax.jit, static_argnums=0)
def _apply(function: Any, rows: dict[str, Any]) -> Any:
    return jax.vmap(function)(rows)


def _log_z(family: Family, **arrays: Any) -> Floats:
    """Return the family's log Z for counts, and perhaps other shapes, that broadcast."""
    values = family.hyperparameters | arrays
    form, columns = family.closed_form(values), np.broadcast_arrays(*values.values())
    rows = {name: c.astype(float).ravel() for name, c in zip(values, columns, strict=True)}
    with computing():
        found = in_batches(partial(_apply, form.function), rows, batch_size(form.row_size))
    return found.reshape(columns[0].shape)


@dataclass(frozen=True)
class Proportion:
    """A rate with this prior against the `null`, or a rate for each group against one for all."""

    data: Trials
    prior: BetaBernoulli
    null: PointBernoulli

    def __post_init__(self) -> None:
        if len(self.data.groups) == 1 or len(self.data.groups) > MAX_GROUPS:
            raise InputError(
                f"The test takes 2 to {MAX_GROUPS:,} groups, not {len(self.data.groups):,}."
            )
        totals = {name: sum(getattr(self.data, name).tolist()) for name in self.prior.data_names}
        self.prior.check_data({name: float(total) for name, total in totals.items()})

    def _counts(self, rows: np.ndarray) -> dict[str, Floats]:
        """Return the counts by (stop, group), after each of these increasing numbers of rows."""
        data, counts = self.data, {}
        stops = np.searchsorted(rows, np.arange(rows[-1]), side="right")
        for name in self.prior.data_names:
            added = np.zeros((len(rows), max(len(data.groups), 1)))
            np.add.at(added, (stops, data.group[: rows[-1]]), getattr(data, name)[: rows[-1]])
            counts[name] = added.cumsum(axis=0)
        return counts

    @cached_property
    def _totals(self) -> dict[str, Floats]:
        return self._counts(np.array([len(self.data.trials)]))

    def _log_factors(self, counts: dict[str, Floats], **shapes: Floats) -> Floats:
        free = _log_z(self.prior, **counts, **shapes).sum(axis=-1)
        pooled = {name: count.sum(axis=-1, keepdims=True) for name, count in counts.items()}
        if self.data.groups:
            return free - _log_z(self.prior, **pooled, **shapes)[..., 0]
        return free - _log_z(self.null, **pooled)[..., 0]

    @cached_property
    def factor(self) -> BayesFactor:
        names = "different rates", "one rate"
        if not self.data.groups:
            sign = ">" if self.prior.low else "<" if self.prior.high < 1 else "!="
            names = f"rate {sign} {self.null.theta:g}", f"rate = {self.null.theta:g}"
        return BayesFactor(*names, float(self._log_factors(self._totals)[0]), 0.0, True)

    def robustness(self) -> tuple[Floats, Floats]:
        """Return concentrations a + b round the prior's own, and the log factor at its mean."""
        a, b = self.prior.a, self.prior.b
        ratios = np.geomspace(min(0.01, 1 / (a + b)), max(100, 1000 / (a + b)), _CURVE_POINTS)
        shapes = {"a": a * ratios[:, None], "b": b * ratios[:, None]}
        return (a + b) * ratios, self._log_factors(self._totals, **shapes)

    def sequence(self) -> tuple[Floats, Floats]:
        """Return numbers of trials, and the log factor after each, in the order of the rows."""
        rows = np.unique(np.linspace(0, len(self.data.trials), _CURVE_POINTS + 1).round())
        counts = self._counts(rows.astype(int))
        return counts["trials"].sum(axis=1), self._log_factors(counts)

    def _by_group(self) -> list[tuple[str, int, int]]:
        counts = (self._totals[name][0].astype(int).tolist() for name in self.prior.data_names)
        return list(zip(self.data.groups or ["all"], *counts, strict=True))

    def record(self) -> dict[str, Any]:
        groups = {name: {"successes": z, "trials": n} for name, z, n in self._by_group()}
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

    def table(self) -> Table:
        rows: list[tuple[str, ...]] = [
            (name, f"{z:,}", f"{n:,}", f"{z / n:.4g}" if n else "")
            for name, z, n in self._by_group()
        ]
        prior = f"Prior: Beta({self.prior.a:g}, {self.prior.b:g})"
        prior += f" on ({self.prior.low:g}, {self.prior.high:g})."
        return Table(("group", "successes", "trials", "rate"), rows, [prior, repr(self.factor)])
