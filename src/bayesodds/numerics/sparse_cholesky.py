"""Factorise a sparse precision matrix as L D L', by a plan, and solve and draw with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from bayesodds.numerics.arrays import Scalar, Square, Vector
from bayesodds.numerics.batches import rows_of
from bayesodds.numerics.sparse_plan import Plan, Updates

_TINY = 1e-300


def take(values: Array, places: Any) -> Array:
    return jnp.asarray(values).at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(values: Array, places: Any, updates: Array) -> Array:
    return values.at[places].add(updates, mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_jvp
def _cholesky(lower: Square) -> Square:
    """Only the lower triangle is read, which JAX's own derivative does not allow for."""
    return jax.lax.linalg.cholesky(lower, symmetrize_input=False)


@_cholesky.defjvp
def _cholesky_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(
        lambda m: jnp.linalg.cholesky(jnp.tril(m) + jnp.tril(m, -1).T), primals, tangents
    )


@jax.custom_jvp
def _log_determinant(matrix: Square, root: Square) -> Scalar:
    return 2 * jnp.log(jnp.diagonal(root)).sum()


@_log_determinant.defjvp
def _log_determinant_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    """One inverse costs a third of differentiating through the factorisation."""
    inverse = cho_solve((primals[1], True), jnp.eye(len(primals[1])))
    weights = jnp.tril(inverse) + jnp.tril(inverse, -1)
    return _log_determinant(*primals), (weights * tangents[0]).sum()


def _in_turn(
    step: Callable[[Array, Any], Array], state: Array, rows: Any, reverse: bool = False
) -> Array:
    count = len(jax.tree.leaves(rows)[0])
    if count < 2:
        return step(state, rows_of(rows, 0)) if count else state
    return jax.lax.scan(lambda now, row: (step(now, row), None), state, rows, reverse=reverse)[0]


def _eliminate(values: Array, step: Updates) -> Array:
    left, right, pivots = (take(values, places) for places in step[:3])
    return add_at(values, step.targets, -left / (jnp.abs(pivots) + _TINY) * right)


def _sweep(values: Array, step: tuple[Array, Array, Array]) -> Array:
    multipliers, sources, targets = step
    return add_at(values, targets, -multipliers * take(values, sources))


class Factor(NamedTuple):
    """The `pivots` of D, and the `multipliers` of L by step and at its `border`.

    The dense `block` has this `root`.
    """

    plan: Plan
    pivots: Vector
    multipliers: Array
    border: Array
    block: Square
    root: Square

    @classmethod
    def of(cls, plan: Plan, values: Array) -> Factor:
        """A negative pivot changes its sign, which turns a Newton step uphill."""
        values, end = _in_turn(_eliminate, values, plan.updates), plan.sparse + plan.edges
        pivots = jnp.abs(values[: plan.sparse]) + _TINY
        multipliers = jnp.zeros(1)
        if plan.edges:
            multipliers = jnp.append(values[plan.sparse : end] / take(pivots, plan.owners), 0.0)
        root = block = values[end:-1].reshape(plan.dense, plan.dense)
        border = take(multipliers, plan.crossing if plan.border is None else plan.border)
        if plan.border is not None:
            block -= (border.T * pivots) @ border
        if plan.dense:
            root = _cholesky(block)
        return cls(plan, pivots, take(multipliers, plan.sweeps), border, block, root)

    @property
    def diagonal(self) -> Vector:
        """Of D: the precision of each variable, given the later ones."""
        return jnp.concatenate([self.pivots, jnp.diagonal(self.root) ** 2])

    def log_determinant(self) -> Scalar:
        total = jnp.log(self.pivots).sum()
        if not self.plan.dense:
            return total
        return total + _log_determinant(self.block, jax.lax.stop_gradient(self.root))

    def _swept(self, values: Vector, backward: bool) -> Vector:
        plan = self.plan
        ends = [take(jnp.append(end, 0), plan.sweeps) for end in (plan.owners, plan.neighbours)]
        return _in_turn(_sweep, values, (self.multipliers, *ends[:: 1 - 2 * backward]), backward)

    def _across(self, values: Vector, backward: bool) -> Vector:
        """Multiply by the border of L, from the sparse variables to the dense ones or back."""
        plan = self.plan
        if plan.border is not None:
            return self.border @ values if backward else values @ self.border
        size = plan.sparse if backward else plan.dense
        if not len(plan.crossing):
            return jnp.zeros(size)
        ends = take(plan.owners, plan.crossing), take(plan.neighbours, plan.crossing) - plan.sparse
        sources, targets = ends[:: 1 - 2 * backward]
        return add_at(jnp.zeros(size), targets, self.border * take(values, sources))

    def _dense(self, values: Vector, trans: str) -> Vector:
        return (
            solve_triangular(self.root, values, lower=True, trans=trans) if len(values) else values
        )

    def solve(self, right: Vector) -> Vector:
        first = self._swept(right[: self.plan.sparse], backward=False)
        last = self._dense(right[self.plan.sparse :] - self._across(first, backward=False), "N")
        return self.colour(jnp.concatenate([first / jnp.sqrt(self.pivots), last]))

    def colour(self, normals: Vector) -> Vector:
        """Turn standard normals into a draw that has the matrix as its precision."""
        last = self._dense(normals[self.plan.sparse :], "T")
        first = normals[: self.plan.sparse] / jnp.sqrt(self.pivots) - self._across(
            last, backward=True
        )
        return jnp.concatenate([self._swept(first, backward=True), last])

    def colour_sparse(self, normals: Vector) -> Vector:
        """The same for the sparse variables alone, given that the dense ones are 0."""
        return self._swept(normals / jnp.sqrt(self.pivots), backward=True)


def diagonal_of(plan: Plan, values: Array) -> Vector:
    block = values[plan.sparse + plan.edges : -1]
    return jnp.concatenate([values[: plan.sparse], block[:: plan.dense + 1]])


def variances(plan: Plan, values: Array) -> Vector:
    """Return the diagonal of the inverse, which is the gradient of the log determinant."""
    return diagonal_of(plan, jax.grad(lambda v: Factor.of(plan, v).log_determinant())(values))


def relative_error(factor: Factor, values: Array) -> Scalar:
    """Return the rounding error of the worst pivot, from how much of its entry cancelled."""
    return np.finfo(float).eps * (jnp.abs(diagonal_of(factor.plan, values)) / factor.diagonal).max()
