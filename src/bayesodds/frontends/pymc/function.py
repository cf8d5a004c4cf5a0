"""A PyMC or Bambi model as a NumPyro function. It follows later changes to the model."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from keyword import iskeyword
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable

from bayesodds.errors import InputError, ModelError, suggest
from bayesodds.frontends.foreign import Translation, is_instance
from bayesodds.frontends.pymc import bambi_models
from bayesodds.frontends.pymc.native import FLAT
from bayesodds.frontends.pymc.program import Program

_programs: WeakKeyDictionary[Any, tuple[Any, Program]] = WeakKeyDictionary()


class PyMCFunction(Translation):
    """Its keywords are the model's `pm.Data`: arrays are data, and scalars hyperparameters."""

    def __init__(self, model: Any, shared_improper: tuple[str, ...]) -> None:
        self._given, self._shared_improper = model, shared_improper
        self.is_bambi = is_instance(model, "bambi")
        names = [one.name for one in self._model.free_RVs if isinstance(one.owner.op, FLAT)]
        for name in (name for name in shared_improper if name not in names):
            raise InputError(f"The model has no flat parameter {name!r}. {suggest(name, names)}")

    @property
    def _model(self) -> Any:
        return bambi_models.built(self._given) if self.is_bambi else self._given

    @property
    def _program(self) -> Program:
        model = self._model
        # A model can be entered again and added to.
        contents = [*model.named_vars.values(), *model.rvs_to_transforms.values()]
        if model not in _programs or _programs[model][0] != contents:
            hidden = bambi_models.row_parameters(self._given) if self.is_bambi else ()
            _programs[model] = contents, Program(model, hidden)
        return _programs[model][1]

    def _containers(self) -> dict[str, Variable]:
        return {
            name: one
            for name, one in self._model.named_vars.items()
            if isinstance(one, SharedVariable) and name.isidentifier() and not iskeyword(name)
        }

    def _defaults(self) -> dict[str, Any]:
        values = {name: one.get_value() for name, one in self._containers().items()}
        return {name: v if np.ndim(v) else np.asarray(v).item() for name, v in values.items()}

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.KEYWORD_ONLY
        defaults = self._defaults().items()
        return inspect.Signature([inspect.Parameter(n, kind, default=v) for n, v in defaults])

    def _lengths(self, arguments: Mapping[str, Any]) -> dict[Variable, int]:
        """A dimension is as long as the data that lie along it."""
        model, lengths = self._model, dict[Variable, int]()
        for name, value in arguments.items():
            dims = model.named_vars_to_dims.get(name) or ()
            for dim, size in zip(dims, jnp.shape(value), strict=False):
                length = model.dim_lengths.get(dim)
                if isinstance(length, SharedVariable) and lengths.setdefault(length, size) != size:
                    raise ModelError(
                        f"The dimension {dim!r} has length {size} in {name!r}, but "
                        f"{lengths[length]} in other data. Pass all the data that lie along it."
                    )
        return lengths

    def __call__(self, /, **arguments: Any) -> None:
        containers = self._containers()
        for name, value in arguments.items():
            if name not in containers:
                raise InputError(f"The model has no pm.Data {name!r}. {suggest(name, containers)}")
            if value is None:
                raise ModelError(f"The pm.Data {name!r} needs a value, not None.")
        shared = {containers[name]: value for name, value in arguments.items()}
        self._program.run(shared | self._lengths(arguments), self._shared_improper)

    def own_data(self) -> dict[str, Any]:
        return {name: value for name, value in self._defaults().items() if np.ndim(value)}

    def prior_factors(self) -> list[str]:
        return self._program.prior_potentials

    def notes(self) -> list[str]:
        return bambi_models.notes(self._given) if self.is_bambi else []

    def source(self) -> str | None:
        with suppress(Exception):  # PyMC cannot print every model that it can run
            return str(self._given) if self.is_bambi else self._given.str_repr()
        return None

    def read_fit(self, fit: Any) -> Any:
        draws = getattr(fit, "posterior", fit)
        if not isinstance(draws, Mapping):
            return fit
        if getattr(draws, "attrs", {}).get("modeling_interface") == "bambi":
            if not self.is_bambi:
                raise InputError(
                    "posterior is a fit by Bambi, which shifts the intercept. "
                    "Pass the Bambi model with it, not the PyMC model inside."
                )
            draws = bambi_models.as_sampled(self._given, draws)
        draws = dict(draws)
        for covariance in self._program.covariances:
            draws |= covariance.split(draws)
        return draws
