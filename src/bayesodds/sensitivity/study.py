"""What every sensitivity call shares: checked options, model surfaces, and their solvers."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from bayesodds.comparison.by_name import blaming, prior_probabilities
from bayesodds.comparison.result import Comparison
from bayesodds.comparison.shared_improper import check_shared_improper
from bayesodds.comparison.training import describe
from bayesodds.errors import InputError, UnreliableError
from bayesodds.estimators.api import Request
from bayesodds.frontends.binding import check_mapping, unbind
from bayesodds.frontends.family import AdditiveFamily
from bayesodds.frontends.numpyro.edits import ROWS
from bayesodds.options import LEAST_TARGET_SE, SURFACE_METHOD_NAMES
from bayesodds.sensitivity.axes import (
    OBSERVATIONS,
    PRIOR_PROBABILITY,
    SPLITS,
    Axis,
    check_cells,
    read_axes,
)
from bayesodds.sensitivity.closed_form import FamilySolver, IntegralSolver
from bayesodds.sensitivity.model_surfaces import (
    ModelSurface,
    Splits,
    blaming_cell,
    plan_model_surfaces,
)
from bayesodds.sensitivity.numerical import ModelSolver
from bayesodds.sensitivity.store import Store
from bayesodds.sensitivity.tiles import fill, tiles_of

if TYPE_CHECKING:
    from xarray import Dataset

MAX_MODELS = 1024
AnySolver = FamilySolver | IntegralSolver | ModelSolver


@dataclass
class Study:
    """Models and data with the options of `sweep`. Use it inside the computing scope."""

    models: Any  # by name, or a Comparison to take them from
    data: Any
    prior: Mapping[Any, float] | None = None
    method: str = "auto"
    seed: int = 0
    target_se: float = 0.01
    on_failure: str = "flag"
    store: str | PathLike[str] | None = None
    progress: Callable[[str], None] | None = None
    check_data: bool = True
    chosen: Mapping[str, float] = field(default_factory=dict, init=False)
    _request: Request = field(init=False)

    def __post_init__(self) -> None:
        self._request = Request(
            self.method, self.seed, self.target_se, self.on_failure, SURFACE_METHOD_NAMES
        )
        if isinstance(self.models, Comparison):
            self._take_apart(self.models)
        if not isinstance(self.models, Mapping) or not self.models:
            raise InputError(
                'models must be a dict of models by name, as in {"null": m0, "full": m1}.'
            )
        self.data = check_mapping(self.data)
        self.prior = prior_probabilities(self.prior, self.models)
        if self.store is not None and Path(self.store).is_file():
            raise InputError(f"store must be a folder, but {self.store} is a file.")

    def _take_apart(self, comparison: Comparison) -> None:
        if self.data is not None:
            raise InputError("A comparison brings its own data. Give the axes by keyword.")
        if len(comparison.runnable()) > MAX_MODELS:
            raise InputError(
                f"A surface takes up to {MAX_MODELS} of a comparison's models, not "
                f"{len(comparison.models):,}. Choose some, as in result.only(result.best, 'null')."
            )
        bound = dict(comparison.models)
        self.data = {name: value for one in bound.values() for name, value in one.data.items()}
        shared = all(
            jax.tree.all(
                jax.tree.map(np.array_equal, one.data, {k: self.data[k] for k in one.data})
            )
            for one in bound.values()
        )
        if comparison.trained or not shared or any(any(one.edits) for one in bound.values()):
            raise InputError("This comparison's models were changed. Give the models and the data.")
        self.models = {name: unbind(one) for name, one in bound.items()}
        self.prior = comparison.prior if self.prior is None else self.prior
        given = [pair for one in bound.values() for pair in one.hyperparameters.items()]
        numbers = {(name, value) for name, value in given if isinstance(value, int | float)}
        names = Counter(name for name, _ in numbers)
        self.chosen = {name: value for name, value in numbers if names[name] == 1}

    def axes(self, over: Any) -> list[Axis]:
        axes = read_axes(over, self.models, self.data)
        return [replace(axis, chosen=self.chosen.get(axis.name)) for axis in axes]

    def _report(self, model: Hashable, text: str) -> None:
        if self.progress is not None:
            self.progress(f"{model}: {text}")

    def _solver(self, surface: ModelSurface, parts: int) -> AnySolver:
        """The errors of a model's `parts` add up to the target."""
        family = surface.family
        if family is not None and self.method in ("auto", "exact"):
            return (FamilySolver if isinstance(family, AdditiveFamily) else IntegralSolver)(surface)
        if family is not None and ROWS in surface.varied:
            raise InputError("This family takes its rows in turn only with method 'auto'.")
        target_se = max(self.target_se / math.sqrt(parts), LEAST_TARGET_SE)
        request = replace(self._request, target_se=target_se)
        return ModelSolver(surface, request, partial(self._report, surface.model))

    def solvers(self, surfaces: list[ModelSurface]) -> list[AnySolver]:
        """Return a solver for each model surface. All are checked before any does its work."""
        parts, solvers, traced = Counter(one.model for one in surfaces), [], {}
        for one in surfaces:
            with blaming(one.model):
                solvers.append(solver := self._solver(one, parts[one.model]))
            target = solver.target if isinstance(solver, ModelSolver) else None
            traced[one.model] = replace(one.bound, family=one.family), target
        if all(one.sign > 0 for one in surfaces):  # or training cancels each arbitrary constant
            check_shared_improper(traced)
        return solvers

    def check(self, over: Any, training: Any, row_by_row: bool) -> None:
        """Refuse faulty axes or training data, and do nothing else."""
        axes = read_axes(over, self.models, self.data)
        self.solvers(
            plan_model_surfaces(self.models, self.data, axes, training, row_by_row, self.check_data)
        )

    def _row_axes(self, model_surfaces: list[ModelSurface]) -> list[Axis]:
        """Return the axes that taking the rows apart has added."""
        axes = []
        for name in (OBSERVATIONS, SPLITS):
            values = {one.model: one.labels[name] for one in model_surfaces if name in one.labels}
            for first in [*values.values()][:1]:
                if not all(np.array_equal(first, other) for other in values.values()):
                    lengths = {model: int(rows[-1]) for model, rows in values.items()}
                    raise InputError(f"The models observe different numbers of rows: {lengths}.")
                axes.append(Axis(name, first))
        return axes

    def surface(
        self,
        axes: list[Axis],
        training: Any = None,
        row_by_row: bool = False,
        looks: int | None = None,
    ) -> Dataset:
        from bayesodds.sensitivity.dataset import Part, Surface, to_dataset

        check_cells(axes)
        model_surfaces = plan_model_surfaces(
            self.models, self.data, axes, training, row_by_row, self.check_data, looks
        )
        if row_by_row or isinstance(training, Splits):
            axes = [*axes, *self._row_axes(model_surfaces)]
            check_cells(axes)
        assert self.prior is not None
        for axis in axes:
            if axis.role == PRIOR_PROBABILITY and self.prior[axis.favoured] == 1:
                raise InputError(
                    f"With the axis {axis.name!r}, another model needs a prior above 0."
                )
        parts: dict[Hashable, list[Part]] = {name: [] for name in self.models}
        folder = None if self.store is None else Path(self.store)
        for one, solver in zip(model_surfaces, self.solvers(model_surfaces), strict=True):
            with blaming(one.model):
                store = fill(one.shape, solver, folder, partial(self._report, one.model))
                if self.on_failure == "raise":
                    _insist(one, store)
            parts[one.model].append(Part(tuple(one.settings), store))
        surface = to_dataset(Surface(axes, parts, self.prior))
        if isinstance(training, Splits):
            surface.attrs["training"] = f"trained on {training.size:,} random rows"
        elif training is not None:
            surface.attrs["training"] = describe(training)
        return surface


def _insist(model_surface: ModelSurface, store: Store) -> None:
    for tile in tiles_of(model_surface.shape, 2**20):
        for cell in np.flatnonzero(np.isnan(store.cells(tile.start, tile.start + tile.size)[:, 0])):
            with blaming_cell(
                model_surface.at(np.unravel_index(tile.start + cell, model_surface.shape))
            ):
                raise UnreliableError(
                    "The marginal likelihood could not be estimated reliably. `evidence` at that "
                    "cell says why. To get the other cells, set on_failure to 'flag'."
                )
