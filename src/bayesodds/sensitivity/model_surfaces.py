"""Split a surface into model surfaces: one model's log Z over just the axes that change it."""

import zlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayesodds.comparison.by_name import blaming, share_out
from bayesodds.comparison.same_data import check_same_data
from bayesodds.comparison.training import count_rows, family_rows, keeping_rows, trained
from bayesodds.errors import InputError, prefixed
from bayesodds.frontends.binding import BoundModel, Model, bind, family_of
from bayesodds.frontends.family import AdditiveFamily, Family, trainable
from bayesodds.frontends.foreign import as_function
from bayesodds.frontends.numpyro.edits import FRACTION, ROWS, SPLIT
from bayesodds.frontends.numpyro.prior_terms import with_its_prior_marked
from bayesodds.sensitivity.axes import OBSERVATIONS, SPLITS, TRAINING_FRACTION, Axis

Setting = dict[str, np.ndarray]  # the values that arguments take along one axis


@dataclass(frozen=True, eq=False)
class ModelSurface:
    """`settings` is keyed by axis name. A model surface of training data counts with `sign` -1."""

    model: Hashable
    bound: BoundModel
    settings: dict[str, Setting]
    family: Family | None
    sign: int = 1
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # along the axes of rows

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(next(iter(setting.values()))) for setting in self.settings.values())

    @property
    def varied(self) -> Setting:
        return {
            name: values for setting in self.settings.values() for name, values in setting.items()
        }

    @property
    def stream(self) -> tuple[int, int]:
        """Random numbers go by the model's name, so that the models' order changes nothing."""
        return zlib.crc32(repr(self.model).encode()), self.sign % 3

    def at(self, cell: Any) -> dict[str, Any]:
        """Return the arguments at one index, or one array of indices, for each axis."""
        return {
            name: values[index]
            for setting, index in zip(self.settings.values(), cell, strict=True)
            for name, values in setting.items()
        }

    def probes(self) -> Iterator[dict[str, Any]]:
        """Yield the cells at which a value is most likely to be invalid."""
        ends = [
            sorted({int(pick(v)) for v in setting.values() for pick in (np.argmin, np.argmax)})
            for setting in self.settings.values()
        ]
        yield from map(self.at, product(*ends))
        for axis, setting in enumerate(self.settings.values()):
            for index in np.flatnonzero(next(iter(setting.values())) % 1)[:1]:  # not a whole number
                yield self.at([index if k == axis else end[0] for k, end in enumerate(ends)])


