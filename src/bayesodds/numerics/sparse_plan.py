"""Plan the Cholesky factorisation of a sparse matrix as a few stages of array operations.

Each stage eliminates variables of which no two are coupled (multiple minimum degree; Liu, 1985).
Independent groups of d variables take d stages, nested effects one a level, and a chain about
log2 of its length, which is cyclic reduction. What has become dense is left as one block.
JAX has no sparse factorisation that can be differentiated and batched.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from bayesodds.numerics.independent_sets import Vertices, independent_set

_STATIC = {"static": True}
MAX_DENSE, MAX_UPDATES = 5_000, 100_000_000
_LEAST_SHARE = 0.05  # of the variables left, that a stage must eliminate to be worth compiling
_FEW_NEIGHBOURS = 9
_STEP_COST = 200  # of going round the loop, in updates
_MATRIX_SPEED = 60  # multiplications of a matrix product in the time of one scattered update


class TooDenseError(Exception):
    """The factor would pass the limits above."""


class Updates(NamedTuple):
    """By (step, update), the places for: targets -= left x right / pivots."""

    left: Any
    right: Any
    pivots: Any
    targets: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Variables are numbered in the order of their elimination, and the `dense` ones come last.

    Each edge joins one of the `sparse` variables, its owner, to a later one, its neighbour.
    A matrix is stored as a vector: the diagonal, the edges, the dense block's lower triangle within
    a square, and a last place for entries to throw away.

    The stages are cut into steps of one size, so that a single loop compiles. `sweeps` has the
    edges among the sparse variables by step, padded with one past the last. Those `crossing` lead
    to the dense ones. If there are many, `border` sets them out as a matrix.
    """

    owners: Any
    neighbours: Any
    updates: Updates
    sweeps: Any
    crossing: Any
    border: Any
    sparse: int = field(metadata=_STATIC)
    dense: int = field(metadata=_STATIC)

    @property
    def edges(self) -> int:
        return len(self.owners)

    @property
    def size(self) -> int:
        return self.sparse + self.edges + self.dense**2 + 1

    @property
    def cost(self) -> float:
        """Rough nanoseconds to factorise."""
        product = 0 if self.border is None else self.sparse * self.dense**2 / _MATRIX_SPEED
        return float(3 * (self.updates.targets.size + product + self.size) + 0.01 * self.dense**3)


