"""Measure how much of a log density is rounding error, by stochastic arithmetic (Vignes, 1993).

The traced code runs again with each result that depends on the parameters moved by a few units in
its last place. Where a formula subtracts huge and nearly equal terms, the density then jumps.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.targets.jaxprs import (
    CUSTOM_DERIVATIVES,
    REARRANGING,
    Rewriter,
    as_traced,
    equations,
    follow,
    inner_jaxprs,
    is_literal,
)
from bayesodds.targets.program import Program

# Names of scopes. Code within the first is known to keep its digits, unless also within the second.
TESTED, UNTESTED = "bayesodds_tested", "bayesodds_untested"
_EXACT = (
    *REARRANGING,
    *("abs", "ceil", "dynamic_update_slice", "floor", "max", "min", "neg", "pad", "reduce_max"),
    *("reduce_min", "round", "scatter", "select_n", "sign", "sort", "stop_gradient"),
)
# Sums and products of the parameters lose digits only where the posterior has none to lose.
_POLYNOMIAL = (
    *("add", "add_any", "cumsum", "dot_general", "integer_pow", "mul", "reduce_sum"),
    *("scatter-add", "sqrt", "square", "sub"),
)
_OSCILLATING = ("ceil", "cos", "floor", "rem", "round", "sin", "sort", "tan")
_COMPARING = ("ge", "gt", "le", "lt")
_MAGNIFIED = 16.0  # so that a nudge is not itself rounded away
_ROUNDING = 2.0**-54  # a typical relative error of one operation
NOISE = 1e-3  # nats of rounding error from which a density is not believed
_TRIALS = 2
EVALUATIONS = 1 + 2 * _TRIALS


def _rounds(equation: Any) -> bool:
    kinds = {getattr(getattr(v.aval, "dtype", None), "kind", "") for v in equation.outvars}
    return kinds == {"f"} and equation.primitive.name not in _EXACT


def _from_the_point(program: Program) -> dict[int, list[bool]]:
    """Return, by its id, the marks of each equation that the last argument reaches."""
    reached = {}

    def note(equation: Any, marks: list[bool]) -> bool:
        reached[id(equation)] = marks
        return True

    follow(program.code.jaxpr, [True], note)
    return reached


def _untested(program: Program) -> Iterator[tuple[Any, list[bool]]]:
    """Yield each equation of untested code that the last argument reaches, with its marks."""
    reached = _from_the_point(program)

    def search(jaxpr: Any, tested: bool) -> Iterator[tuple[Any, list[bool]]]:
        for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
            scopes = str(equation.source_info.name_stack)
            inner, outer = scopes.rfind(TESTED), scopes.rfind(UNTESTED)
            here = tested if inner == outer else inner > outer
            for part in inner_jaxprs(equation):
                yield from search(part, here)
            if not here and (marks := reached.get(id(equation))):
                yield equation, marks

    return search(program.code.jaxpr, False)


def may_cancel(program: Program) -> bool:
    """Whether untested code does more with the last argument than add and multiply."""
    return any(
        _rounds(equation)
        and equation.primitive.name not in _POLYNOMIAL
        and (equation.primitive.name, marks) != ("div", [True, False])
        for equation, marks in _untested(program)
    )


def may_oscillate(program: Program) -> bool:
    """Whether untested code is periodic in the last argument, or steps with it."""
    # A comparison with one fixed number, as in a check of a parameter, makes one step at most.
    return any(
        equation.primitive.name in _OSCILLATING
        or (equation.primitive.name in _COMPARING and not any(map(is_literal, equation.invars)))
        for equation, _ in _untested(program)
    )


def rounding_error(program: Program, *arguments: Any) -> tuple[Array, Array]:
    """Return a density's log joint, and about how far that is from its exact value."""
    reached, rng = _from_the_point(program), np.random.default_rng(0)

    def is_reached(equation: Any) -> bool:
        inner = (one for part in inner_jaxprs(equation) for one in equations(part))
        return id(equation) in reached or any(id(one) in reached for one in inner)

    def enters(equation: Any) -> bool:
        return equation.primitive.name not in CUSTOM_DERIVATIVES and is_reached(equation)

    @cache
    def pattern(shape: tuple[int, ...]) -> Any:
        """The errors of an array's entries are partly alike, and partly their own."""
        return 1 + rng.normal(size=shape) if shape else 1.0

    def nudged(sizes: Array) -> Array:
        def rule(equation: Any, inputs: list[Any], state: Any) -> tuple[Sequence[Any], Any]:
            results = as_traced(equation, inputs)
            if not (_rounds(equation) and is_reached(equation)):
                return results, state
            size = sizes[rng.integers(len(sizes))] * rng.normal()
            return [value * (1 + size * pattern(value.shape)) for value in results], state

        inputs = [*program.constants, *jax.tree.leaves(arguments)]
        flat = Rewriter(rule, enters).run(program.code.jaxpr, inputs)[0]
        return jax.tree.unflatten(program.code.outputs, flat).log_joint

    sizes = _MAGNIFIED * _ROUNDING * rng.normal(size=(_TRIALS, 16))
    found = jax.vmap(nudged)(jnp.asarray(np.vstack([0 * sizes[:1], sizes, -sizes])))
    # A step in the density, as at the edge of a support, shows on one side only.
    changes = jnp.abs(found[1:] - found[0]).reshape(2, _TRIALS)
    least = jnp.where(jnp.isfinite(changes), changes, jnp.inf).min(axis=0)
    return found[0], jnp.where(least < jnp.inf, least, 0.0).max() / _MAGNIFIED
