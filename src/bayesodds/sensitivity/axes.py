"""The axes of a surface, and what each one sets in each model."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesodds.comparison.by_name import blaming
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.binding import Model, check_unmasked, data_names, settable_names

PRIOR_PROBABILITY, TRAINING_FRACTION = "prior_probability", "training_fraction"
OBSERVATIONS, SPLITS = "observations", "split"
# The surface's other dimensions and variables.
RESERVED = (
    *("model", "against", "log_z", "se", "reliable"),
    *("log_bf", "log_bf_se", "probability", "probability_se"),
)
MAX_CELLS = 2_000_000_000


@dataclass(frozen=True, eq=False)
class Axis:
    """`sets` lists the arguments that take the values, by model. Other axes have a `role`."""

    name: str
    values: np.ndarray
    sets: dict[Hashable, list[str]] = field(default_factory=dict)
    role: str | None = None
    favoured: Hashable = None  # the model whose prior probability it is
    chosen: float | None = None  # the value that it had in the comparison that is varied

    @property
    def meaning(self) -> str:
        if self.role == PRIOR_PROBABILITY:
            return f"prior probability of {self.favoured}"
        return (
            ", ".join(f"{m}.{name}" for m, names in self.sets.items() for name in names)
            or self.name
        )


def _check_values(name: str, given: Any) -> np.ndarray:
    check_unmasked(name, given)
    try:
        values = np.asarray(given)
    except ValueError:  # ragged
        values = np.asarray(None)
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "iuf":
        raise InputError(f"The axis {name!r} must be a list of one or more numbers.")
    for bad in values[~np.isfinite(values)]:
        raise InputError(f"The axis {name!r} has the value {bad}. All must be finite.")
    if len(np.unique(values)) < len(values):
        raise InputError(f"The axis {name!r} has the same value more than once.")
    return values.astype(float if values.dtype.kind == "f" else int)


def _owners(
    part: str, models: Mapping[Any, Model], names: Mapping[Hashable, tuple[str, ...]]
) -> tuple[list[Hashable], str]:
    """Return the models that `name` or `model.name` refers to, and the name."""
    prefix, _, name = part.rpartition(".")
    if not prefix:
        return [model for model in models if name in names[model]], name
    chosen = [model for model in models if str(model) == prefix]
    if not chosen:
        raise InputError(
            f"The axis {part!r} names no model {prefix!r}. {suggest(prefix, map(str, models))}"
        )
    return [m for m in chosen if name in names[m] or data_names(models[m]) is None], name


def _role(name: str, values: np.ndarray, models: Mapping[Any, Model]) -> Axis:
    prefix, _, role = name.rpartition(".")
    for bad in values[(values < 0) | (values > 1)]:
        raise InputError(f"The axis {name!r} has the value {bad}. All must be from 0 to 1.")
    if role == TRAINING_FRACTION:
        return Axis(name, values, role=role)
    if len(models) < 2:
        raise InputError(f"The axis {name!r} needs two or more models.")
    favoured = next(model for model in models if not prefix or str(model) == prefix)
    return Axis(name, values, role=role, favoured=favoured)


def _parts(name: str, models: Mapping[Any, Model]) -> list[str]:
    """Split tied names at each = that is not within a model's name."""
    prefixes = "|".join(re.escape(f"{model}.") for model in sorted(map(str, models), key=len)[::-1])
    return [part.strip() for part in re.findall(rf"\s*(?:{prefixes})?[^=]+", name)] or [name]


def _read_axis(
    name: str,
    given: Any,
    models: Mapping[Any, Model],
    names: Mapping[Hashable, tuple[str, ...]],
    data: Mapping[str, Any],
) -> Axis:
    values, sets = _check_values(name, given), dict[Hashable, list[str]]()
    prefix = ""
    for part in _parts(name, models):
        # In "heads.a=b" the second name is of the same model.
        prefix = part.rpartition(".")[0] or prefix
        part = f"{prefix}.{part}" if prefix and "." not in part else part
        owners, argument = _owners(part, models, names)
        special = part == TRAINING_FRACTION or argument == PRIOR_PROBABILITY
        if special and part == name and not any(argument in names[model] for model in owners):
            return _role(name, values, models)
        if not owners:
            known = [*dict.fromkeys(n for own in names.values() for n in own)]
            raise InputError(
                f"The axis {part!r} names no hyperparameter or data value. "
                f"{suggest(argument, [*known, PRIOR_PROBABILITY, TRAINING_FRACTION])}"
            )
        if np.ndim(data.get(argument, 0)):
            raise InputError(f"The axis {part!r} names an array of data. It must name one number.")
        if "." in part and argument in data and sum(argument in own for own in names.values()) > 1:
            raise InputError(f"The axis {part!r} would give the models different data.")
        for model in owners:
            sets.setdefault(model, []).append(argument)
    return Axis(name, values, sets)


def read_axes(over: Any, models: Mapping[Any, Model], data: Mapping[str, Any]) -> list[Axis]:
    """Interpret `over`. A key is `name`, `model.name`, or several of those tied by `=`."""
    if not isinstance(over, Mapping):
        raise InputError('The axes must be a dict of values by name, as in {"scale": [1, 2, 4]}.')
    names = {}
    for model, function in models.items():
        with blaming(model):
            names[model] = settable_names(function) + tuple(data) * (data_names(function) is None)
    axes = []
    for key, given in over.items():
        parts = key if isinstance(key, tuple) else _parts(str(key), models)
        name = "=".join(str(part).strip() for part in parts)
        if name in RESERVED:
            raise InputError(
                f"A surface has its own {name!r}, so no axis can have that name. "
                f"Write it as 'MODEL.{name}'."
            )
        axes.append(_read_axis(name, given, models, names, data))
    claims = [(m, argument) for axis in axes for m, own in axis.sets.items() for argument in own]
    for model, argument in claims:
        if claims.count((model, argument)) > 1:
            raise InputError(f"Two axes set {argument!r} of model {model!r}.")
    if sum(axis.role == PRIOR_PROBABILITY for axis in axes) > 1:
        raise InputError("Only one axis can be a prior probability.")
    return axes


def check_cells(axes: list[Axis]) -> None:
    if len({axis.name for axis in axes}) < len(axes):
        raise InputError(f"Two axes have the same name: {[axis.name for axis in axes]}.")
    cells = np.prod([float(len(axis.values)) for axis in axes])
    if cells > MAX_CELLS:
        raise InputError(f"The surface has {cells:,.0f} cells; the limit is {MAX_CELLS:,}.")
