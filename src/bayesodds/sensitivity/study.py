"""What every sensitivity call shares: checked options, sheets, and their solvers."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.comparison.by_name import blaming, prior_probabilities
from bayesodds.comparison.shared_improper import check_shared_improper
from bayesodds.comparison.training import describe
from bayesodds.errors import InputError, UnreliableError
from bayesodds.estimators.api import Request
from bayesodds.model.binding import Model, check_mapping
from bayesodds.options import SURFACE_METHOD_NAMES
from bayesodds.sensitivity.axes import (
    OBSERVATIONS,
    PRIOR_PROBABILITY,
    SPLITS,
    Axis,
    check_cells,
    read_axes,
)
from bayesodds.sensitivity.closed_form import FamilySolver
from bayesodds.sensitivity.numerical import ModelSolver
from bayesodds.sensitivity.sheets import Sheet, Splits, blaming_cell, plan_sheets
from bayesodds.sensitivity.store import Store
from bayesodds.sensitivity.tiles import fill, tiles_of

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass
class Study:
    """Models and data with the options of `sweep`. Use it inside the computing scope."""

    models: Mapping[Any, Model]
    data: Any
    prior: Mapping[Any, float] | None = None
    method: str = "auto"
    seed: int = 0
    target_se: float = 0.01
    on_failure: str = "flag"
    store: str | PathLike[str] | None = None
    progress: Callable[[str], None] | None = None
    check_data: bool = True
    _request: Request = field(init=False)

    def __post_init__(self) -> None:
        self._request = Request(
            self.method, self.seed, self.target_se, self.on_failure, SURFACE_METHOD_NAMES
        )
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError(
                'models must be a dict of models by name, as in {"null": m0, "full": m1}.'
            )
        self.data, self.prior = (
            check_mapping(self.data),
            prior_probabilities(self.prior, self.models),
        )
        if self.store is not None and Path(self.store).is_file():
            raise InputError(f"store must be a folder, but {self.store} is a file.")

    def _report(self, model: Hashable, text: str) -> None:
        if self.progress is not None:
            self.progress(f"{model}: {text}")

    def solvers(self, sheets: list[Sheet]) -> list[FamilySolver | ModelSolver]:
        """Return a solver for each sheet. All are checked before any does its work."""
        solvers: list[FamilySolver | ModelSolver] = []
        for sheet in sheets:
            # The errors of the sheets of one model add up to the target.
            share = math.sqrt(sum(other.model == sheet.model for other in sheets))
            request = replace(self._request, target_se=max(self.target_se / share, 1e-5))
            with blaming(sheet.model):
                if sheet.family is not None and self.method in ("auto", "exact"):
                    solvers.append(FamilySolver(sheet))
                else:
                    solvers.append(ModelSolver(sheet, request, partial(self._report, sheet.model)))
        if all(sheet.sign > 0 for sheet in sheets):  # training cancels each arbitrary constant
            traced = [one.target if isinstance(one, ModelSolver) else None for one in solvers]
            pairs = zip(sheets, traced, strict=True)
            check_shared_improper({sheet.model: (sheet.bound, found) for sheet, found in pairs})
        return solvers

    def check(self, over: Any, training: Any, row_by_row: bool) -> None:
        """Refuse faulty axes or training data, and do nothing else."""
        axes = read_axes(over, self.models, self.data)
        self.solvers(
            plan_sheets(self.models, self.data, axes, training, row_by_row, self.check_data)
        )

    def _row_axes(self, sheets: list[Sheet]) -> list[Axis]:
        """Return the axes that taking the rows apart has added."""
        axes = []
        for name, first in ((OBSERVATIONS, 1), (SPLITS, 0)):
            lengths = {
                sheet.model: sheet.shape[[*sheet.knobs].index(name)]
                for sheet in sheets
                if name in sheet.knobs
            }
            if len(set(lengths.values())) > 1:
                raise InputError(f"The models observe different numbers of rows: {lengths}.")
            axes += [Axis(name, first + np.arange(length)) for length in set(lengths.values())]
        return axes

    def surface(
        self, axes: list[Axis], training: Any = None, row_by_row: bool = False
    ) -> "Dataset":
        from bayesodds.sensitivity.dataset import Part, Surface, to_dataset

        check_cells(axes)
        sheets = plan_sheets(self.models, self.data, axes, training, row_by_row, self.check_data)
        if row_by_row or isinstance(training, Splits):
            axes = [*axes, *self._row_axes(sheets)]
            check_cells(axes)
        assert self.prior is not None
        for axis in axes:
            if axis.role == PRIOR_PROBABILITY and self.prior[axis.favoured] == 1:
                raise InputError(
                    f"With the axis {axis.name!r}, another model needs a prior above 0."
                )
        parts: dict[Hashable, list[Part]] = {name: [] for name in self.models}
        folder = None if self.store is None else Path(self.store)
        for sheet, solver in zip(sheets, self.solvers(sheets), strict=True):
            with blaming(sheet.model):
                store = fill(sheet.shape, solver, folder, partial(self._report, sheet.model))
                if self.on_failure == "raise":
                    _insist(sheet, store)
            parts[sheet.model].append(Part(tuple(sheet.knobs), store))
        surface = to_dataset(Surface(axes, parts, self.prior))
        if isinstance(training, Splits):
            surface.attrs["training"] = f"trained on {training.size:,} random rows"
        elif training is not None:
            surface.attrs["training"] = describe(training)
        return surface


def _insist(sheet: Sheet, store: Store) -> None:
    for tile in tiles_of(sheet.shape, 2**20):
        for cell in np.flatnonzero(np.isnan(store.cells(tile.start, tile.start + tile.size)[:, 0])):
            with blaming_cell(sheet.at(np.unravel_index(tile.start + cell, sheet.shape))):
                raise UnreliableError(
                    "The marginal likelihood could not be estimated reliably. `evidence` at that "
                    "cell says why. To get the other cells, set on_failure to 'flag'."
                )
