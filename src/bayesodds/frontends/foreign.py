"""Recognise PyMC and Bambi models, without importing either library."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from bayesodds.errors import InputError

_LIBRARIES = ("pymc", "bambi")


class Translation(ABC):
    """A NumPyro function that stands for another library's model.

    The defaults say that there is nothing to add to what the function shows when it runs.
    """

    @abstractmethod
    def __call__(self, /, **arguments: Any) -> None: ...

    def given(self, arguments: Mapping[str, Any]) -> Translation:
        """Return the translation of the one model that these arguments select."""
        return self

    def own_data(self) -> dict[str, Any]:
        """Return the data that the model holds, for any that a call leaves out."""
        return {}

    def prior_factors(self) -> list[str]:
        """Return the factors that belong to the prior, unless a call's data enter them."""
        return []

    def notes(self) -> list[str]:
        """Return what a reader of the result should know about the model."""
        return []

    def source(self) -> str | None:
        return None

    def read_fit(self, fit: Any) -> Any:
        """Return the library's own fit as draws of this function's sites."""
        return fit


def is_instance(model: Any, library: str) -> bool:
    """A model of a library cannot exist before that library is imported."""
    return isinstance(model, getattr(sys.modules.get(library), "Model", ()))


def is_foreign(model: Any) -> bool:
    return any(is_instance(model, library) for library in _LIBRARIES)


def _builds_one(function: Any, depth: int = 3) -> bool:
    """Whether a function, or one that it calls, names the `Model` class of PyMC or Bambi."""
    modules = [module for name in _LIBRARIES if (module := sys.modules.get(name))]
    if not modules or not inspect.isfunction(function):
        return False
    names = function.__code__.co_names
    used = [function.__globals__.get(name, sys.modules.get(name)) for name in names]
    if any(one is m.Model or (one is m and "Model" in names) for one in used for m in modules):
        return True
    return depth > 0 and any(_builds_one(one, depth - 1) for one in used)


def from_pymc(model: Any, *, shared_improper: Collection[str] = ()) -> Callable[..., None]:
    """Return a PyMC or Bambi model as a NumPyro function, whose keywords are its `pm.Data`.

    A model can be passed to `evidence` or `compare` as it is. The function is for
    `functools.partial`, and for NumPyro's own tools.

    Args:
        model: A `pymc.Model` or `bambi.Model`. Or a function that returns one, whose arguments
            are then the keywords.
        shared_improper: The names of flat nuisance parameters that all compared models share.
    """
    if isinstance(model, Translation):
        raise InputError("from_pymc takes the model itself, not what from_pymc returned.")
    if not is_foreign(model) and not callable(model):
        raise InputError(
            f"from_pymc takes a PyMC or Bambi model, or a function that builds one, not {model!r}."
        )
    if isinstance(shared_improper, str):
        shared_improper = (shared_improper,)
    try:
        from bayesodds.frontends.pymc.builder import Builder
        from bayesodds.frontends.pymc.function import PyMCFunction
    except ModuleNotFoundError as error:
        raise InputError(f"{error}. Install the extra: pip install 'bayesodds[pymc]'.") from error
    return (PyMCFunction if is_foreign(model) else Builder)(model, tuple(shared_improper))


def as_function(model: Any) -> Any:
    """Translate a PyMC or Bambi model or a function that builds one. Leave anything else."""
    return from_pymc(model) if is_foreign(model) or _builds_one(model) else model
