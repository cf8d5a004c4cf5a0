"""Redo in float64 what a traced model computes in less.

JAX keeps arithmetic on a float32 or int32 array in float32, even with x64 on. A model that closes
over counts near a million would lose whole nats in `gammaln`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

_NARROW = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(jnp.bfloat16))
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_BIT_LEVEL = ("bitcast_convert_type", "nextafter", "reduce_precision")
JAXPRS = (core.Jaxpr, core.ClosedJaxpr)


def opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def inner_jaxprs(equation: Any) -> list[Any]:
    return [part for part in jax.tree.leaves(equation.params) if isinstance(part, JAXPRS)]


def _is_narrow(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype in _NARROW


def loses_digits(equation: Any) -> bool:
    """Whether the equation makes a narrow number, or takes one."""
    variables = (*equation.invars, *equation.outvars)
    return any(_is_narrow(getattr(v.aval, "dtype", None)) for v in variables) or any(
        loses_digits(inner) for jaxpr in inner_jaxprs(equation) for inner in opened(jaxpr).eqns
    )


def _as_traced(jaxpr: Any, equation: Any, inputs: list[Any]) -> list[Any]:
    """Run one equation unchanged."""
    given = {
        variable: value.astype(variable.aval.dtype) if _is_narrow(variable.aval.dtype) else value
        for variable, value in zip(equation.invars, inputs, strict=True)
        if not isinstance(variable, core.Literal)
    }
    unnamed = jaxpr.debug_info._replace(arg_names=None, result_paths=None)
    alone = core.Jaxpr([], list(given), equation.outvars, [equation], equation.effects, unnamed)
    return list(jax.core.eval_jaxpr(alone, [], *given.values()))


def in_float64(closed: Any, *arguments: Any) -> list[Any]:
    """Evaluate a jaxpr with every narrow number widened. Loops and branches keep their types."""
    jaxpr, values = opened(closed), dict[Any, Any]()

    def widened(value: Any) -> Any:
        return jnp.asarray(value, float) if _is_narrow(getattr(value, "dtype", None)) else value

    def read(variable: Any) -> Any:
        if not hasattr(variable, "val"):
            return values[variable]
        return np.asarray(variable.val, float) if _is_narrow(variable.aval.dtype) else variable.val

    def write(variables: Any, results: Any) -> None:
        values.update(zip(variables, map(widened, results), strict=True))

    write([*jaxpr.constvars, *jaxpr.invars], [*getattr(closed, "consts", ()), *arguments])
    for equation in jaxpr.eqns:
        primitive, inputs = equation.primitive, list(map(read, equation.invars))
        inner = inner_jaxprs(equation)
        if primitive.name in _CALLS and loses_digits(equation):
            results = in_float64(inner[0], *inputs)
        elif inner or primitive.name in _BIT_LEVEL or not loses_digits(equation):
            results = _as_traced(jaxpr, equation, inputs)
        else:
            wide = {k: np.dtype(float) for k, v in equation.params.items() if _is_narrow(v)}
            results = primitive.bind(*inputs, **(equation.params | wide))
            results = results if primitive.multiple_results else [results]
        write(equation.outvars, results)
    return list(map(read, jaxpr.outvars))
