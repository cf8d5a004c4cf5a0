"""The terms of a log density as a function of its local parameters, with their sparse Hessian.

Variables that share no term have one colour, so a few directions give all of each term's second
derivatives (Griewank and Toint, 1982). A variable that is in most terms gets its own column.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse import csr_array

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.numerics.batches import map_rows
from bayesodds.numerics.independent_sets import Vertices, independent_set
from bayesodds.numerics.sparse_cholesky import add_at, take
from bayesodds.numerics.sparse_plan import Plan, locate, plan_for
from bayesodds.targets.program import Size, measure
from bayesodds.targets.structure.graph import Graph, split
from bayesodds.targets.structure.search import Locals, Structure

Terms = Callable[[Vector], list[Array]]
_STATIC = {"static": True}
_LEAST_OF_A_COLOUR = 4  # variables, below which columns of their own cost less
_MOST_IN_A_TERM = 32
MOST_AT_ONCE = 2**22  # numbers in an array, over the directions or nodes that run side by side


def total(terms: list[Array]) -> Scalar:
    return sum((term.sum() for term in terms), jnp.zeros(()))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Conditional:
    """The locals come in the `plan`'s order. `places` has, for each coordinate, where it is among
    the globals followed by the locals.

    For each array of terms, `pairs` lists the pairs of colours that it has, and `entries` says
    where their second derivatives go. `columns` does so for the `dense` variables.
    """

    constants: list[Any]
    places: Any
    plan: Plan
    colours: Any
    entries: list[Any]
    dense: Any
    columns: Any
    of_globals: Graph = field(metadata=_STATIC)
    of_locals: Graph = field(metadata=_STATIC)
    pairs: tuple[tuple[tuple[int, int], ...], ...] = field(metadata=_STATIC)

    @property
    def dim(self) -> int:
        return len(self.colours)

    @property
    def size(self) -> Size:
        """Of one evaluation of the terms."""
        return measure(node.equation for node in self.of_locals.nodes)

    @property
    def cost(self) -> float:
        """Rough nanoseconds for a Hessian and its factor."""
        directions = max(map(len, self.pairs)) + 2 * len(self.dense)
        return (
            self.size.cost * (2 + directions)
            + 2 * sum(e.size for e in self.entries)
            + self.plan.cost
        )

    def point(self, globals_: Vector, locals_: Vector) -> Vector:
        return take(jnp.concatenate([globals_, locals_]), self.places)

    def given(self, globals_: Vector) -> Terms:
        fixed = self.of_globals.run([*self.constants, self.point(globals_, jnp.zeros(self.dim))])
        return lambda locals_: self.of_locals.run([*fixed, self.point(globals_, locals_)])

    def precision(self, terms: Terms, locals_: Vector) -> Array:
        """Return the negative Hessian, stored as the plan has it."""
        values = jnp.zeros(self.plan.size)
        if count := max((second + 1 for own in self.pairs for _, second in own), default=0):

            def along_colours(moves: Array) -> list[Array]:
                return terms(locals_ + take(jnp.append(0.0, moves), self.colours + 1))

            hessians = jax.jacfwd(jax.jacfwd(along_colours))(jnp.zeros(count))
            for hessian, pairs, entries in zip(hessians, self.pairs, self.entries, strict=True):
                if pairs:
                    found = jnp.concatenate([hessian[:, i, j] for i, j in pairs])
                    values = add_at(values, entries, -found)
        if len(self.dense):
            _, product = jax.linearize(jax.grad(lambda x: total(terms(x))), locals_)
            found = map_rows(
                lambda variable: product((jnp.arange(self.dim) == variable) * 1.0),
                (self.dense,),
                max(MOST_AT_ONCE // self.size.array, 1),
            )
            values = add_at(values, self.columns, -found.ravel())
        return values


class Coupling(NamedTuple):
    """The `coordinates` of the locals, and `patterns` of the terms on them, in the plan's order."""

    conditional: Conditional
    coordinates: np.ndarray
    patterns: list[csr_array]


