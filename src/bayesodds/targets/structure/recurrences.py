"""Make the states of a `scan` or `cumsum` the coordinates, in place of the noise that drives them.

If s_t = g(s_{t-1}, z_t), each observation depends on all earlier z but on one s. So the recurrence
is cut: the states become free, and the residuals r_t = s_t - g(s_{t-1}, z_t) = 0 are solved for z,
at all steps side by side. That needs r_t to be affine in z_t. The log Jacobian is
-sum log |dr_t / dz_t|.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse import csr_array

from bayesodds.numerics.arrays import Point, Scalar
from bayesodds.targets.jaxprs import follow, scan_parts
from bayesodds.targets.program import Program
from bayesodds.targets.structure.degree import degree
from bayesodds.targets.structure.dependence import Sites, find_dependence
from bayesodds.targets.structure.graph import Graph, Node, graph_of, is_elementwise, run_node
from bayesodds.targets.structure.probes import prepare

_STATIC = {"static": True}
_LEAST_STEPS = 8  # shorter recurrences, such as ordered cut points, couple too little to matter
_MOST_LAGS = 16


def _log_joint(program: Program, arguments: list[Any], point: Point) -> Scalar:
    return program.part(itemgetter(0), arguments, point)


def _moving_carries(graph: Graph, node: Node) -> list[bool]:
    """Return which parts of a scan's carry the point reaches. The others are counters."""
    (start, end), marks = scan_parts(node.equation), [a in graph.moving for a in node.inputs]
    for _ in range(end - start):
        reached = follow(node.params["jaxpr"], marks, lambda *_: True)
        marks[start:end] = map(max, marks[start:end], reached, strict=False)
    return marks[start:end]


def _state_shapes(graph: Graph, node: Node) -> list[tuple[int, ...]] | None:
    """Return None for a node that is no recurrence to cut."""
    if node.name not in ("cumsum", "scan") or node.outputs[0] not in graph.moving:
        return None
    if node.name == "cumsum":
        arrays, steps = [*node.outputs], graph.shape(node.outputs[0])[node.params["axis"]]
    else:
        carried = zip(node.outputs, _moving_carries(graph, node), strict=False)
        arrays, steps = [array for array, moves in carried if moves], node.params["length"]
    real = all(graph.types[array].dtype == np.float64 for array in arrays)
    if steps < _LEAST_STEPS or not real or is_elementwise(node.equation):
        return None
    return [(steps,) * (node.name == "scan") + graph.shape(array) for array in arrays]


def _cut_cumsum(node: Node, operands: list[Any], states: list[Array]) -> tuple[Any, list[Array]]:
    side = {"append" if node.params["reverse"] else "prepend": 0.0}
    steps = jnp.diff(states[0], axis=node.params["axis"], **side)  # type: ignore[arg-type]
    return states, [(-steps if node.params["reverse"] else steps) - operands[0]]


