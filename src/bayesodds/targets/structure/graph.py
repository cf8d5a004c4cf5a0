"""Traced code as one flat list of operations, which the analyses of its structure walk."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax

from bayesodds.targets.jaxprs import (
    CALLS,
    CUSTOM_DERIVATIVES,
    as_traced,
    inner_jaxprs,
    is_literal,
    opened,
    scan_parts,
)

_ELEMENTWISE = {
    *("abs", "acos", "acosh", "add", "add_any", "and", "asin", "asinh", "atan", "atan2", "atanh"),
    *("bessel_i0e", "bessel_i1e", "bitcast_convert_type", "cbrt", "ceil", "clamp", "copy"),
    *("convert_element_type", "cos", "cosh", "digamma", "div", "eq", "erf", "erf_inv", "erfc"),
    *("exp", "exp2", "expm1", "floor", "ge", "gt", "igamma", "igammac", "integer_pow", "is_finite"),
    *("le", "lgamma", "log", "log1p", "logistic", "lt", "max", "min", "mul", "ne", "neg", "not"),
    *("nextafter", "or", "polygamma", "pow", "regularized_incomplete_beta", "rem", "round"),
    *("rsqrt", "select_n", "sign", "sin", "sinh", "sqrt", "square", "stop_gradient", "sub", "tan"),
    *("tanh", "xor", "zeta"),
}
_MOST_REMEMBERED = 32


def is_elementwise(equation: Any) -> bool:
    """Whether each entry of the results reads only the same entry of the broadcast operands."""
    name, inner = equation.primitive.name, inner_jaxprs(equation)
    if not inner:
        return name in _ELEMENTWISE
    ranks = {variable.aval.ndim for variable in (*equation.invars, *equation.outvars)}
    if (
        len(ranks - {0}) > 1
        or len({variable.aval.shape for variable in equation.outvars} - {()}) > 1
    ):
        return False
    if name == "scan":  # only a plain loop, with nothing to step through or to stack
        start, end = scan_parts(equation)
        if (end, end - start) != (len(equation.invars), len(equation.outvars)):
            return False
    return all(
        is_elementwise(one)
        or (one.primitive.name == "broadcast_in_dim" and one.invars[0].aval.ndim in {0, *ranks})
        for part in inner
        for one in opened(part).eqns
    )


class Node(NamedTuple):
    """An operation, and the numbers of the arrays that it reads and makes."""

    equation: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.equation.params)


Rule = Callable[[Node, list[Any]], Sequence[Any]]


def run_node(node: Node, operands: list[Any]) -> Sequence[Any]:
    return as_traced(node.equation, operands)


@dataclass(frozen=True, eq=False)
class Graph:
    """Arrays are numbered, and `types` has the shape and type of each.

    The last of the `inputs` is the point.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    literals: dict[int, Any] = field(repr=False)
    types: list[Any] = field(repr=False)

    @classmethod
    def of(cls, closed: Any) -> Graph:
        """Open every call, except an elementwise function that has its own rule for derivatives."""
        nodes, literals, types = list[Node](), dict[int, Any](), list[Any]()

        def new(variable: Any) -> int:
            types.append(variable.aval)
            return len(types) - 1

        def literal(variable: Any, value: Any) -> int:
            literals[number := new(variable)] = value
            return number

        def inline(closed: Any, inputs: list[int]) -> list[int]:
            jaxpr = opened(closed)
            constants = map(literal, jaxpr.constvars, getattr(closed, "consts", ()), strict=True)
            known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

            def read(variables: Any) -> list[int]:
                return [literal(v, v.val) if is_literal(v) else known[v] for v in variables]

            for equation in jaxpr.eqns:
                name, operands = equation.primitive.name, read(equation.invars)
                if name in CALLS and not (name in CUSTOM_DERIVATIVES and is_elementwise(equation)):
                    results = inline(inner_jaxprs(equation)[0], operands)
                else:
                    results = [*map(new, equation.outvars)]
                    nodes.append(Node(equation, (*operands,), (*results,)))
                known.update(zip(equation.outvars, results, strict=True))
            return read(jaxpr.outvars)

        inputs = [*map(new, opened(closed).invars)]
        outputs = inline(closed, inputs)
        return cls((*nodes,), (*inputs,), (), literals, types).computing(outputs)

    def computing(self, outputs: Iterable[int], given: Iterable[int] | None = None) -> Graph:
        """Return the part that computes these arrays, from the inputs or from those `given`."""
        outputs, inputs = (*outputs,), self.inputs if given is None else (*given,)
        needed, known, live = {*outputs}, {*inputs}, []
        for node in reversed(self.nodes):
            if any(array in needed and array not in known for array in node.outputs):
                needed.update(node.inputs)
                live.append(node)
        return replace(self, nodes=(*reversed(live),), inputs=inputs, outputs=outputs)

    def shape(self, array: int) -> tuple[int, ...]:
        return tuple(self.types[array].shape)

    @cached_property
    def moving(self) -> frozenset[int]:
        """The arrays that the point reaches."""
        reached = {self.inputs[-1]}
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs):
                reached.update(node.outputs)
        return frozenset(reached)

    def run(self, inputs: Sequence[Any], rule: Rule = run_node) -> list[Any]:
        values = self.literals | dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            results = rule(node, [values[array] for array in node.inputs])
            for array, result in zip(node.outputs, results, strict=True):
                values.setdefault(array, result)
        return [values[array] for array in self.outputs]


@lru_cache(_MOST_REMEMBERED)
def split(graph: Graph, moving: frozenset[int]) -> tuple[Graph, Graph]:
    """Return the part to run once, and the part that makes the `moving` arrays from its results.

    Both also take the point. A broadcast stays in the second, as its result would only fill memory.
    """
    nodes = [
        node
        for node in graph.nodes
        if node.name in ("broadcast_in_dim", "iota") or not moving.isdisjoint(node.outputs)
    ]
    made = {array for node in nodes for array in node.outputs if len(node.outputs) == 1}
    read = {*graph.outputs, *(array for node in nodes for array in node.inputs)}
    fixed, point = sorted(read - moving - made - graph.literals.keys()), graph.inputs[-1]
    second = graph.computing(graph.outputs, [*fixed, point])
    used = {*graph.outputs, *(array for node in second.nodes for array in node.inputs)}
    fixed = [array for array in fixed if array in used]
    return graph.computing(fixed), graph.computing(graph.outputs, [*fixed, point])


def signature(*examples: Any) -> tuple[Any, ...]:
    """Return all that tracing a function on these arguments depends on."""
    leaves, structure = jax.tree.flatten(examples)
    return structure, *(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)


@lru_cache(_MOST_REMEMBERED)
def _graph_of(function: Callable[..., Any], structure: Any, *types: Any) -> Graph:
    return Graph.of(jax.make_jaxpr(function)(*jax.tree.unflatten(structure, types)))


def graph_of(function: Callable[..., Any], *examples: Any) -> Graph:
    """Trace a pure function once for all arguments like these. Its inputs are their leaves."""
    return _graph_of(function, *signature(*examples))
