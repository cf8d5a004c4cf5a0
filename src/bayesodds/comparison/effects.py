"""A ready-made test's effects, each with its median and its 95% interval."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesodds.comparison.averaging import kept_draws
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.summary import mix
from bayesodds.comparison.table import Table, Tabulated
from bayesodds.estimators.result import DRAWS
from bayesodds.numerics.printing import decimals_for


class Estimate(NamedTuple):
    """A posterior median, with the ends of the interval that leaves 2.5% on each side."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Estimate:
        return cls(*np.quantile(draws, [0.5, 0.025, 0.975], method="hazen").tolist())

    def cells(self) -> tuple[str, str]:
        decimals = decimals_for(self.high - self.low)
        form = f"z.{decimals}f" if self.low < self.high and decimals < 12 else "z.6g"
        return format(self.median, form), f"{self.low:{form}} to {self.high:{form}}"


class Effects(Tabulated, Mapping[str, Estimate]):
    """Each effect under the `model` that has them all.

    Where the models are sets of terms, `averaged` has it over all, as 0 in those that lack it.
    """

    def __init__(
        self, model: str, meanings: dict[str, str], own: dict[str, Any], averaged: dict[str, Any]
    ) -> None:
        self.model, self._meanings = model, meanings
        self._own, self.averaged = (
            {k: Estimate(*v) for k, v in d.items()} for d in (own, averaged)
        )

    def __getitem__(self, name: str) -> Estimate:
        return self._own[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._own)

    def __len__(self) -> int:
        return len(self._own)

    def record(self) -> dict[str, Any]:
        return {"model": self.model, "own": self._own, "averaged": self.averaged}

    def table(self) -> Table:
        rows = [
            (name, *own.cells(), *(self.averaged[name].cells() if self.averaged else ()))
            for name, own in self.items()
        ]
        header = (
            "effect",
            "median",
            "95% interval",
            *("averaged", "95% interval") * bool(self.averaged),
        )
        note = f'The medians and their intervals are under "{self.model}".'
        note += " The averages are over all models, with 0 where one lacks the effect." * bool(
            self.averaged
        )
        meant = [(*row, self._meanings[row[0]]) for row in rows]
        return Table(
            (*header, "meaning"), meant, [note if rows else "There is no effect to estimate."]
        )


def effects_of(odds: Odds, meanings: dict[str, str]) -> Effects:
    """The first model is the alternative, or the one with the most terms."""
    first = odds.names[0]
    found = {name: kept_draws(odds.evidence[first], name) for name in meanings}
    own = {name: Estimate.of(draws) for name, draws in found.items() if draws is not None}
    averaged = {}
    if odds.terms is not None:
        models, weights = zip(*odds.mixture[0].items(), strict=True)
        owners, rows = mix(weights, [DRAWS] * len(models))
        pooled = {name: np.zeros(DRAWS) for name in own}
        for number in np.unique(owners):
            for name, draws in pooled.items():
                if (values := kept_draws(odds.evidence[models[number]], name)) is not None:
                    draws[owners == number] = values[rows[owners == number]]
        averaged = {name: Estimate.of(draws) for name, draws in pooled.items()}
    return Effects(str(first), meanings, own, averaged)
