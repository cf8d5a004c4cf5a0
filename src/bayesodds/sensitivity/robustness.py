"""What `bounds` returns."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesodds.comparison.factor import BayesFactor
from bayesodds.comparison.table import Table, Tabulated
from bayesodds.numerics.printing import log_with_error, with_error

if TYPE_CHECKING:
    from xarray import Dataset

_SUBSTANTIAL = math.log(3)
_MOST_CROSSINGS = 8


@dataclass(frozen=True)
class Extreme:
    """The hyperparameters at one end of the range, and a fresh estimate of the factor there."""

    at: dict[str, float]
    factor: BayesFactor


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Tabulated):
    """The range of a Bayes factor over a box. `surface` is the grid on which the search began."""

    least: Extreme
    greatest: Extreme
    crossings: Dataset
    surface: Dataset

    @property
    def reliable(self) -> bool:
        return self.least.factor.reliable and self.greatest.factor.reliable

    def _range(self, errors: float) -> tuple[float, float]:
        """Return the ends of the log factor, each moved outwards by so many standard errors."""
        low, high = self.least.factor, self.greatest.factor
        return low.log - errors * low.se, high.log + errors * high.se

    @property
    def favoured(self) -> Hashable | None:
        """The model that has at least substantial evidence throughout the box, if there is one."""
        (low, high), factor = self._range(2), self.least.factor
        if not self.reliable or (low < _SUBSTANTIAL and high > -_SUBSTANTIAL):
            return None
        return factor.first if low > 0 else factor.second

    @property
    def survives(self) -> bool:
        """Whether the verdict is one throughout: for one model, or between 1/3 and 3."""
        undecided = self.reliable and max(map(abs, self._range(2))) < _SUBSTANTIAL
        return undecided or self.favoured is not None

    @property
    def summary(self) -> str:
        if not self.reliable:
            return "UNRELIABLE: part of the box could not be estimated, so no conclusion holds."
        if self.favoured is not None:
            return f"The conclusion survives: every prior favours {self.favoured} by 3 or more."
        if self.survives:
            return "The conclusion survives: no prior favours either model by 3 or more."
        low, high = self._range(-2)
        if low < -_SUBSTANTIAL and high > _SUBSTANTIAL:
            return (
                "The conclusion does not survive: the prior can favour either model by 3 or more."
            )
        if any(low < level < high for level in (-_SUBSTANTIAL, _SUBSTANTIAL)):
            factor = self.least.factor
            name = factor.first if high > _SUBSTANTIAL else factor.second
            return f"The conclusion does not survive: only some priors favour {name} by 3 or more."
        return "The errors leave it open whether the conclusion survives. Use a smaller target_se."

    def table(self) -> Table:
        rows: list[tuple[str, ...]] = [
            (
                label,
                end.factor.as_text(),
                log_with_error(end.factor.log, end.factor.se),
                ", ".join(f"{name} = {value:.4g}" for name, value in end.at.items()),
                end.factor.verdict,
            )
            for label, end in (("least", self.least), ("greatest", self.greatest))
        ]
        notes = [self.summary]
        for name in self.least.at if self.surface else ():  # a stored run may lack the surface
            meaning = self.surface[name].attrs["meaning"]
            flat = not (np.abs(self.surface["log_bf"].diff(name)) > 1e-12).any()
            notes += [f"{name} sets {meaning}, and changes NOTHING: check the models."] * flat
            notes += [f"{name} sets {meaning}."] * (not flat and meaning != name)
        notes += [f"The priors were first {text}." for text in self.surface.attrs.values()]
        if len(self.least.at) == 1:
            (name,) = self.least.at
            columns = (
                self.crossings[key].values[:_MOST_CROSSINGS] for key in ("level", name, "se")
            )
            notes += [
                f"It crosses {'1/3' if level < 1 else f'{level:g}'} at {name} = "
                f"{with_error(value, max(error, 1e-7 * abs(value)))}."
                for level, value, error in zip(*columns, strict=True)
            ]
        factor = self.least.factor
        return Table(
            ("", f"BF({factor.first} : {factor.second})", "log", "at", "verdict"), rows, notes
        )
