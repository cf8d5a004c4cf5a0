"""Evaluate part of a PyTensor graph in JAX, through PyTensor's own conversion."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import JAX
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.scalar.math import Erfcx
from pytensor.tensor.random.type import RandomType

from bayesodds.errors import ModelError

Values = Mapping[Variable, Any]
_MOST_VERSIONS = 16  # of one formula, for inputs of different shapes


def _lend_erfcx() -> None:
    """PyMC's normal tails need erfcx, which PyTensor takes only from TensorFlow Probability."""
    try:
        jax_funcify(Erfcx())
    except NotImplementedError:
        jax_funcify.register(Erfcx, lambda op, **_: jax.scipy.special.erfcx)


_lend_erfcx()


def _is_concrete(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer)


def _form(variable: Variable, value: Any) -> tuple[tuple[int, ...], str, bytes | None]:
    """Return the shape and type to convert for, and the value if it may decide a shape."""
    declared = np.dtype(variable.dtype)
    if jnp.ndim(value) != variable.ndim:
        raise ModelError(
            f"{variable.name!r} has {variable.ndim} axes in the PyMC model, "
            f"but was given the shape {jnp.shape(value)}."
        )
    # A cast would turn a sweep over pm.Data("scale", 1) into one over whole numbers.
    fits = np.can_cast(jnp.result_type(value), declared, "same_kind") or (
        _is_concrete(value) and np.array_equal(value, np.asarray(value).astype(declared))
    )
    dtype = declared if fits and declared.kind != "f" else np.dtype(float)
    fixed = _is_concrete(value) and (dtype.kind == "b" or (dtype.kind == "i" and not variable.ndim))
    return jnp.shape(value), dtype.name, np.asarray(value, dtype).tobytes() if fixed else None


class Formula:
    """Some outputs, as functions of the `known` variables and shared variables that they read.

    JAX needs every shape to be a constant, so the graph is converted for the shapes it is given.
    """

    def __init__(self, site: str, outputs: Sequence[Any], known: Collection[Variable]) -> None:
        self._site, self._outputs = site, [pt.as_tensor(output) for output in outputs]
        self.reads = list(ancestors(self._outputs, blockers=known))
        self.inputs = [
            one
            for one in self.reads
            if one in known
            or (isinstance(one, SharedVariable) and not isinstance(one.type, RandomType))
        ]
        self._converted = lru_cache(_MOST_VERSIONS)(self._convert)

    def _rewritten(self, forms: tuple[Any, ...]) -> FunctionGraph:
        stand_ins = [
            pt.tensor(dtype=dtype, shape=shape)
            if fixed is None
            else pt.constant(np.frombuffer(fixed, dtype).reshape(shape))
            for shape, dtype, fixed in forms
        ]
        replacements = dict(zip(self.inputs, stand_ins, strict=True))
        outputs = clone_replace(self._outputs, replacements, rebuild_strict=False)
        free = [one for one in stand_ins if not isinstance(one, Constant)]
        generators = [one for one in ancestors(outputs) if isinstance(one.type, RandomType)]
        graph = FunctionGraph(free + [one for one in generators if not one.owner], outputs)
        JAX.including("local_check_parameter_to_ninf_switch").optimizer.rewrite(graph)
        if any(isinstance(one.type, RandomType) for one in ancestors(graph.outputs)):
            raise ModelError(
                f"{self._site!r} depends on random numbers that are no variable of the model, as "
                "with pm.Minibatch, pm.Simulator or a .dist(). It has no fixed density."
            )
        return FunctionGraph(graph.inputs[: len(free)], graph.outputs)

    def _convert(self, forms: tuple[Any, ...]) -> Callable[..., Sequence[Any]]:
        # PyTensor warns of each assertion that it drops. The engine checks indices and parameters.
        with warnings.catch_warnings(action="ignore"), jax.ensure_compile_time_eval():
            graph = self._rewritten(forms)
            try:
                function = jax_funcify(graph)
            except NotImplementedError as error:
                raise ModelError(
                    f"PyTensor cannot convert {self._site!r} to JAX: {error}"
                ) from error
        constants = [one.data if isinstance(one, Constant) else None for one in graph.outputs]
        return lambda *values: [
            found if constant is None else constant
            for found, constant in zip(function(*values), constants, strict=True)
        ]

    def __call__(self, values: Values) -> Sequence[Any]:
        given = {one: values[one] if one in values else one.get_value() for one in self.inputs}
        forms = tuple(_form(*pair) for pair in given.items())
        if all(one in given or isinstance(one, Constant) for one in self._outputs):
            return [one.data if isinstance(one, Constant) else given[one] for one in self._outputs]
        free = [
            jnp.asarray(value, dtype)
            for value, (_, dtype, fixed) in zip(given.values(), forms, strict=True)
            if fixed is None
        ]
        return self._converted(forms)(*free)
