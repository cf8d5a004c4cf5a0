"""A surface as an xarray Dataset, whose variables are worked out as they are read."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import softmax
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from bayesodds.comparison.odds import share_errors
from bayesodds.numerics.weights import Floats
from bayesodds.sensitivity.axes import PRIOR_PROBABILITY, Axis
from bayesodds.sensitivity.store import Store

Key = tuple[slice, ...]
_MOST_LOADED = 2**18  # cells x models


@dataclass(frozen=True)
class Part:
    """One model's log Z, over the axes it names. A model's second is that of its training data."""

    axes: tuple[str, ...]
    store: Store


@dataclass(frozen=True)
class Surface:
    """Each method returns its variable for a slice of the models and of every axis."""

    axes: list[Axis]
    parts: dict[Hashable, list[Part]]
    prior: Mapping[Hashable, float]

    def _read(self, part: Part, key: Key, column: int) -> Floats:
        slices = dict(zip((axis.name for axis in self.axes), key, strict=True))
        values = part.store.read(tuple(slices[name] for name in part.axes), column)
        lengths = dict(zip(part.axes, values.shape, strict=True))
        order = [part.axes.index(name) for name in slices if name in lengths]
        return values.transpose(order).reshape([lengths.get(name, 1) for name in slices])

    def _log_z(self, model: Hashable, key: Key) -> Floats:
        whole, *training = (self._read(part, key, 0) for part in self.parts[model])
        return reduce(np.subtract, training, whole)

    def _se(self, model: Hashable, key: Key) -> Floats:
        errors = reduce(np.hypot, (self._read(part, key, 1) for part in self.parts[model]))
        return np.where(np.isnan(self._log_z(model, key)), np.nan, errors)

    def _each(self, function: Callable[[Hashable, Key], Any], models: Any, key: Key) -> np.ndarray:
        shape = tuple(len(axis.values[part]) for axis, part in zip(self.axes, key, strict=True))
        rows = [np.broadcast_to(function(model, key), shape) for model in models]
        return np.stack(rows) if rows else np.zeros((0, *shape))

    def log_z(self, models: slice, key: Key) -> Floats:
        return self._each(self._log_z, [*self.parts][models], key)

    def se(self, models: slice, key: Key) -> Floats:
        return self._each(self._se, [*self.parts][models], key)

    def reliable(self, models: slice, key: Key) -> np.ndarray:
        return self._each(lambda m, k: ~np.isnan(self._log_z(m, k)), [*self.parts][models], key)

    def log_bf(self, against: slice, key: Key) -> Floats:
        first, *others = self.parts
        top = self._log_z(first, key)
        return self._each(lambda m, k: top - self._log_z(m, k), others[against], key)

    def log_bf_se(self, against: slice, key: Key) -> Floats:
        first, *others = self.parts
        top = self._se(first, key)
        return self._each(lambda m, k: np.hypot(top, self._se(m, k)), others[against], key)

    def _log_prior(self, model: Hashable, key: Key) -> Any:
        for position, axis in enumerate(self.axes):
            if axis.role == PRIOR_PROBABILITY:
                others = [k for k in range(len(key)) if k != position]
                chance = np.expand_dims(axis.values[key[position]], others)
                if model == axis.favoured:
                    return np.log(chance)
                return np.log((1 - chance) * self.prior[model] / (1 - self.prior[axis.favoured]))
        return np.log(self.prior[model])

    def probability(self, models: slice, key: Key) -> Floats:
        terms = self._each(lambda m, k: self._log_prior(m, k) + self._log_z(m, k), self.parts, key)
        return softmax(terms, axis=0)[models]

    def probability_se(self, models: slice, key: Key) -> Floats:
        shares, errors = self.probability(slice(None), key), self.se(slice(None), key)
        return (share_errors(shares, errors) if errors.any() else 0 * shares)[models]


class _Variable(BackendArray):
    def __init__(
        self, read: Callable[[slice, Key], np.ndarray], shape: tuple[int, ...], dtype: type
    ) -> None:
        self._read, self.shape = read, shape
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def _basic(self, key: tuple[Any, ...]) -> np.ndarray:
        slices = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in key]
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self._read(slices[0], tuple(slices[1:]))
        return values[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._basic)


class _Backend(BackendEntrypoint):
    """Going through `open_dataset` gives the variables xarray's own caching and copy on write."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        surface = filename_or_obj
        names = list(surface.parts)
        uniform = len({type(name) for name in names}) == 1 and isinstance(names[0], str | int)
        labels = names if uniform else list(map(str, names))
        coordinates = {"model": labels, "against": labels[1:]}
        coordinates |= {axis.name: axis.values for axis in surface.axes}
        first = f"log Bayes factor of {names[0]} against another model"
        described = {
            "log_z": ("model", "log marginal likelihood"),
            "se": ("model", "standard error of log_z"),
            "reliable": ("model", "whether log_z passed its diagnostics"),
            "log_bf": ("against", first),
            "log_bf_se": ("against", "standard error of log_bf"),
            "probability": ("model", "posterior model probability"),
            "probability_se": ("model", "standard error of probability"),
        }
        variables = {}
        for name, (leading, text) in described.items():
            dims = (leading, *(axis.name for axis in surface.axes))
            shape = tuple(len(coordinates[dim]) for dim in dims)
            lazy = _Variable(getattr(surface, name), shape, bool if name == "reliable" else float)
            if shape[0]:
                variables[name] = xr.Variable(
                    dims, indexing.LazilyIndexedArray(lazy), {"long_name": text}
                )
        dataset = xr.Dataset(
            variables, {dim: labels for dim, labels in coordinates.items() if len(labels)}
        )
        for axis in surface.axes:
            dataset[axis.name].attrs["meaning"] = axis.meaning
            if axis.chosen is not None:
                dataset[axis.name].attrs["chosen"] = axis.chosen
        return dataset


def to_dataset(surface: Surface) -> xr.Dataset:
    """A small surface is worked out at once. A large one costs memory only for what is read."""
    dataset = xr.open_dataset(surface, engine=_Backend)
    return dataset.load() if dataset["log_z"].size <= _MOST_LOADED else dataset
