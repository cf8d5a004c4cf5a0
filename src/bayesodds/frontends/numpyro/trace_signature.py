"""What a model does with its arguments, as far as that shows without compiling it."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.primitives import Messenger

from bayesodds.targets.jaxprs import equations, is_literal


class TraceSignature(NamedTuple):
    """The `structure` of a function's result, and the single `numbers` that it computes with.

    A traced integer overflows, and 2 ** -1 is 0, so `integer_powers` are counted too.
    """

    structure: Any
    numbers: Counter[str]
    integer_powers: int


class _Parameters(Messenger):
    """Collects the distributions' plain parameters, which no traced operation need touch."""

    def __init__(self) -> None:
        super().__init__()
        self.found = list[Any]()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        leaves = jax.tree.leaves(msg["fn"]) if msg["type"] == "sample" else []
        self.found += [v for v in leaves if isinstance(v, float | int | np.ndarray | np.generic)]


def _is_integer_power(equation: Any) -> bool:
    """JAX writes out a power whose exponent is a traced integer, by shifting its bits."""
    power = equation.primitive.name in ("integer_pow", "shift_right_logical")
    return power and equation.outvars[0].aval.dtype.kind == "i"


def trace_signature(function: Callable[..., Any], *examples: Any) -> TraceSignature:
    with (parameters := _Parameters()):
        closed, result = jax.make_jaxpr(function, return_shape=True)(*examples)
    every = list(equations(closed))
    literals = [v.val for e in every for v in e.invars if is_literal(v)]
    # As text, so that rounding and the type do not count.
    numbers = Counter(
        f"{np.asarray(value, float).item():z.6g}"
        for value in literals + parameters.found
        if np.size(value) == 1
    )
    return TraceSignature(jax.tree.structure(result), numbers, sum(map(_is_integer_power, every)))
