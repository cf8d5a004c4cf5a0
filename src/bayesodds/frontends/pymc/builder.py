"""A function that builds a PyMC or Bambi model, as a NumPyro function with the same arguments."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

import jax
import numpy as np

from bayesodds.errors import BayesOddsError, ModelError
from bayesodds.frontends.foreign import Translation, is_foreign
from bayesodds.frontends.pymc.function import PyMCFunction

_MOST_KEPT = 16


def _digest(values: Mapping[str, Any]) -> bytes:
    def plain(leaf: Any) -> Any:
        return (leaf.shape, leaf.tolist()) if isinstance(leaf, np.ndarray) else leaf

    return sha256(pickle.dumps(jax.tree.map(plain, dict(values)))).digest()


def _in_numpy(leaf: Any) -> Any:
    """A traced argument fails here, and the engine then passes it as a plain value."""
    return np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf


class Builder(Translation):
    def __init__(self, build: Callable[..., Any], shared_improper: tuple[str, ...]) -> None:
        self._build, self._shared_improper = build, shared_improper
        self.__signature__ = inspect.signature(build)
        self._built: dict[bytes, PyMCFunction] = {}
        self._first_data: bytes | None = None

    def _translate(self, arguments: dict[str, Any]) -> PyMCFunction:
        try:
            model = self._build(**arguments)
        except BayesOddsError:
            raise
        except Exception as error:  # the user's code may raise anything
            reason = f"{type(error).__name__}: {error}"
            raise ModelError(f"The model could not be built. {reason}") from error
        if not is_foreign(model):
            raise ModelError(f"The function must return its PyMC or Bambi model, not {model!r}.")
        function = PyMCFunction(model, self._shared_improper)
        data = _digest({name: value for name, value in arguments.items() if np.ndim(value)})
        self._first_data = self._first_data or data
        if function.is_bambi and data != self._first_data:
            raise ModelError(
                "Bambi centres predictors and scales priors anew for other data, which makes "
                "another model. For a separate data set, call from_pymc again."
            )
        return function

    def given(self, arguments: Mapping[str, Any]) -> PyMCFunction:
        plain = jax.tree.map(_in_numpy, dict(arguments))
        if (key := _digest(plain)) not in self._built:
            if len(self._built) >= _MOST_KEPT:
                del self._built[next(iter(self._built))]
            self._built[key] = self._translate(plain)
        return self._built[key]

    def __call__(self, /, **arguments: Any) -> None:
        self.given(arguments)()