def crowded(pattern: csr_array) -> Vertices:
    """Return the variables that are in so many terms, or such long ones, as to count as dense."""
    dense = np.bincount(pattern.indices, minlength=pattern.shape[1]) > pattern.shape[0] / 4
    long = pattern @ (~dense).astype(int) > _MOST_IN_A_TERM
    return dense | (long @ pattern)


def _colour(graph: csr_array, left: Vertices, priority: np.ndarray, least: int) -> np.ndarray:
    """Variables that would make a colour of fewer than `least` are left at -1."""
    colours, left = np.full(len(left), -1), left.copy()
    while (chosen := independent_set(graph, left, priority)).sum() >= least:
        colours[chosen] = colours.max() + 1
        left &= ~chosen
    return colours


def _only(pattern: csr_array, kept: Vertices) -> csr_array:
    pattern = csr_array(pattern.multiply(kept[None]))
    pattern.eliminate_zeros()
    return pattern


def _entries(plan: Plan, pattern: csr_array, colours: np.ndarray) -> tuple[Any, np.ndarray]:
    variables = np.full((colours.max() + 2, pattern.shape[0]), -1)
    rows, columns = pattern.nonzero()
    variables[colours[columns], rows] = columns
    used = variables[:-1] >= 0
    pairs = [(i, j) for j in range(len(used)) for i in range(j + 1) if (used[i] & used[j]).any()]
    first, second = variables[np.array(pairs, int).reshape(-1, 2).T].reshape(2, -1)
    return (*pairs,), locate(plan, first, second)


def couple(structure: Structure, locals_: Locals) -> Coupling:
    """Prepare to integrate out these sites. Raises `TooDenseError` if that would cost too much."""
    sites, dependence = locals_.sites, structure.dependence
    coordinates = np.flatnonzero(is_local := structure.coordinates_of(sites))
    pattern, site_of = structure.pattern[:, coordinates], structure.site_of[coordinates]
    shared = structure.coordinates_of(locals_.shared)[coordinates]
    dense = structure.coordinates_of(dependence.dense)[coordinates]
    dense |= crowded(pattern) & (shared | locals_.gaussian)
    sparse = _only(pattern, ~dense)
    graph = csr_array(sparse.T @ sparse)
    sizes = np.bincount(site_of)[site_of]
    priority = np.bincount(site_of, np.diff(graph.indptr))[site_of] / sizes  # the mean degree
    colours = _colour(graph, ~dense, priority, _LEAST_OF_A_COLOUR if locals_.gaussian else 1)
    dense = colours < 0
    graph = csr_array(_only(csr_array(_only(graph, ~dense).T), ~dense))
    graph.setdiag(False)
    graph.eliminate_zeros()
    plan, order = plan_for(graph, shared, dense, priority)

    coordinates, colours, dense = coordinates[order], colours[order], dense[order]
    patterns = [one[:, coordinates] for one in dependence.patterns]
    pairs, entries = zip(*(_entries(plan, one, colours) for one in patterns), strict=True)
    own, others = np.meshgrid(np.flatnonzero(dense), np.arange(len(dense)), indexing="ij")
    others[dense[others] & (others > own)] = -1  # each of those entries is in two columns
    moving = frozenset(
        a for a, reached in dependence.sites.items() if not sites.isdisjoint(reached)
    )
    conditional = Conditional(
        structure.terms.constants,
        np.argsort(np.concatenate([np.flatnonzero(~is_local), coordinates])).astype(np.int32),
        plan,
        colours.astype(np.int32),
        list(entries),
        np.flatnonzero(dense),
        locate(plan, own.ravel(), others.ravel()),
        *split(structure.terms.graph, moving),
        pairs,
    )
    return Coupling(conditional, coordinates, patterns)
