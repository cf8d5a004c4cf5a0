"""Which coordinates each entry of a function's results depends on.

A sparse pattern is carried through every operation (Griewank and Walther, 2008, chapter 7). It may
name too many coordinates, but never too few.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from bayesodds.targets.linearity import COPYING, linear_places
from bayesodds.targets.structure.graph import Graph, Node, is_elementwise

Shape = tuple[int, ...]
Sites = frozenset[int]
_MOST_ENTRIES = 40_000_000  # in one pattern


class _DenseError(Exception):
    """The pattern of an operation is unknown, or too full to keep."""


class Dependence(NamedTuple):
    """`patterns` has a matrix, shaped (entry, coordinate), for each result.

    They say nothing of the `dense` sites, on which any entry may depend. `sites` has those that
    each array of the graph depends on.
    """

    patterns: list[csr_array]
    dense: Sites
    sites: dict[int, Sites]


def _places(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def _linked(pattern: csr_array, rows: np.ndarray, sources: np.ndarray, count: int) -> csr_array:
    """Return a pattern of `count` rows, in which each of these rows has its source's entries."""
    if np.diff(pattern.indptr)[sources].sum() > _MOST_ENTRIES:
        raise _DenseError
    links = np.ones(len(rows), bool), (rows.astype(np.int32), sources.astype(np.int32))
    return csr_array(links, (count, pattern.shape[0])) @ pattern


def _taken(pattern: csr_array, sources: np.ndarray) -> csr_array:
    """Return those rows of a pattern. A source of -1 gives an empty row."""
    rows = np.flatnonzero((sources := sources.ravel()) >= 0)
    return _linked(pattern, rows, sources[rows], len(sources))


def _broadcast(pattern: csr_array, shape: Shape, wider: Shape) -> csr_array:
    if math.prod(shape) == math.prod(wider):
        return pattern
    return _taken(pattern, np.broadcast_to(_places(shape), wider))


def _pooled(pattern: csr_array, shape: Shape, axes: Sequence[int]) -> tuple[csr_array, Shape]:
    """Merge the entries along these axes, which keep a length of 1."""
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    rows = np.broadcast_to(_places(kept), shape).ravel()
    return _linked(pattern, rows, np.arange(len(rows)), math.prod(kept)), kept


def _through_a_product(
    graph: Graph, node: Node, side: int, pattern: csr_array, other_is_nonzero: np.ndarray | None
) -> csr_array:
    summed, batched = node.params["dimension_numbers"]

    def arranged(array: np.ndarray, side: int) -> np.ndarray:
        """By (batch, free, summed)."""
        free = [a for a in range(array.ndim) if a not in (*summed[side], *batched[side])]
        groups = batched[side], free, summed[side]
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose([axis for group in groups for axis in group]).reshape(sizes)

    own = arranged(_places(graph.shape(node.inputs[side])), side)
    results = _places(graph.shape(node.outputs[0]))
    if side:
        results = results.reshape(len(own), -1, own.shape[1])
    else:
        results = results.reshape(len(own), own.shape[1], -1).swapaxes(1, 2)
    if other_is_nonzero is None:
        pooled = _pooled(_taken(pattern, own), own.shape, [2])[0]
        sources = np.empty(results.size, int)
        sources[results] = _places(own.shape[:2])[:, None]
        return _taken(pooled, sources)
    if np.count_nonzero(other_is_nonzero) * own.shape[1] > _MOST_ENTRIES:
        raise _DenseError
    batch, row, inner = np.nonzero(arranged(other_is_nonzero, 1 - side))
    sources = own[batch, :, inner].ravel()
    return _linked(pattern, results[batch, row].ravel(), sources, results.size)


def _mixed_axes(node: Node, place: int, rank: int) -> Sequence[int]:
    """Return the axes of an operand along which the node mixes its entries."""
    params = node.params
    if node.name.startswith(("reduce_", "argm")) and "axes" in params:
        return tuple(params["axes"])
    if node.name.startswith("cum"):
        return [params["axis"]]
    if node.name == "triangular_solve" and place == 1:
        return [rank - 1 - params["left_side"]]
    if node.name in ("cholesky", "triangular_solve"):
        return [rank - 2, rank - 1]
    raise _DenseError