def _locate(
    keys: np.ndarray, sparse: int, dense: int, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    places = sparse + len(keys) + (high - sparse) * np.int64(dense) + low - sparse
    own = low < sparse
    wanted = low[own] * (sparse + dense) + high[own]
    found = np.searchsorted(keys, wanted)
    places[own] = sparse + found
    places = np.where(own & (low == high), low, places)
    return np.where(low < 0, sparse + len(keys) + dense**2, places).astype(np.int32)


def locate(plan: Plan, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return where these entries are stored. One with a variable of -1 is thrown away."""
    keys = plan.owners * np.int64(plan.sparse + plan.dense) + plan.neighbours
    return _locate(keys, plan.sparse, plan.dense, first, second)


def _in_steps(stages: np.ndarray) -> np.ndarray:
    """Arrange items, sorted by stage, by (step, item). One past the last place is padding."""
    counts = np.bincount(stages, minlength=1)
    widths = np.maximum(-(-counts.max() // 2 ** np.arange(12)), 1)
    steps = -(-counts // widths[:, None])
    best = (steps.sum(axis=1) * (widths + _STEP_COST)).argmin()
    padding = steps[best] * widths[best] - counts
    places = np.full(counts.sum() + padding.sum(), len(stages), np.int32)
    places[np.arange(len(stages)) + (np.cumsum(padding) - padding)[stages]] = np.arange(len(stages))
    return places.reshape(-1, widths[best])


def _eliminate(
    graph: csr_array, last: Vertices, dense: Vertices, priority: np.ndarray
) -> tuple[list[np.ndarray], list[csr_array]]:
    """Return the pivots of each stage, and the neighbours that they then have, dense ones aside."""
    left, pivots, neighbours = ~dense, list[np.ndarray](), list[csr_array]()
    while (allowed := left & ~last).any():
        few = np.diff(graph.indptr) < max(left.sum() / 2, _FEW_NEIGHBOURS)
        chosen = independent_set(graph, allowed & (few | last.any()), priority)
        if chosen.sum() < _LEAST_SHARE * allowed.sum() and not last.any():
            break
        left = left & ~chosen
        links = csr_array(graph[chosen].multiply(left[None]))
        links.eliminate_zeros()
        pivots.append(np.flatnonzero(chosen))
        neighbours.append(links)
        graph = csr_array(graph.multiply(left[None]).multiply(left[:, None]) + links.T @ links)
        graph.eliminate_zeros()
        if graph.nnz > MAX_UPDATES:
            raise TooDenseError
    return pivots, neighbours


def _pairs(owners: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each of the edges `starts` with itself, and with every later edge of its pivot."""
    counts = np.searchsorted(owners, owners[starts], "right") - starts
    if counts.sum() > MAX_UPDATES:
        raise TooDenseError
    left = np.repeat(starts, counts)
    right = left + np.arange(len(left)) - np.repeat(np.cumsum(counts) - counts, counts)
    return left.astype(np.int32), right.astype(np.int32)


def plan_for(
    graph: csr_array, last: Vertices, dense: Vertices, priority: np.ndarray
) -> tuple[Plan, np.ndarray]:
    """Return a plan, and the variables in its order.

    The `dense` ones are coupled to all others. If any are to be `last`, just they are left dense.
    """
    count = len(dense)
    pivots, neighbours = _eliminate(graph, last, dense, priority)
    first = np.concatenate([np.zeros(0, int), *pivots])
    order, sparse = np.concatenate([first, np.setdiff1d(np.arange(count), first)]), len(first)
    if (size := count - sparse) > MAX_DENSE or sparse * dense.sum() > MAX_UPDATES:
        raise TooDenseError
    number, lists = np.argsort(order), [np.zeros((2, 0), np.int64)]
    for own, links in zip(pivots, neighbours, strict=True):
        rows, columns = links.nonzero()
        lists.append(np.stack([number[own][rows], number[columns]]))
    lists.append(np.stack(np.meshgrid(np.arange(sparse), number[dense])).reshape(2, -1))
    keys = np.sort(np.concatenate([owners * count + others for owners, others in lists]))
    owners, others = np.divmod(keys, count)
    at_border = others >= sparse
    scattered = (np.bincount(owners[at_border]) ** 2).sum() / 2
    border = None
    if sparse * size * (1 + size / _MATRIX_SPEED) < scattered:
        border = np.full((sparse, size), len(keys), np.int32)
        border[owners[at_border], others[at_border] - sparse] = np.flatnonzero(at_border)
    left, right = _pairs(owners, np.flatnonzero(~at_border | (border is None)))
    targets = _locate(keys, sparse, size, others[left], others[right])
    stages = np.repeat(np.arange(len(pivots)), [*map(len, pivots)])[owners] if sparse else owners
    steps, spare = _in_steps(stages[left]), sparse + len(keys) + size**2
    columns = sparse + left, sparse + right, owners[left], targets
    fills = 0, 0, 0, spare
    updates = Updates(
        *(
            np.pad(c, (0, 1), constant_values=f).astype(np.int32)[steps]
            for c, f in zip(columns, fills, strict=True)
        )
    )
    ends = owners.astype(np.int32), others.astype(np.int32)
    inner = np.append(np.flatnonzero(~at_border), len(keys)).astype(np.int32)
    sweeps = inner[_in_steps(stages[~at_border])]
    crossing = np.flatnonzero(at_border).astype(np.int32)
    return Plan(*ends, updates, sweeps, crossing, border, sparse, size), order
