"""The independent groups of the local parameters, and the mode of each, by Newton's method."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.numerics.sparse_cholesky import Factor, add_at, take
from bayesodds.targets.marginal.conditional import Conditional, Coupling, Terms, total

ByGroup = Float[Any, " group"]
_STATIC = {"static": True}
_MOST_STEPS = 60
_CLOSE = 0.05  # a squared step, in standard deviations, after which one more is all but exact


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Groups:
    """`labels` has the group of each local, and `owners` that of each term, by array.

    A term of no group has the label `count`. None stands for the groups in their own order.
    """

    labels: Any
    owners: list[Any]
    count: int = field(metadata=_STATIC)
    largest: int = field(metadata=_STATIC)
    shared: tuple[bool, ...] = field(metadata=_STATIC)  # which arrays of terms have no locals

    @classmethod
    def of(cls, coupling: Coupling, dim: int) -> Groups:
        """Group the first `dim` of the locals, given the others."""
        patterns = [terms[:, :dim] for terms in coupling.patterns]
        pattern = vstack(patterns, "csr")
        count, labels = connected_components(pattern.T @ pattern, directed=False)

        def compact(labels: np.ndarray) -> np.ndarray | None:
            return None if np.array_equal(labels, np.arange(count)) else labels.astype(np.int32)

        def owners(terms: csr_array) -> np.ndarray | None:
            found, (rows, columns) = np.full(terms.shape[0], count), terms.nonzero()
            found[rows] = labels[columns]
            return compact(found) if terms.nnz and count > 1 else None

        shared, largest = tuple(not terms.nnz for terms in patterns), np.bincount(labels).max()
        return cls(compact(labels), [*map(owners, patterns)], int(count), int(largest), shared)

    @property
    def by_local(self) -> np.ndarray:
        return np.arange(self.count) if self.labels is None else np.asarray(self.labels)

    def _add(self, owners: Any, values: Array) -> Array:
        if self.count == 1:  # the terms of no group may as well be its own
            return jnp.append(values.sum(), 0.0)
        if owners is None:
            return jnp.append(values, 0.0)
        return add_at(jnp.zeros(self.count + 1), owners, values)

    def sum(self, values: Vector) -> ByGroup:
        return self._add(self.labels, values)[:-1]

    def spread(self, values: ByGroup) -> Vector:
        """Give each local its group's value."""
        return values if self.labels is None else take(values, self.labels)

    def split(self, terms: list[Array]) -> tuple[ByGroup, Scalar]:
        """Return the sum of each group's terms, and that of the others."""
        sums, rest = jnp.zeros(self.count + 1), jnp.zeros(())
        for term, owners, shared in zip(terms, self.owners, self.shared, strict=True):
            if shared:
                rest += term.sum()
            else:
                sums += self._add(owners, term)
        return sums[:-1], rest + sums[-1]


class Peak(NamedTuple):
    """Where Newton's method ended, the `heights` of the groups there, and which have `arrived`."""

    point: Vector
    heights: ByGroup
    arrived: Any


def climb(conditional: Conditional, groups: Groups, terms: Terms, start: Vector) -> Peak:
    """Each group has its own line search, at one evaluation a pass. No gradient passes through."""

    def step(state: dict[str, Any]) -> dict[str, Any]:
        trial = state["point"] + groups.spread(state["rates"]) * state["direction"]
        slope, found = jax.grad(lambda x: (total(found := terms(x)), found), has_aux=True)(trial)
        heights = groups.split(found)[0]
        direction = Factor.of(conditional.plan, conditional.precision(terms, trial)).solve(slope)
        lengths = groups.sum(slope * direction)
        # A group that has arrived can fall by a rounding error.
        kept = (heights > state["heights"] - 1e-9 * jnp.abs(heights)) & jnp.isfinite(lengths)
        return {
            "point": jnp.where(groups.spread(kept), trial, state["point"]),
            "direction": jnp.where(groups.spread(kept), direction, state["direction"]),
            "heights": jnp.where(kept, heights, state["heights"]),
            "lengths": jnp.where(kept, lengths, state["lengths"]),
            "rates": jnp.where(kept, jnp.minimum(4 * state["rates"], 1.0), state["rates"] / 4),
            "steps": state["steps"] + 1,
        }

    def unfinished(state: dict[str, Any]) -> Array:
        possible = (state["steps"] == 0) | jnp.isfinite(state["heights"]).all()
        return possible & (state["steps"] < _MOST_STEPS) & (state["lengths"] > _CLOSE).any()

    ones = jnp.ones(groups.count)
    state = {"point": start, "direction": jnp.zeros_like(start), "steps": 0}
    state |= {"heights": -jnp.inf * ones, "lengths": jnp.inf * ones, "rates": ones}
    state = jax.lax.while_loop(unfinished, step, state)
    arrived = state["lengths"] <= _CLOSE
    point = state["point"] + jnp.where(groups.spread(arrived), state["direction"], 0.0)
    return Peak(point, state["heights"], arrived)
