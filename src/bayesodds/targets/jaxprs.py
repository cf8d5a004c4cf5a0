"""Read and rewrite traced code, through its calls, loops and branches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
from jax.extend import core

JAXPRS = (core.Jaxpr, core.ClosedJaxpr)
CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call")
CALLS = ("jit", "closed_call", "checkpoint", "remat2", *CUSTOM_DERIVATIVES)
# These only move numbers about.
REARRANGING = (
    *("broadcast_in_dim", "concatenate", "convert_element_type", "copy", "copy_p", "dynamic_slice"),
    *("gather", "reshape", "rev", "slice", "split", "squeeze", "stack", "transpose", "unstack"),
)
# Runs one equation on these inputs, and returns its outputs and the new state.
Rule = Callable[[Any, list[Any], Any], tuple[Sequence[Any], Any]]


def opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def inner_jaxprs(equation: Any) -> list[Any]:
    if equation.primitive.name.startswith("scatter"):  # its inner code only combines two numbers
        return []
    return [part for part in jax.tree.leaves(equation.params) if isinstance(part, JAXPRS)]


def equations(jaxpr: Any) -> Iterator[Any]:
    """Yield every equation, however deep."""
    for equation in opened(jaxpr).eqns:
        yield equation
        for inner in inner_jaxprs(equation):
            yield from equations(inner)


def is_literal(variable: Any) -> bool:
    return isinstance(variable, core.Literal)


def scan_parts(equation: Any) -> tuple[int, int]:
    """Return where the carry begins and ends among the inputs. Only the rest gain an axis."""
    body = opened(equation.params["jaxpr"])

    def unchanged(outer: Any, inner: Any) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    end = unchanged(equation.invars, body.invars)
    return end - unchanged(equation.outvars, body.outvars), end


def _while_parts(equation: Any, inputs: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """Return the constants of the test and of the body, and the carry."""
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]
    return inputs[:first], inputs[first:second], inputs[second:]


def follow(
    jaxpr: Any, marked: Sequence[bool], passes: Callable[[Any, list[bool]], bool]
) -> list[bool]:
    """Spread a mark from the inputs, and return which outputs have it.

    `passes(equation, its inputs' marks)` says whether an equation's outputs get it. It is asked of
    each innermost equation that has a marked input, perhaps more than once.
    """
    jaxpr = opened(jaxpr)
    inputs = [*jaxpr.constvars, *jaxpr.invars][::-1]
    reached = {id(variable) for variable, mark in zip(inputs, marked[::-1], strict=False) if mark}

    def round_a_loop(body: Any, before: list[bool], carry: list[bool], after: list[bool]) -> Any:
        while True:
            outputs = follow(body, [*before, *carry, *after], passes)
            grown = [old or new for old, new in zip(carry, outputs, strict=False)]
            if grown == carry:
                return [*carry, *outputs[len(carry) :]]
            carry = grown

    for equation in jaxpr.eqns:
        name, marks = equation.primitive.name, [id(v) in reached for v in equation.invars]
        if not any(marks):
            continue
        if name in CALLS:
            outputs = follow(inner_jaxprs(equation)[0], marks, passes)
        elif name == "scan":
            start, end = scan_parts(equation)
            parts = marks[:start], marks[start:end], marks[end:]
            outputs = round_a_loop(equation.params["jaxpr"], *parts)
        elif name == "while":
            outputs = round_a_loop(
                equation.params["body_jaxpr"], *_while_parts(equation, marks)[1:], []
            )
        elif name == "cond":
            branches = [follow(branch, marks[1:], passes) for branch in equation.params["branches"]]
            outputs = [any(column) for column in zip(*branches, strict=True)]
        else:
            outputs = [passes(equation, marks)] * len(equation.outvars)
        reached.update(id(v) for v, mark in zip(equation.outvars, outputs, strict=True) if mark)
    return [id(variable) in reached for variable in jaxpr.outvars]


def as_traced(equation: Any, inputs: list[Any]) -> list[Any]:
    """Run one equation unchanged."""
    if not inner_jaxprs(equation):
        results = equation.primitive.bind(*inputs, **equation.params)
        return results if equation.primitive.multiple_results else [results]
    given = {v: x for v, x in zip(equation.invars, inputs, strict=True) if not is_literal(v)}
    inner = opened(inner_jaxprs(equation)[0])
    unnamed = inner.debug_info._replace(arg_names=None, result_paths=None)
    alone = core.Jaxpr([], list(given), equation.outvars, [equation], equation.effects, unnamed)
    return list(jax.core.eval_jaxpr(alone, [], *given.values()))


class Rewriter:
    """Runs code with `rule` in place of each innermost equation, and threads a state through it.

    Only the calls, loops and branches that `enters` picks are opened. `convert` is applied to every
    value that is read.
    """

    def __init__(
        self, rule: Rule, enters: Callable[[Any], bool], convert: Callable[[Any], Any] = lambda x: x
    ) -> None:
        self._rule, self._enters, self._convert = rule, enters, convert

    def run(self, closed: Any, inputs: Sequence[Any], state: Any = ()) -> tuple[list[Any], Any]:
        jaxpr, given = opened(closed), [*getattr(closed, "consts", ()), *inputs]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Any:
            return self._convert(variable.val if is_literal(variable) else values[variable])

        for equation in jaxpr.eqns:
            results, state = self.step(equation, list(map(read, equation.invars)), state)
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars)), state

    def step(self, equation: Any, inputs: list[Any], state: Any = ()) -> tuple[Sequence[Any], Any]:
        name, params = equation.primitive.name, equation.params
        if name not in (*CALLS, "scan", "while", "cond") or not self._enters(equation):
            return self._rule(equation, inputs, state)
        if name == "scan":
            return self._scan(equation, inputs, state)
        if name == "while":
            return self._while(equation, inputs, state)
        if name == "cond":
            branches = [partial(self.run, branch) for branch in params["branches"]]
            return jax.lax.switch(inputs[0], branches, inputs[1:], state)
        return self.run(inner_jaxprs(equation)[0], inputs, state)

    def _while(self, equation: Any, inputs: list[Any], state: Any) -> tuple[Sequence[Any], Any]:
        """Under `vmap` the test has an entry for each run, and one that has ended stands still."""
        (for_test, for_body, carry), params = _while_parts(equation, inputs), equation.params

        def going(now: tuple[list[Any], Any]) -> Any:
            return self.run(params["cond_jaxpr"], [*for_test, *now[0]], now[1])[0][0]

        def step(now: tuple[list[Any], Any]) -> tuple[list[Any], Any]:
            moved, state = self.run(params["body_jaxpr"], [*for_body, *now[0]], now[1])
            if not (test := going(now)).ndim:
                return moved, state
            axes = tuple(range(test.ndim))
            return [
                jax.lax.select(jax.lax.broadcast_in_dim(test, new.shape, axes), new, old)
                for new, old in zip(moved, now[0], strict=True)
            ], state

        return jax.lax.while_loop(lambda now: going(now).any(), step, (carry, state))

    def _scan(self, equation: Any, inputs: list[Any], state: Any) -> tuple[Sequence[Any], Any]:
        (start, end), params = scan_parts(equation), equation.params

        def step(now: tuple[list[Any], Any], row: list[Any]) -> tuple[Any, list[Any]]:
            outputs, state = self.run(params["jaxpr"], [*inputs[:start], *now[0], *row], now[1])
            return (outputs[: end - start], state), outputs[end - start :]

        (carry, state), stacked = jax.lax.scan(
            step, (inputs[start:end], state), inputs[end:], params["length"], params["reverse"]
        )
        return [*carry, *stacked], state
