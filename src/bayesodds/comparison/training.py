"""Equally informed priors: the part of the data on which every model's prior is first updated."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import blaming
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.binding import BoundModel, bind, check_mapping, check_unmasked, unbind
from bayesodds.frontends.family import trainable
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.edits import FRACTION, RANKS, ROWS, SPLIT
from bayesodds.frontends.numpyro.observations import observations
from bayesodds.frontends.numpyro.prior_terms import with_its_prior_marked


def count_rows(bound: BoundModel) -> int:
    """Return the common length of the first axis of the observed sites."""
    if isinstance(bound.function, Likelihood):
        raise InputError(
            "A plain likelihood is one number, so its rows cannot be taken apart. As training, "
            "give a dict of data or a fraction."
        )
    layout = build_target(bound).layout
    if layout.scans_backwards:
        raise InputError("Rows cannot be left out of a reversed scan. Reverse the data instead.")
    others = {*bound.edits.pinned, *bound.edits.of_the_prior}
    shapes = {name: shape for name, shape in layout.observed if name not in others}
    lengths = {shape[:1] for shape in shapes.values()}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError(
            f"The observed sites have the shapes {shapes}. To take rows apart, every one must "
            "have the same rows along its first axis."
        )
    return lengths.pop()[0]


def keeping_rows(bound: BoundModel, ranks: np.ndarray, rows: int) -> BoundModel:
    """Return the model with the likelihood of only the rows whose rank is below `rows`."""
    return bound.edited(weights={RANKS: np.atleast_2d(ranks), SPLIT: 0, ROWS: rows})


def _check_rows_are_shared(part: Mapping[str, Any], whole: Mapping[str, Any]) -> None:
    cut = [
        name for name in part if np.ndim(part[name]) and not np.array_equal(part[name], whole[name])
    ]
    # Arrays of one length in the data are taken to be columns of one table.
    for length in {len(whole[name]) if np.ndim(whole[name]) else 0 for name in cut}:
        names = [name for name in whole if np.shape(whole[name])[:1] == (length,) and name in cut]

        def rows(data: Mapping[str, Any], names: list[str] = names) -> Counter[bytes]:
            table = np.column_stack([np.reshape(data[n], (len(data[n]), -1)) for n in names])
            return Counter(map(bytes, table.astype(float) + 0.0))

        try:
            foreign = rows(part) - rows(whole)
        except ValueError:
            foreign = Counter({b"": 1})
        if foreign:
            raise InputError(
                f"The training data ({', '.join(names or cut)}) are not rows of the data. "
                "The data must include them."
            )


def _check_trials_are_shared(part: BoundModel, whole: BoundModel) -> None:
    found = [observations(bound, unrolled=True) for bound in (part, whole)]
    some, every = (dict(zip(*seen.masses, strict=True)) if seen else {} for seen in found)
    if every and set(every) <= {0, 1} and any(n > every.get(value, 0) for value, n in some.items()):
        counts = [f"{t.get(1, 0):g} successes and {t.get(0, 0):g} failures" for t in (some, every)]
        raise InputError(
            f"The training data, {counts[0]}, are not a part of the data, {counts[1]}. "
            "The data must include them."
        )


def _on_data(bound: BoundModel, training: dict[str, Any]) -> BoundModel:
    mine = {name: value for name, value in training.items() if name in bound.data}
    if not mine:
        raise InputError("The training data hold none of the data that it takes.")
    if bound.family is not None:
        part = bind(family := trainable(bound.family), mine)
        family.check_part(part.data, bound.data)
        return part
    part = bind(unbind(bound), bound.data | mine)
    _check_rows_are_shared({name: part.data[name] for name in mine}, bound.data)
    part = part.edited(**bound.edits._asdict())
    _check_trials_are_shared(part, bound)
    return part


def _on_rows(bound: BoundModel, data: dict[str, Any], training: Any) -> BoundModel:
    columns = (
        None if bound.family is None else trainable(bound.family).by_row(data, any_order=False)
    )
    count = count_rows(bound) if columns is None else len(next(iter(columns.values())))
    chosen = np.asarray(training)
    if chosen.dtype.kind == "b" and chosen.shape == (count,):
        chosen = np.flatnonzero(chosen)
    valid = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(set(chosen)) == len(chosen) > 0
    if not valid or chosen.min() < 0 or chosen.max() >= count:
        raise InputError(
            f"training must list some distinct row numbers from 0 to {count - 1}, or be true or "
            f"false for each of the {count} rows."
        )
    if columns is not None:
        return replace(bound, data={name: column[chosen].sum() for name, column in columns.items()})
    return keeping_rows(bound, np.isin(np.arange(count), chosen, invert=True) * 1, 1)


def _on_fraction(bound: BoundModel, fraction: Any) -> BoundModel:
    if isinstance(fraction, Integral) or not 0 < fraction < 1:
        raise InputError(
            f"A number as training is a fraction between 0 and 1, not {fraction!r}. "
            "For the first rows, give a range."
        )
    if bound.family is not None and trainable(bound.family):
        return replace(bound, data={name: fraction * value for name, value in bound.data.items()})
    return bound.edited(weights={FRACTION: float(fraction)})


def trained(
    models: Mapping[Hashable, BoundModel], data: Mapping[str, Any], training: Any
) -> dict[Hashable, BoundModel]:
    """Return the models on their training data: a dict of data, some rows, or a fraction."""
    check_unmasked("training", training)
    if isinstance(training, Mapping):
        known = dict.fromkeys(name for bound in models.values() for name in bound.data)
        for key in check_mapping(training).keys() - known.keys():
            raise InputError(f"training has {key!r}, but the data do not. {suggest(key, known)}")
    parts = {}
    for name, bound in models.items():
        with blaming(name):
            if isinstance(training, Mapping):
                parts[name] = _on_data(bound, dict(training))
            elif isinstance(training, Real):
                parts[name] = _on_fraction(with_its_prior_marked(bound), training)
            else:
                parts[name] = _on_rows(
                    with_its_prior_marked(bound), family_rows(bound, data), training
                )
    return parts


def describe(training: Any) -> str:
    """Return what the priors were trained on, in words."""
    if isinstance(training, Real):
        return f"trained on a fraction {training:g} of the likelihood"
    if isinstance(training, Mapping):
        return "trained on given data"
    chosen = np.asarray(training)
    return f"trained on {chosen.sum() if chosen.dtype.kind == 'b' else len(chosen):,} rows"


def family_rows(bound: BoundModel, data: Mapping[str, Any]) -> dict[str, Any]:
    """Return a family's data as they were given, before any rows were added up."""
    return {name: data[name] for name in bound.data if name in data} or bound.data
