"""Surfaces with nothing to integrate: a family's own formula, or a model without parameters."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bayesodds.frontends.family import AdditiveFamily, Family
from bayesodds.frontends.numpyro.edits import FRACTION, ROWS
from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.devices import padded, sharded
from bayesodds.sensitivity.model_surfaces import ModelSurface, Setting
from bayesodds.sensitivity.tiles import Tile
from bayesodds.targets.fingerprint import digest

Formula = Callable[[Mapping[str, Any]], Array]  # a pytree that maps arguments by name to log Z
_MOST_NUMBERS = 2**21


@jax.tree_util.register_pytree_node_class
class _FamilyFormula:
    def __init__(self, function: Formula, counted: tuple[str, ...], fixed: dict[str, Any]) -> None:
        self._function, self._counted, self._fixed = function, counted, fixed

    def __call__(self, varied: Mapping[str, Any]) -> Array:
        values = {name: value * 1.0 for name, value in {**self._fixed, **varied}.items()}
        share = values.get(FRACTION, 1.0)
        return self._function(values | {name: share * values[name] for name in self._counted})

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return (self._fixed,), (self._function, self._counted)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], leaves: tuple[Any, ...]) -> _FamilyFormula:
        return cls(*static, *leaves)


def _fixed_values(model_surface: ModelSurface) -> dict[str, Any]:
    return {
        **model_surface.bound.data,
        **model_surface.bound.hyperparameters,
        **model_surface.bound.edits.weights,
    }


def family_formula(model_surface: ModelSurface) -> tuple[Formula, int]:
    """Return the model surface's closed form, and the size of its largest array."""
    assert isinstance(model_surface.family, AdditiveFamily)
    fixed = _fixed_values(model_surface)
    form = model_surface.family.closed_form(fixed | model_surface.varied)
    return _FamilyFormula(form.function, model_surface.family.data_names, fixed), form.row_size


def _without_parameters(parametric: ParametricDensity, values: Mapping[str, Any]) -> Array:
    return parametric.log_joint(values, jnp.zeros(0))


def likelihood_formula(parametric: ParametricDensity) -> Formula:
    return Partial(_without_parameters, parametric)


@compiled("full")
def _over_box(formula: Formula, settings: list[Setting]) -> Array:
    def at(*cell: Mapping[str, Any]) -> Array:
        return formula({name: value for setting in cell for name, value in setting.items()})

    # One vmap an axis, so that what depends on only some of them is not worked out for the rest.
    function: Callable[..., Array] = at
    for axis in reversed(range(len(settings))):
        function = jax.vmap(function, [0 if k == axis else None for k in range(len(settings))])
    return function(*settings)


def _cut(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[indices]


def over_tile(formula: Formula, model_surface: ModelSurface, tile: Tile) -> Floats:
    """Return log Z at each cell of the tile, as a column."""
    settings, longest = [], int(np.argmax(tile.full or [0]))
    for axis, (setting, span) in enumerate(
        zip(model_surface.settings.values(), tile.box, strict=True)
    ):
        count = padded(tile.full[axis]) if axis == longest else tile.full[axis]
        part = jax.tree.map(
            partial(_cut, np.minimum(span.start + np.arange(count), span[-1])), setting
        )
        settings.append(sharded(part) if axis == longest else part)
    values = jax.device_get(_over_box(formula, settings))
    return values[tuple(slice(len(span)) for span in tile.box)].reshape(-1, 1)


def tile_size(row_size: int) -> int:
    return max(_MOST_NUMBERS // row_size, 1)


class FamilySolver:
    """Implements `Solver`."""

    width = 1

    def __init__(self, model_surface: ModelSurface) -> None:
        self._model_surface, (self.formula, row_size) = model_surface, family_formula(model_surface)
        self.tile_size = tile_size(row_size)

    def fingerprint(self) -> str:
        model_surface = self._model_surface
        return digest(
            type(model_surface.family).__name__,
            _fixed_values(model_surface),
            [*model_surface.settings.values()],
        )

    def solve(self, tile: Tile) -> Floats:
        return over_tile(self.formula, self._model_surface, tile)


class IntegralSolver:
    """Implements `Solver` for a family that does its own integral at each cell."""

    width, tile_size = 2, 256

    def __init__(self, model_surface: ModelSurface) -> None:
        assert model_surface.family is not None
        self._model_surface, self._family = model_surface, model_surface.family

    def fingerprint(self) -> str:
        model_surface = self._model_surface
        settings = [*model_surface.settings.values()]
        return digest(repr(self._family), _fixed_values(model_surface), settings)

    def _cell(self, index: tuple[int, ...]) -> tuple[Family, dict[str, Any]]:
        values = {name: value.item() for name, value in self._model_surface.at(index).items()}
        data = {name: values.pop(name, v) for name, v in self._model_surface.bound.data.items()}
        if ROWS in values:
            data = self._family.head(data, values.pop(ROWS))
        return self._family.replace(**values), data

    def solve(self, tile: Tile) -> Floats:
        return np.column_stack(self._family.integrals([*map(self._cell, product(*tile.box))]))