def _cut_scan(
    graph: Graph, node: Node, operands: list[Any], states: list[Array]
) -> tuple[Any, list[Array]]:
    (start, end), params = scan_parts(node.equation), node.params
    body, moves = Graph.of(params["jaxpr"]), _moving_carries(graph, node)
    # Counters do not depend on the point, so any will do to run them ahead.
    blank = [
        jnp.zeros_like(operand) if array in graph.moving else operand
        for array, operand in zip(node.inputs, operands, strict=True)
    ]

    def count(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body.run([*blank[:start], *carry, *row])
        return [o if m else n for o, n, m in zip(carry, results, moves, strict=False)], carry

    length, reverse = params["length"], params["reverse"]
    last, before = jax.lax.scan(count, blank[start:end], blank[end:], length, reverse)
    places = np.flatnonzero(moves).tolist()
    for place, state in zip(places, states, strict=True):
        first = jnp.asarray(operands[start + place])[None]
        before[place] = jnp.concatenate([state[1:], first] if reverse else [first, state[:-1]])
        last[place] = state[0 if reverse else -1]
    results = jax.vmap(lambda *row: body.run([*operands[:start], *row]), axis_size=length)(
        *before, *operands[end:]
    )
    residuals = [state - results[place] for place, state in zip(places, states, strict=True)]
    return [*last, *results[end - start :]], residuals


class Matching(NamedTuple):
    """The `free` states take the place of these `coordinates`. The others only repeat them."""

    free: Any
    coordinates: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class InStates:
    """The log joint as a function of a point that holds states where the model had their noise.

    `program(arguments, point)` gives the log joint as written first. `cuts` has, for each node that
    is cut, the number of its first result and the shapes of its states.
    """

    program: Program
    arguments: list[Any]
    matching: Matching | None = None
    cuts: tuple[tuple[int, tuple[tuple[int, ...], ...]], ...] = field(default=(), metadata=_STATIC)
    lags: int = field(default=0, metadata=_STATIC)  # for which states are kept as copies

    @property
    def sizes(self) -> list[int]:
        """Of the states of each cut."""
        return [sum(map(math.prod, shapes)) for _, shapes in self.cuts]

    def run(self, point: Point, states: Array) -> tuple[Scalar, Array]:
        """Return the log joint, which means something where the residuals are 0, and those."""
        graph = graph_of(_log_joint, self.program, self.arguments, point)
        cuts, residuals = dict(self.cuts), [jnp.zeros(0)]

        def rule(node: Node, operands: list[Any]) -> Sequence[Any]:
            if node.outputs[0] not in cuts:
                return run_node(node, operands)
            own, used = [], sum(part.size for part in residuals)
            for shape in cuts[node.outputs[0]]:
                own.append(states[used : (used := used + math.prod(shape))].reshape(shape))
            if node.name == "scan":
                results, found = _cut_scan(graph, node, operands, own)
            else:
                results, found = _cut_cumsum(node, operands, own)
            residuals.extend(part.ravel() for part in found)
            return list(results)

        (value,) = graph.run(jax.tree.leaves((self.program, self.arguments, point)), rule)
        return value, jnp.concatenate(residuals)

    def solve(self, point: Point) -> tuple[Point, Array, Scalar]:
        """Return the point as written, all the states, and the log Jacobian."""
        if self.matching is None:
            return point, jnp.zeros(sum(self.sizes)), jnp.zeros(())
        free, coordinates = self.matching
        given, blank = point[coordinates], point.at[coordinates].set(0.0)
        states = jnp.zeros(sum(self.sizes)).at[free].set(given)
        for _ in range(self.lags):
            repeated = states - self.run(blank, states)[1]
            states = repeated.at[free].set(given)
        noise = jnp.zeros_like(point).at[coordinates].set(1.0)
        residuals, slopes = jax.jvp(lambda x: self.run(x, states)[1][free], (blank,), (noise,))
        written = point.at[coordinates].set(-residuals / slopes)
        return written, states, -jnp.log(jnp.abs(slopes)).sum()

    def __call__(self, point: Point) -> Scalar:
        written, states, log_jacobian = self.solve(point)
        return self.run(written, states)[0] + log_jacobian


def _residuals(density: InStates, both: Array) -> Array:
    dim = len(both) - sum(density.sizes)
    return density.run(both[:dim], both[dim:])[1]


def _match(noise: csr_array, usable: np.ndarray, site_sizes: np.ndarray) -> Matching:
    """Give each residual a coordinate that no other reads, from the largest site."""
    rows, columns = noise.nonzero()
    own = usable[columns] & (np.bincount(columns)[columns] == 1)
    order = np.argsort(-site_sizes[columns[own]], kind="stable")
    free, first = np.unique(rows[own][order], return_index=True)
    return Matching(free, columns[own][order][first])


def _unresolved(links: csr_array, free: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the states that `_MOST_LAGS` rounds of copying leave unknown, and the rounds used."""
    unknown = np.ones(links.shape[0], bool)
    unknown[free] = False
    for lags in range(_MOST_LAGS):
        if not unknown.any():
            return unknown, lags
        unknown &= links @ unknown.astype(int) > 1  # each residual also reads its own state
    return unknown, _MOST_LAGS


def in_states(program: Program, arguments: list[Any], site_of: np.ndarray) -> InStates:
    """Cut every recurrence whose states can stand for its noise."""
    dim, site_sizes = len(site_of), np.bincount(site_of)[site_of]
    graph = graph_of(_log_joint, program, arguments, jax.ShapeDtypeStruct((dim,), float))
    shapes = ((node.outputs[0], _state_shapes(graph, node)) for node in graph.nodes)
    cuts = [(array, (*found,)) for array, found in shapes if found is not None]
    while (density := InStates(program, arguments, None, (*cuts,))).cuts:
        if not (count := sum(density.sizes)):
            break
        residuals, probes = prepare(_residuals, density, dim + count)
        found = find_dependence(
            residuals.graph, probes, np.pad(site_of, (0, count), constant_values=site_of.max() + 1)
        )
        (pattern,) = found.patterns
        affine = [
            site
            for site in np.unique(site_of[pattern[:, :dim].indices]).tolist()
            if site not in found.dense and degree(residuals.graph, found, Sites([site])) == 1
        ]
        matching = _match(pattern[:, :dim], np.isin(site_of, affine), site_sizes)
        unknown, lags = _unresolved(pattern[:, dim:], matching.free)
        if site_of.max() + 1 in found.dense:
            unknown[:] = True
        if not unknown.any():
            return replace(
                density,
                matching=matching if len(matching.free) else Matching(*np.zeros((2, 0), int)),
                lags=lags,
            )
        parts = np.split(unknown, np.cumsum(density.sizes))
        cuts = [cut for cut, part in zip(cuts, parts, strict=False) if not part.any()]
    return density