def _from_one(graph: Graph, node: Node, place: int, pattern: csr_array, probe: Any) -> csr_array:
    """Return what the node's results take from one operand."""
    name, shape = node.name, graph.shape(node.inputs[place])
    result = max(map(graph.shape, node.outputs), key=len)
    if name == "squeeze" or (name == "reshape" and node.params["dimensions"] is None):
        return pattern
    if name == "broadcast_in_dim":
        lengths = dict(zip(node.params["broadcast_dimensions"], shape, strict=True))
        return _broadcast(pattern, tuple(lengths.get(a, 1) for a in range(len(result))), result)
    if name == "dot_general":
        return _through_a_product(graph, node, place, pattern, probe)
    if name == "scatter-add" and probe is not None:
        used = np.flatnonzero(probe)
        rows = probe.ravel()[used] - 1
        return _linked(pattern, rows, used, math.prod(result)) if place else pattern
    if is_elementwise(node.equation):
        read = probe == place - 1 if name == "select_n" and probe is not None else probe
        if read is None or read.all():
            return _broadcast(pattern, shape, result)
        return _taken(pattern, np.broadcast_to(np.where(read, _places(shape), -1), result))
    pooled, kept = _pooled(pattern, shape, _mixed_axes(node, place, len(shape)))
    return pooled if len(kept) > len(result) else _broadcast(pooled, kept, result)


def _only_tests_for_nan(graph: Graph, node: Node) -> bool:
    """Checks that a value is a real number have one outcome wherever the density is defined."""
    if node.name not in ("eq", "ne"):
        return node.name == "is_finite"
    first, second = node.inputs
    return first == second or any(np.isinf(graph.literals.get(a, 0)).all() for a in node.inputs)


def _results(graph: Graph, node: Node, read: dict[int, csr_array], probe: Any) -> list[csr_array]:
    if node.name in COPYING and probe is not None:
        width = next(iter(read.values())).shape[1]
        sources = [
            read.get(place, csr_array((math.prod(graph.shape(array)), width), dtype=bool))
            for place in linear_places(node.equation)
            if (array := node.inputs[place]) in graph.moving
        ]
        stacked = sources[0] if len(sources) == 1 else vstack(sources, "csr")
        return [_taken(stacked, origins - 1) for origins in probe]
    parts = [_from_one(graph, node, place, pattern, probe) for place, pattern in read.items()]
    union = reduce(lambda a, b: a if a is b else a + b, parts)
    # A loop over whole arrays also returns its counter.
    return [
        union
        if graph.types[array].size == union.shape[0]
        else _pooled(union, union.shape[:1], [0])[0]
        for array in node.outputs
    ]


def find_dependence(graph: Graph, probes: dict[int, Any], site_of: np.ndarray) -> Dependence:
    """`site_of` numbers the site of each coordinate."""
    point, none = graph.inputs[-1], Sites()
    patterns = {point: eye_array(len(site_of), dtype=bool, format="csr")}
    sites, dense = {point: Sites(np.unique(site_of).tolist())}, dict[int, Sites]()
    last_read = {array: k for k, node in enumerate(graph.nodes) for array in node.inputs}
    for number, node in enumerate(graph.nodes):
        reached = none.union(*(sites.get(array, none) for array in node.inputs))
        if not reached or _only_tests_for_nan(graph, node):
            continue
        lost = none.union(*(dense.get(array, none) for array in node.inputs))
        read = {k: patterns[array] for k, array in enumerate(node.inputs) if array in patterns}
        try:
            empty = not read or 0 in graph.shape(node.outputs[0])
            results = [] if empty else _results(graph, node, read, probes.get(node.outputs[0]))
        except _DenseError:
            results, lost = [], reached
        sites.update(dict.fromkeys(node.outputs, reached))
        dense.update(dict.fromkeys(node.outputs, lost))
        for array, pattern in zip(node.outputs, results, strict=False):
            patterns[array] = pattern
            if node.name in COPYING:  # as when one site is cut out of the point
                present = np.flatnonzero(np.bincount(site_of[pattern.indices]))
                sites[array] = lost.union(present.tolist())
        for array in node.inputs:
            if last_read[array] == number and array not in graph.outputs:
                patterns.pop(array, None)
    return Dependence(
        [
            patterns.get(array, csr_array((graph.types[array].size, len(site_of)), dtype=bool))
            for array in graph.outputs
        ],
        none.union(*(dense.get(array, none) for array in graph.outputs)),
        sites,
    )
