"""Write an array of traced code as a sum of fixed arrays, each times a product of scalars.

    array(point) = sum over k of  c_k(point) x M_k,   where no M_k depends on the point.

The form follows from the operations alone, so it holds at every point and for terms of any size.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

import jax.numpy as jnp

from bayesodds.targets.jaxprs import CUSTOM_DERIVATIVES, Rewriter, as_traced, is_literal
from bayesodds.targets.linearity import linear_places

# Pairs of a scalar's number and its power. The number is that of the equation that makes it.
Monomial = tuple[tuple[int, int], ...]
_MOST_TERMS = 16


class NotLinearError(Exception):
    """The array has no such form."""


class Form(dict[Monomial, Any]):
    """The fixed array for each product of scalars."""


def _as_form(value: Any) -> Form:
    return value if isinstance(value, Form) else Form({(): value})


def _times(first: Monomial, second: Monomial, power: int = 1) -> Monomial:
    powers = Counter(dict(first))
    powers.update({scalar: power * own for scalar, own in second})
    return (*sorted(pair for pair in powers.items() if pair[1]),)


def _linearly(equation: Any, inputs: list[Any], places: Sequence[int]) -> Form:
    if any(isinstance(value, Form) for k, value in enumerate(inputs) if k not in places):
        raise NotLinearError
    forms, found = {k: _as_form(inputs[k]) for k in places}, Form()
    zeros = {k: jnp.zeros(equation.invars[k].aval.shape) for k in places}
    for key in dict.fromkeys(key for form in forms.values() for key in form):
        parts = {k: form.get(key, zeros[k]) for k, form in forms.items()}
        (found[key],) = as_traced(equation, [parts.get(k, v) for k, v in enumerate(inputs)])
    return found


def _multiplied(equation: Any, inputs: list[Any], power: int) -> Form:
    """The second operand has this `power`: 1 in a product and -1 in a quotient."""
    first, second = map(_as_form, inputs)
    if len(first) * len(second) > _MOST_TERMS or (power < 0 and len(second) > 1):
        raise NotLinearError
    found = Form()
    for (one, left), (other, right) in product(first.items(), second.items()):
        key = _times(one, other, power)
        found[key] = found.get(key, 0.0) + as_traced(equation, [left, right])[0]
    return found


def _form_of(equation: Any, inputs: list[Any]) -> Form:
    name = equation.primitive.name
    if name in ("mul", "dot_general", "div"):
        return _multiplied(equation, inputs, -1 if name == "div" else 1)
    if name in ("square", "integer_pow") and len(inputs[0]) == 1:
        ((key, array),) = inputs[0].items()
        power = equation.params.get("y", 2)
        return Form({_times((), key, power): as_traced(equation, [array])[0]})
    if len(equation.outvars) > 1 or abs(equation.params.get("fill_value") or 0) > 0:
        raise NotLinearError
    return _linearly(equation, inputs, linear_places(equation))


def _is_float64(variable: Any) -> bool:
    return bool(variable.aval.dtype == jnp.float64)


def _rule(equation: Any, inputs: list[Any], state: Any) -> tuple[Sequence[Any], Any]:
    if any(isinstance(value, Form) for value in inputs):
        return [_form_of(equation, inputs)], state
    return as_traced(equation, inputs), state


def _is_a_plain_call(equation: Any) -> bool:
    return equation.primitive.name not in ("scan", "while", "cond", *CUSTOM_DERIVATIVES)


class Decomposition:
    """Of one `array` of a jaxpr, whose `moving` inputs stand for the point.

    `scalars` has the variable for each number in a monomial, and `reads` the other inputs it needs.
    """

    def __init__(self, jaxpr: Any, array: Any, moving: Sequence[Any]) -> None:
        reached, self.scalars = {*map(id, moving)}, dict[int, Any]()
        for equation in jaxpr.eqns:
            if not reached.isdisjoint(map(id, equation.invars)):
                reached.update(map(id, equation.outvars))
        needed, self._equations = {id(array)}, list[Any]()
        for number, equation in reversed([*enumerate(jaxpr.eqns)]):
            if needed.isdisjoint(map(id, equation.outvars)):
                continue
            result, *others = equation.outvars
            single = not others and math.prod(result.aval.shape) == 1 and _is_float64(result)
            if single and id(result) in reached:
                self.scalars[number] = result
            else:
                needed.update(map(id, equation.invars))
                self._equations.insert(0, equation)
        self._array, self._inputs = array, [*jaxpr.constvars, *jaxpr.invars]
        self.reads = [id(variable) in needed for variable in self._inputs]
        if not needed.isdisjoint(map(id, moving)):
            raise NotLinearError

    def terms(self, inputs: Sequence[Any]) -> dict[Monomial, Any]:
        """Return the fixed arrays, given the jaxpr's constants and arguments. It can be traced."""
        known: dict[Any, Any] = dict(zip(self._inputs, inputs, strict=True))
        for number, scalar in self.scalars.items():
            known[scalar] = Form({((number, 1),): jnp.ones(scalar.aval.shape)})
        rewriter = Rewriter(_rule, _is_a_plain_call)
        for equation in self._equations:
            operands = [v.val if is_literal(v) else known[v] for v in equation.invars]
            known.update(zip(equation.outvars, rewriter.step(equation, operands)[0], strict=True))
        return dict(_as_form(known[self._array]))
