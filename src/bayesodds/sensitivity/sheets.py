"""Split a surface into sheets: one model's log Z over just the axes that change it."""

import zlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayesodds.comparison.by_name import blaming, share_out
from bayesodds.comparison.same_data import check_same_data
from bayesodds.comparison.training import count_rows, family_rows, keeping_rows, trained
from bayesodds.errors import InputError, prefixed
from bayesodds.model.binding import BoundModel, Model, bind, family_of
from bayesodds.model.edits import FRACTION, ROWS, SPLIT
from bayesodds.model.family import Family
from bayesodds.model.prior_terms import with_its_prior_marked
from bayesodds.sensitivity.axes import OBSERVATIONS, SPLITS, TRAINING_FRACTION, Axis

Knob = dict[str, np.ndarray]  # the values that arguments take along one axis


@dataclass(frozen=True, eq=False)
class Sheet:
    """`knobs` is keyed by axis name. A sheet of training data counts with `sign` -1."""

    model: Hashable
    bound: BoundModel
    knobs: dict[str, Knob]
    family: Family | None
    sign: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(next(iter(knob.values()))) for knob in self.knobs.values())

    @property
    def varied(self) -> Knob:
        return {name: values for knob in self.knobs.values() for name, values in knob.items()}

    @property
    def stream(self) -> tuple[int, int]:
        """Random numbers go by the model's name, so that the models' order changes nothing."""
        return zlib.crc32(repr(self.model).encode()), self.sign % 3

    def at(self, cell: Any) -> dict[str, Any]:
        """Return the arguments at one index, or one array of indices, for each axis."""
        return {
            name: values[index]
            for knob, index in zip(self.knobs.values(), cell, strict=True)
            for name, values in knob.items()
        }

    def probes(self) -> Iterator[dict[str, Any]]:
        """Yield the cells at which a value is most likely to be invalid."""
        ends = [
            sorted({int(pick(v)) for v in knob.values() for pick in (np.argmin, np.argmax)})
            for knob in self.knobs.values()
        ]
        yield from map(self.at, product(*ends))
        for axis, knob in enumerate(self.knobs.values()):
            for index in np.flatnonzero(next(iter(knob.values())) % 1)[:1]:  # not a whole number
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


def _whole_sheet(name: Hashable, model: Model, data: dict[str, Any], axes: list[Axis]) -> Sheet:
    knobs = {a.name: dict.fromkeys(a.sets[name], a.values) for a in axes if name in a.sets}
    first = {argument: v[0].item() for knob in knobs.values() for argument, v in knob.items()}
    family = family_of(model)
    as_data = {k: v for k, v in first.items() if k in (family.data_names if family else data)}
    if family is None:
        others = {k: v for k, v in first.items() if k not in as_data}
        return Sheet(name, bind(partial(model, **others), data | as_data), knobs, None)
    with blaming_cell(as_data):
        bound = bind(model, data | as_data)
    assert bound.family is not None
    return Sheet(name, bound, knobs, bound.family)


def _check_family(sheet: Sheet, part: BoundModel | None) -> None:
    assert sheet.family is not None
    for cell in map(_plain, sheet.probes()):
        with blaming_cell(cell):
            counts = {k: cell.pop(k, v) for k, v in sheet.bound.data.items()}
            sheet.family.replace(**cell)
            sheet.family.check_data(counts)
            if part is not None:
                sheet.family.check_part(part.data, counts)


def _opened(sheet: Sheet) -> Sheet:
    """Give a family's program the hyperparameters that the axes name."""
    if sheet.family is None:
        return sheet
    hyperparameters = sheet.family.opened(sheet.varied)
    return replace(sheet, bound=replace(sheet.bound, hyperparameters=hyperparameters, family=None))


def _with_knob(sheet: Sheet, bound: BoundModel, axis: str, knob: Knob) -> Sheet:
    return replace(sheet, bound=bound, knobs=sheet.knobs | {axis: knob})


def _columns(sheet: Sheet, data: dict[str, Any], any_order: bool) -> Knob | None:
    if sheet.varied.keys() & sheet.bound.data.keys():
        raise InputError("An axis cannot set data that are also taken apart into rows.")
    if sheet.family is None:
        return None
    return sheet.family.by_row(family_rows(sheet.bound, data), any_order)


def _row_by_row(sheet: Sheet, data: dict[str, Any]) -> Sheet:
    if (columns := _columns(sheet, data, any_order=False)) is not None:
        totals = {name: np.cumsum(column) for name, column in columns.items()}
        return _with_knob(sheet, sheet.bound, OBSERVATIONS, totals)
    rows = np.arange(count_rows(sheet.bound))
    return _with_knob(sheet, keeping_rows(sheet.bound, rows, 1), OBSERVATIONS, {ROWS: rows + 1})


def _on_splits(sheet: Sheet, data: dict[str, Any], splits: Splits, any_order: bool) -> Sheet:
    if (columns := _columns(sheet, data, any_order)) is not None:
        table = np.column_stack([*columns.values()])
        totals = np.array([table[ranks == 0].sum(axis=0) for ranks in splits.ranks(len(table))])
        return _with_knob(sheet, sheet.bound, SPLITS, dict(zip(columns, totals.T, strict=True)))
    ranks = np.stack([*splits.ranks(count_rows(sheet.bound))])
    return _with_knob(
        sheet, keeping_rows(sheet.bound, ranks, 1), SPLITS, {SPLIT: np.arange(len(ranks))}
    )


def _on_fractions(sheet: Sheet, fractions: np.ndarray, axis: str | None) -> Sheet:
    bound = sheet.bound.edited(weights={FRACTION: float(fractions[0])})
    if axis is None:
        return replace(sheet, bound=bound)
    return _with_knob(sheet, bound, axis, {FRACTION: fractions * 1.0})


def _on_part(sheet: Sheet, part: BoundModel) -> Sheet:
    """Axes over the data leave the training data alone."""
    if sheet.family is None and sheet.varied.keys() & sheet.bound.data.keys():
        raise InputError("With training data or rows, an axis cannot set the data of this model.")
    knobs = {
        axis: kept
        for axis, knob in sheet.knobs.items()
        if (kept := {name: values for name, values in knob.items() if name not in part.data})
    }
    return replace(sheet, bound=part, knobs=knobs)


def plan_sheets(
    models: Mapping[Any, Model],
    data: dict[str, Any],
    axes: list[Axis],
    training: Any = None,
    row_by_row: bool = False,
    check_data: bool = False,
) -> list[Sheet]:
    """Return every model's sheets. `training` is as in `compare`, or `Splits`."""
    fraction = next((axis for axis in axes if axis.role == TRAINING_FRACTION), None)
    if fraction is not None and training is not None:
        raise InputError(f"Give training or an axis {TRAINING_FRACTION!r}, not both.")
    wholes = {}
    for name, share in share_out(models, data).items():
        with blaming(name):
            wholes[name] = _whole_sheet(name, models[name], share, axes)
    check_same_data({name: sheet.bound for name, sheet in wholes.items()}, check_data)
    given = training is not None and not isinstance(training, Splits)
    parts = trained({n: s.bound for n, s in wholes.items()}, data, training) if given else {}
    fractional = isinstance(training, float | np.floating)
    # Counts have no order, so they can be split only if no other model has the rows.
    any_order = all(sheet.family for sheet in wholes.values())
    sheets = []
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
            sheets.append(_opened(_row_by_row(whole, data) if row_by_row else whole))
            sheets += [] if part is None else [_opened(replace(part, sign=-1))]
    return sheets