def blaming_cell(values: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Put the cell in front of any refusal."""
    place = ", ".join(f"{name} = {value:g}" for name, value in values.items())
    return prefixed(f"At {place}: " if place else "")


class Splits(NamedTuple):
    """Training sets of `size` rows, drawn at random."""

    size: int
    number: int
    seed: int

    def ranks(self, rows: int) -> Iterator[np.ndarray]:
        if not 0 < self.size < rows:
            raise InputError(f"size must be from 1 to {rows - 1}, as there are {rows} rows.")
        rng = np.random.default_rng(self.seed)
        for _ in range(self.number):
            ranks = np.ones(rows, np.int8)
            ranks[rng.choice(rows, self.size, replace=False)] = 0
            yield ranks


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.item() for name, value in values.items()}


def _whole_model_surface(
    name: Hashable, model: Model, data: dict[str, Any], axes: list[Axis]
) -> ModelSurface:
    settings = {a.name: dict.fromkeys(a.sets[name], a.values) for a in axes if name in a.sets}
    first = {
        argument: v[0].item() for setting in settings.values() for argument, v in setting.items()
    }
    family = family_of(model)
    as_data = {k: v for k, v in first.items() if k in (family.data_names if family else data)}
    if family is None:
        others = {k: v for k, v in first.items() if k not in as_data}
        model = partial(as_function(model), **others)
        return ModelSurface(name, bind(model, data | as_data), settings, None)
    with blaming_cell(as_data):
        bound = bind(model, data | as_data)
    assert bound.family is not None
    return ModelSurface(name, bound, settings, bound.family)


def _check_family(model_surface: ModelSurface, part: BoundModel | None) -> None:
    assert model_surface.family is not None
    for cell in map(_plain, model_surface.probes()):
        with blaming_cell(cell):
            counts = {k: cell.pop(k, v) for k, v in model_surface.bound.data.items()}
            model_surface.family.replace(**cell)
            model_surface.family.check_data(counts)
            if part is not None:
                trainable(model_surface.family).check_part(part.data, counts)


def _opened(model_surface: ModelSurface) -> ModelSurface:
    """Give a family's program the hyperparameters that the axes name."""
    if model_surface.family is None:
        return model_surface
    hyperparameters = model_surface.family.opened(model_surface.varied)
    return replace(
        model_surface,
        bound=replace(model_surface.bound, hyperparameters=hyperparameters, family=None),
    )


def _with_setting(
    model_surface: ModelSurface, bound: BoundModel, axis: str, setting: Setting, labels: Any = None
) -> ModelSurface:
    settings = model_surface.settings | {axis: setting}
    labelled = {} if labels is None else {axis: labels}
    return replace(model_surface, bound=bound, settings=settings, labels=labelled)


def _columns(model_surface: ModelSurface, data: dict[str, Any], any_order: bool) -> Setting | None:
    if model_surface.varied.keys() & model_surface.bound.data.keys():
        raise InputError("An axis cannot set data that are also taken apart into rows.")
    if model_surface.family is None:
        return None
    return trainable(model_surface.family).by_row(family_rows(model_surface.bound, data), any_order)


def _looks(rows: range, most: int | None) -> np.ndarray:
    """Return evenly spaced numbers of rows, of which the last is all of them."""
    count = min(most or len(rows), len(rows))
    return np.linspace(rows[-1], rows[0], count).round().astype(int)[::-1]


def _row_by_row(
    model_surface: ModelSurface, data: dict[str, Any], looks: int | None
) -> ModelSurface:
    family, bound = model_surface.family, model_surface.bound
    if family is not None and not isinstance(family, AdditiveFamily):
        rows = _looks(family.row_counts(bound.data), looks)
        setting = {ROWS: rows}
    elif (columns := _columns(model_surface, data, any_order=False)) is not None:
        rows = _looks(range(1, len(next(iter(columns.values()))) + 1), looks)
        setting = {name: np.cumsum(column)[rows - 1] for name, column in columns.items()}
    else:
        rows = _looks(range(1, count_rows(bound) + 1), looks)
        bound, setting = keeping_rows(bound, np.arange(rows[-1]), 1), {ROWS: rows}
    return _with_setting(model_surface, bound, OBSERVATIONS, setting, rows)


def _on_splits(
    model_surface: ModelSurface, data: dict[str, Any], splits: Splits, any_order: bool
) -> ModelSurface:
    if (columns := _columns(model_surface, data, any_order)) is not None:
        table = np.column_stack([*columns.values()])
        totals = np.array([table[ranks == 0].sum(axis=0) for ranks in splits.ranks(len(table))])
        bound, setting = model_surface.bound, dict(zip(columns, totals.T, strict=True))
    else:
        ranks = np.stack([*splits.ranks(count_rows(model_surface.bound))])
        bound, setting = keeping_rows(model_surface.bound, ranks, 1), {SPLIT: np.arange(len(ranks))}
    return _with_setting(model_surface, bound, SPLITS, setting, np.arange(splits.number))


def _on_fractions(
    model_surface: ModelSurface, fractions: np.ndarray, axis: str | None
) -> ModelSurface:
    if model_surface.family is not None:
        trainable(model_surface.family)
    bound = model_surface.bound.edited(weights={FRACTION: float(fractions[0])})
    if axis is None:
        return replace(model_surface, bound=bound)
    return _with_setting(model_surface, bound, axis, {FRACTION: fractions * 1.0})


def _on_part(model_surface: ModelSurface, part: BoundModel) -> ModelSurface:
    """Axes over the data leave the training data alone."""
    if (
        model_surface.family is None
        and model_surface.varied.keys() & model_surface.bound.data.keys()
    ):
        raise InputError("With training data or rows, an axis cannot set the data of this model.")
    settings = {
        axis: kept
        for axis, setting in model_surface.settings.items()
        if (kept := {name: values for name, values in setting.items() if name not in part.data})
    }
    return replace(model_surface, bound=part, settings=settings)


def plan_model_surfaces(
    models: Mapping[Any, Model],
    data: dict[str, Any],
    axes: list[Axis],
    training: Any = None,
    row_by_row: bool = False,
    check_data: bool = False,
    looks: int | None = None,
) -> list[ModelSurface]:
    """Return every model's model surfaces. `training` is as in `compare`, or `Splits`."""
    fraction = next((axis for axis in axes if axis.role == TRAINING_FRACTION), None)
    if fraction is not None and training is not None:
        raise InputError(f"Give training or an axis {TRAINING_FRACTION!r}, not both.")
    wholes = {}
    for name, share in share_out(models, data).items():
        with blaming(name):
            wholes[name] = _whole_model_surface(name, models[name], share, axes)
    check_same_data(
        {name: model_surface.bound for name, model_surface in wholes.items()}, check_data
    )
    given = training is not None and not isinstance(training, Splits)
    parts = trained({n: s.bound for n, s in wholes.items()}, data, training) if given else {}
    fractional = isinstance(training, float | np.floating)
    # Counts have no order, so they can be split only if no other model has the rows.
    any_order = all(model_surface.family for model_surface in wholes.values())
    model_surfaces = []
    for name, whole in wholes.items():
        with blaming(name):
            if whole.family is not None:
                _check_family(whole, None if fractional else parts.get(name))
            if row_by_row or fraction is not None or training is not None:
                whole = replace(whole, bound=with_its_prior_marked(whole.bound))
            part = None
            if fraction is not None:
                part = _on_fractions(whole, fraction.values, fraction.name)
            elif fractional:
                part = _on_fractions(whole, np.array([training]), None)
            elif given:
                part = _on_part(whole, parts[name])
            elif training is not None:
                part = _on_splits(whole, data, training, any_order)
            model_surfaces.append(_opened(_row_by_row(whole, data, looks) if row_by_row else whole))
            model_surfaces += [] if part is None else [_opened(replace(part, sign=-1))]
    return model_surfaces
