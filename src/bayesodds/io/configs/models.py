"""Build the functions and distributions that a config names."""

import runpy
import sys
from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayesodds import families
from bayesodds.errors import InputError, suggest
from bayesodds.frontends.binding import Model
from bayesodds.frontends.foreign import as_function, is_foreign
from bayesodds.io.configs.schema import ModelEntry, PseudoPriorEntry

_DISTRIBUTIONS = {
    name: found
    for name in dist.__all__
    if isinstance(found := getattr(dist, name), type) or name.startswith("Truncated")
    if not isinstance(found, type) or issubclass(found, dist.Distribution)
}


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    sys.path.append(str(path.parent))  # for the file's own neighbours
    try:
        return runpy.run_path(str(path), run_name="bayesodds_model")
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{path} failed to load. {type(error).__name__}: {error}") from error


def distribution_of(subject: str, description: dict[str, Any]) -> dist.Distribution:
    arguments = {k: np.array(v) if isinstance(v, list) else v for k, v in description.items()}
    name = str(arguments.pop("distribution", None))
    if name not in _DISTRIBUTIONS:
        raise InputError(
            f"{subject} needs distribution = the name of one of NumPyro's, "
            f"not {name!r}. {suggest(name, _DISTRIBUTIONS)}"
        )
    try:
        return _DISTRIBUTIONS[name](**arguments)
    except (TypeError, ValueError, AssertionError) as error:
        takes = [
            key for key in signature(_DISTRIBUTIONS[name]).parameters if key != "validate_args"
        ]
        raise InputError(
            f"{subject} is not a valid {name}, which takes {', '.join(takes)}: {error}"
        ) from error


class Workshop:
    """Runs each Python file once. `files` holds those run so far, by path from `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.files = folder, dict[str, dict[str, Any]]()

    def function(self, reference: str) -> Callable[..., Any]:
        file, _, name = reference.rpartition(":")
        if file not in self.files:
            self.files[file] = _run_file(self._folder / file)
        functions = {k: v for k, v in self.files[file].items() if callable(v) or is_foreign(v)}
        if name not in functions:
            raise InputError(
                f"{self._folder / file} has no function {name!r}. {suggest(name, functions)}"
            )
        return as_function(functions[name])

    def model(self, entry: ModelEntry) -> Model:
        if entry.family is not None:
            return partial(getattr(families, entry.family)(), **entry.hyperparameters)
        return partial(self.function(str(entry.function)), **entry.hyperparameters)

    def pseudo_prior(self, entry: PseudoPriorEntry, model: ModelEntry) -> Any:
        if entry.sites:
            return {
                site: distribution_of(f"The pseudo-prior of {site!r}", given)
                for site, given in entry.sites.items()
            }
        if entry.function is not None:
            return partial(self.function(entry.function), **entry.hyperparameters)
        if model.family is not None:  # it may take its hyperparameters in several forms
            family = getattr(families, model.family)().replace(**model.hyperparameters)
            return partial(family, **entry.hyperparameters)
        return self.model(
            model.model_copy(
                update={"hyperparameters": model.hyperparameters | entry.hyperparameters}
            )
        )
