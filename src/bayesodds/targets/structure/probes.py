"""Work out once all that a function computes from its data alone, and how it indexes the point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.numerics.arrays import Point
from bayesodds.numerics.compiling import compiled
from bayesodds.targets.linearity import COPYING, linear_places
from bayesodds.targets.structure.graph import Graph, Node, graph_of, run_node, split


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prepared:
    """A function of the point alone. What it needs of the data is in `constants`."""

    constants: list[Any]
    graph: Graph = field(metadata={"static": True})

    def __call__(self, point: Point) -> list[Array]:
        return self.graph.run([*self.constants, point])


def _origins(graph: Graph, node: Node, operands: list[Any]) -> list[Array]:
    """Return where among the moving operands each entry of the results was, counted from 1."""
    count = 1
    for place in linear_places(node.equation):
        shape = graph.shape(array := node.inputs[place])
        operands[place] = jnp.zeros(shape)
        if array in graph.moving:
            operands[place] = count + jnp.arange(math.prod(shape), dtype=float).reshape(shape)
            count += math.prod(shape)
    return [jnp.nan_to_num(result).astype(jnp.int32) for result in run_node(node, operands)]


def _destinations(graph: Graph, node: Node, operands: list[Any]) -> Array:
    """Return the place, counted from 1, to which a scatter adds each of its updates."""
    blank, updates = (jnp.zeros(graph.shape(node.inputs[place])) for place in (0, 2))
    _, transposed = jax.vjp(lambda u: run_node(node, [blank, operands[1], u])[0], updates)
    return transposed(1.0 + jnp.arange(blank.size).reshape(blank.shape))[0].astype(jnp.int32)


def _probe(graph: Graph, node: Node, operands: list[Any]) -> Any:
    fixed = [k for k, array in enumerate(node.inputs) if array not in graph.moving]
    if node.name in (*COPYING, "scatter-add"):
        if not {*range(len(operands))} <= {*fixed, *linear_places(node.equation)}:
            return None  # the point decides what is read
        if node.name in COPYING:
            return _origins(graph, node, operands)
        real = graph.types[node.outputs[0]].dtype == np.float64
        return _destinations(graph, node, operands) if real else None
    # The zeros of a matrix may pick out groups. Those of a vector only mask rows, and heeding them
    # would give each subset of the rows a structure of its own to compile.
    if not fixed or sum(length > 1 for length in graph.shape(node.inputs[fixed[0]])) < 2:
        return None
    if node.name == "select_n":
        return operands[0] if fixed[0] == 0 else None
    return operands[fixed[0]] != 0 if node.name in ("mul", "dot_general") else None


def _record(graph: Graph, probes: dict[int, Any], node: Node, operands: list[Any]) -> Any:
    if node.outputs[0] not in graph.moving:
        return run_node(node, operands)
    if (probe := _probe(graph, node, operands)) is not None:
        probes[node.outputs[0]] = probe
    return [None] * len(node.outputs)


@compiled("least", static_argnums=0)
def _prepare(graph: Graph, inputs: list[Any]) -> tuple[list[Any], dict[int, Any]]:
    (once, part), probes = split(graph, graph.moving), dict[int, Any]()
    constants = once.run([*inputs, None])
    part.run([*constants, None], partial(_record, part, probes))
    return constants, probes


def prepare(
    function: Callable[[Any, Point], Any], given: Any, dim: int
) -> tuple[Prepared, dict[int, Any]]:
    """Return `function(given, point)` as a function of the point, and probes of its nodes.

    A probe, under the number of its node's first result, says which entries the node reads.
    """
    graph = graph_of(function, given, jax.ShapeDtypeStruct((dim,), float))
    constants, probes = _prepare(graph, jax.tree.leaves(given))
    return Prepared(constants, split(graph, graph.moving)[1]), jax.device_get(probes)


def prepare_in_trace(
    function: Callable[[Any, Point], Any], given: Any, dim: int
) -> tuple[list[Any], dict[int, Any]]:
    """Return the constants and the probes of `prepare`, within traced code."""
    graph = graph_of(function, given, jax.ShapeDtypeStruct((dim,), float))
    return _prepare.function(graph, jax.tree.leaves(given))
