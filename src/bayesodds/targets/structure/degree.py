"""The degree of a function as a polynomial in some sites. A Gaussian log density has degree 2."""

from collections.abc import Callable

import numpy as np

from bayesodds.targets.jaxprs import scan_parts
from bayesodds.targets.linearity import linear_places
from bayesodds.targets.structure.dependence import Dependence, Sites
from bayesodds.targets.structure.graph import Graph, Node

HIGHER = 3  # stands for any degree above 2, and for what is no polynomial


def _of_a_scan(node: Node, degrees: list[int]) -> list[int]:
    (start, end), body = scan_parts(node.equation), Graph.of(node.params["jaxpr"])
    while True:
        results = _run(body, degrees, lambda _: True)
        grown = [
            *degrees[:start],
            *map(max, degrees[start:end], results, strict=False),
            *degrees[end:],
        ]
        if grown == degrees:
            return [*degrees[start:end], *results[end - start :]]
        degrees = grown


def _of_a_node(graph: Graph, node: Node, degrees: list[int]) -> int:
    if node.name in ("mul", "dot_general"):
        return sum(degrees)
    if node.name in ("square", "integer_pow", "pow"):
        exponent = graph.literals.get(node.inputs[-1], -1) if node.name == "pow" else 2
        exponent = node.params.get("y", exponent)
        return (
            degrees[0] * int(exponent) if np.ndim(exponent) == 0 and exponent in (1, 2) else HIGHER
        )
    places = linear_places(node.equation)
    return HIGHER if any(d for k, d in enumerate(degrees) if k not in places) else max(degrees)


def _run(graph: Graph, given: list[int], is_reached: Callable[[int], bool]) -> list[int]:
    found = dict(zip(graph.inputs, given, strict=True))
    for node in graph.nodes:
        degrees = [found.get(array, 0) for array in node.inputs]
        if not any(degrees):
            continue
        if node.name == "scan":
            results = _of_a_scan(node, degrees)
        else:
            results = [min(_of_a_node(graph, node, degrees), HIGHER)] * len(node.outputs)
        found.update((a, d) for a, d in zip(node.outputs, results, strict=True) if is_reached(a))
    return [found.get(array, 0) for array in graph.outputs]


def degree(graph: Graph, dependence: Dependence, chosen: Sites) -> int:
    """Return the highest degree of any result in the chosen sites, up to `HIGHER`."""
    given = [0] * (len(graph.inputs) - 1) + [1]
    return max(
        _run(graph, given, lambda array: not chosen.isdisjoint(dependence.sites.get(array, ())))
    )
