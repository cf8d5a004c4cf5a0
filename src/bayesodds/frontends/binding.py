"""Join a model to its data and hyperparameters."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesodds.errors import InputError, NotApplicableError, suggest
from bayesodds.frontends.family import Family
from bayesodds.frontends.foreign import Translation, as_function
from bayesodds.frontends.functions.likelihood import Likelihood
from bayesodds.frontends.keywords import keywords_in
from bayesodds.frontends.numpyro.edits import Edits
from bayesodds.numerics.inputs import as_array

Model = Callable[..., Any]


@dataclass(frozen=True)
class BoundModel:
    """A NumPyro function with every argument it will be called with."""

    function: Model
    positional: tuple[Any, ...]
    data: dict[str, Any]
    hyperparameters: dict[str, Any]
    family: Family | None = None
    edits: Edits = field(default_factory=Edits)
    snapshot: Any = None  # of the model as it was fitted, if it has been

    @property
    def translation(self) -> Translation | None:
        """What the model was translated from, if it was written for another library."""
        if not isinstance(self.function, Translation):
            return None
        return self.function.given(self.data | self.hyperparameters)

    @property
    def notes(self) -> list[str]:
        return [] if (translation := self.translation) is None else translation.notes()

    def require_a_prior(self) -> None:
        if isinstance(self.function, Likelihood) and not self.function.has_prior:
            raise NotApplicableError(
                "A model made from draws has one density, and no prior apart from its likelihood. "
                "Use from_likelihood."
            )

    def edited(self, **edits: Any) -> BoundModel:
        """Return the model with some sites changed. A closed form then no longer holds."""
        return replace(self, family=None, snapshot=None, edits=self.edits._replace(**edits))

    def setting(self, values: Mapping[str, Any]) -> BoundModel:
        """Return the model with other values for some data, hyperparameters or weights."""

        def updated(old: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values.get(name, value) for name, value in old.items()}

        changed = replace(
            self, data=updated(self.data), hyperparameters=updated(self.hyperparameters)
        )
        return changed.edited(weights=updated(self.edits.weights))


def _unwrap(model: Model) -> tuple[Model, tuple[Any, ...], dict[str, Any]]:
    model = as_function(model)
    if not callable(model):
        raise InputError(
            "A model must be a NumPyro function or a family, or a PyMC or Bambi model, "
            f"not {model!r}."
        )
    if isinstance(model, type) and issubclass(model, Family):
        raise InputError(f"Pass an instance, such as {model.__name__}(), not the class.")
    if not isinstance(model, partial):
        return model, (), {}
    function, positional, keywords = _unwrap(model.func)
    return function, positional + model.args, keywords | model.keywords


def _keyword_parameters(
    function: Model, positional: tuple[Any, ...]
) -> tuple[dict[str, inspect.Parameter], bool]:
    """Return the parameters still open to keywords, and whether any other keyword is taken."""
    # A decorator may supply arguments itself, so only the outermost signature can be trusted.
    return keywords_in(inspect.signature(partial(function, *positional), follow_wrapped=False))


def check_unmasked(name: str, value: Any) -> None:
    """NumPy drops a mask wherever it makes a plain array, and the hidden values would count."""
    if any(
        isinstance(leaf, np.ma.MaskedArray) and leaf.mask.any() for leaf in jax.tree.leaves(value)
    ):
        raise InputError(
            f"{name!r} is a masked array. Pass only the values that count, or pass the mask "
            "separately to a model that uses it."
        )


def check_mapping(data: Any) -> dict[str, Any]:
    """Return the data as a dict of keyword arguments."""
    if data is None:
        return {}
    if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
        raise InputError(
            f"data must be a dict of the model's keyword arguments, not {type(data).__name__}."
        )
    for name, value in data.items():
        check_unmasked(name, value)
    return dict(data)


def data_names(model: Model) -> tuple[str, ...] | None:
    """Return the names that the model takes as data, or None if it takes any."""
    function, positional, _ = _unwrap(model)
    if isinstance(function, Family):
        return function.data_names
    named, takes_any = _keyword_parameters(function, positional)
    return None if takes_any else tuple(named)


def required_names(model: Model) -> tuple[str, ...]:
    """Return the names of the data that the model cannot be called without."""
    function, positional, keywords = _unwrap(model)
    if isinstance(function, Family):
        return tuple(name for name in function.data_names if name not in keywords)
    named = _keyword_parameters(function, positional)[0]
    return tuple(k for k, p in named.items() if p.default is p.empty and k not in keywords)


def settable_names(model: Model) -> tuple[str, ...]:
    """Return the names of the model's data and hyperparameters, as far as they are known."""
    function, positional, keywords = _unwrap(model)
    if isinstance(function, Family):
        return function.data_names + function.hyperparameter_names
    return tuple(_keyword_parameters(function, positional)[0] | keywords)


