"""Redo in float64 what a traced model computes in less.

JAX keeps arithmetic on a float32 or int32 array in float32, even with x64 on. A model that closes
over counts near a million would lose whole nats in `gammaln`.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesodds.targets.jaxprs import Rewriter, as_traced, equations, inner_jaxprs

_NARROW = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(jnp.bfloat16))
_BIT_LEVEL = ("bitcast_convert_type", "nextafter", "reduce_precision")


def _is_narrow(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype in _NARROW


def loses_digits(equation: Any) -> bool:
    """Whether the equation, or any within it, makes a narrow number or takes one."""
    every = [equation, *(inner for jaxpr in inner_jaxprs(equation) for inner in equations(jaxpr))]
    variables = (v for one in every for v in (*one.invars, *one.outvars))
    return any(_is_narrow(getattr(v.aval, "dtype", None)) for v in variables)


def _widened(value: Any) -> Any:
    if not _is_narrow(getattr(value, "dtype", None)):
        return value
    return jnp.asarray(value, float) if np.ndim(value) else value.astype(float)


def _in_float64(equation: Any, inputs: list[Any], state: Any) -> tuple[Sequence[Any], Any]:
    name = equation.primitive.name
    if inner_jaxprs(equation) or name in _BIT_LEVEL or not loses_digits(equation):
        as_given = [
            jnp.asarray(value, variable.aval.dtype) if _is_narrow(variable.aval.dtype) else value
            for variable, value in zip(equation.invars, inputs, strict=True)
        ]
        return as_traced(equation, as_given), state
    wide = {key: np.dtype(float) for key, value in equation.params.items() if _is_narrow(value)}
    return as_traced(equation.replace(params=equation.params | wide), inputs), state


def in_float64(closed: Any, *arguments: Any) -> list[Any]:
    """Evaluate a jaxpr with every narrow number widened."""
    return Rewriter(_in_float64, loses_digits, _widened).run(closed, arguments)[0]
