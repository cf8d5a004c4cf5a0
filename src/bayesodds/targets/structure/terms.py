"""Split a log density into the terms of which it is the sum, however the model wrote that sum.

A plate, `to_event`, a random walk's density and a `factor` all end in the same few operations.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.numerics.arrays import Point
from bayesodds.targets.structure.graph import Graph, Node, graph_of, run_node

_RESHAPING = ("broadcast_in_dim", "copy", "reshape", "squeeze")
_LINEAR = (*_RESHAPING, "add", "add_any", "sub", "neg", "mul", "div", "select_n", "reduce_sum")


class _Sum(NamedTuple):
    """A `value`, which is also the total of the `parts` over their one further axis."""

    value: Array
    parts: list[Array]


def _value(operand: Any) -> Any:
    return operand.value if isinstance(operand, _Sum) else operand


def _parts(operand: Any, shape: tuple[int, ...]) -> list[Array]:
    if isinstance(operand, _Sum) and operand.value.shape == shape:
        return operand.parts
    return [jnp.broadcast_to(_value(operand), shape)[..., None]]


def _split(node: Node, operands: list[Any], shape: tuple[int, ...]) -> list[Array] | None:
    """Return the parts of the node's result, or None if it is one term to each entry."""
    name, values = node.name, [jnp.asarray(_value(operand)) for operand in operands]
    if name == "reduce_sum":
        axes = node.params["axes"]
        last = range(-len(axes), 0)
        parts = _parts(operands[0], values[0].shape)
        return [jnp.moveaxis(part, axes, last).reshape(*shape, -1) for part in parts]
    if name == "dot_general":
        return [values[0] * values[1]] if not shape and values[0].ndim == 1 else None
    sums = [isinstance(operand, _Sum) for operand in operands]
    if name in ("add", "add_any", "sub") and (any(sums) or not shape):
        first, second = (_parts(operand, shape) for operand in operands)
        return first + [-part if name == "sub" else part for part in second]
    if not any(sums):
        return None
    if name in _RESHAPING:
        whole = values[0].size == math.prod(shape) and node.params.get("dimensions") is None
        parts = operands[0].parts
        return [part.reshape(*shape, -1) for part in parts] if whole or name == "squeeze" else None
    if name == "neg":
        return [-part for part in operands[0].parts]
    if name == "mul":
        which = sums.index(True)
        return [part * values[1 - which][..., None] for part in _parts(operands[which], shape)]
    if name == "div":
        return [part / values[1][..., None] for part in _parts(operands[0], shape)]
    return [
        jnp.where((values[0] == case)[..., None], part, 0.0)
        for case, operand in enumerate(operands[1:])
        for part in _parts(operand, shape)
    ]


def _linear_in_the_total(graph: Graph) -> set[int]:
    """Return the arrays from which only linear operations lead to the result."""
    found = {*graph.outputs}
    for node in reversed(graph.nodes):
        if node.name in _LINEAR and node.outputs[0] in found:
            found.update(node.inputs[:1] if node.name == "div" else node.inputs)
    return {array for array in found & graph.moving if graph.types[array].dtype.kind == "f"}


def _call(function: Callable[[Point], Array], point: Point) -> Array:
    return function(point)


def terms_of(log_density: Callable[[Point], Array], point: Point) -> list[Array]:
    """Return vectors whose entries add up to the log density, which must be a pytree."""
    graph = graph_of(_call, log_density, point)
    linear = _linear_in_the_total(graph)

    def rule(node: Node, operands: list[Any]) -> Sequence[Any]:
        results = run_node(node, [*map(_value, operands)])
        if node.name not in (*_LINEAR, "dot_general") or node.outputs[0] not in linear:
            return results
        parts = _split(node, operands, results[0].shape) if results[0].size else None
        return results if parts is None else [_Sum(results[0], parts)]

    parts = _parts(graph.run(jax.tree.leaves((log_density, point)), rule)[0], ())
    singles = [part for part in parts if part.size == 1]
    return [part for part in parts if part.size > 1] + [jnp.concatenate([jnp.zeros(1), *singles])]