def family_of(model: Model) -> Family | None:
    function = _unwrap(model)[0]
    return function if isinstance(function, Family) else None


def data_taken(model: Model, data: dict[str, Any]) -> dict[str, Any]:
    """Return the part of the data that the model takes."""
    names = data_names(model)
    return data if names is None else {name: data[name] for name in names if name in data}


def _widen(name: str, leaf: Any) -> Any:
    """Return arrays in 64 bits, so that the model never computes in less."""
    if isinstance(leaf, np.generic) and leaf.dtype.kind in "iuf":
        return leaf.item()
    if getattr(leaf, "ndim", None) == 2 and hasattr(leaf, "columns"):
        raise InputError(f"{name!r} is a data frame. Pass its columns, or {name}.to_numpy().")
    is_array = isinstance(leaf, np.ndarray | jax.Array) or getattr(leaf, "ndim", None) == 1
    if not is_array or jax.dtypes.issubdtype(
        leaf.dtype if isinstance(leaf, jax.Array) else bool, jax.dtypes.prng_key
    ):
        return leaf
    values = np.asarray(leaf)
    wide = {"f": np.float64, "i": np.int64, "u": np.int64}.get(values.dtype.kind)
    # Always a new array: JAX may remember a 32-bit copy of the user's own.
    values = values.astype(wide or values.dtype)
    return jax.device_put(values) if isinstance(leaf, jax.Array) else values


def _prepare(name: str, value: Any) -> Any:
    return jax.tree.map(partial(_widen, name), as_array(value))


def bind(model: Model, data: Any) -> BoundModel:
    """Check that the model takes these data, and gather its hyperparameters."""
    data = check_mapping(data)
    function, positional, keywords = _unwrap(model)
    check_mapping(keywords | {"an argument": positional})
    accepted = data_names(model)
    if accepted is not None:
        for name in data.keys() - accepted:
            raise InputError(f"The model takes no data named {name!r}. {suggest(name, accepted)}")
    for name in data.keys() & keywords.keys():
        raise InputError(f"{name!r} is both in the data and set as a hyperparameter. Remove one.")
    if isinstance(function, Family):
        if positional:
            raise InputError("Set a family's hyperparameters by keyword.")
        preset = {name: keywords.pop(name) for name in function.data_names if name in keywords}
        family = function.replace(**keywords)
        counts = family.check_data(preset | data)
        return BoundModel(family.program, (), counts, family.hyperparameters, family)

    if isinstance(function, Translation):
        data = {k: v for k, v in function.own_data().items() if k not in keywords} | data
    named, takes_any = _keyword_parameters(function, positional)
    for name in () if takes_any else keywords.keys() - named.keys():
        raise InputError(f"The model has no hyperparameter {name!r}. {suggest(name, named)}")
    # Defaults become arguments too, so that overriding one later compiles nothing.
    defaults = {name: p.default for name, p in named.items() if p.default is not p.empty}
    for name in sorted(named.keys() - {*defaults, *keywords, *data}):
        raise InputError(f"The model needs {name!r}, which is not in the data.")
    hyperparameters = {k: v for k, v in (defaults | keywords).items() if k not in data}
    if isinstance(function, Likelihood):
        data, hyperparameters = map(function.shielded, (data, hyperparameters))
    bound = BoundModel(
        function,
        tuple(_prepare("an argument", value) for value in positional),
        {name: _prepare(name, value) for name, value in data.items()},
        {name: _prepare(name, value) for name, value in hyperparameters.items()},
    )
    for note in bound.notes:
        warnings.warn(note, stacklevel=1)
    if isinstance(function, Likelihood):
        return replace(bound, function=function.ready(bound.data | bound.hyperparameters))
    return bound


def unbind(bound: BoundModel, freed: Collection[str] = ()) -> Model:
    """Return the model without its data, and without the hyperparameters named in `freed`."""
    if bound.family is not None:
        return bound.family
    kept = {name: value for name, value in bound.hyperparameters.items() if name not in freed}
    return partial(bound.function, *bound.positional, **kept)
