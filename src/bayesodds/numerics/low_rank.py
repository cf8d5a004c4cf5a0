"""Factors of a covariance that is diagonal but for a few directions, for models too large for more.

    L = diag(scales) (I + U diag(lengths - 1) U'),  where U has orthonormal columns.

Its memory and its products take dim x rank in place of dim x dim. It multiplies as an array
does, so most code takes either.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from bayesodds.numerics.arrays import Rows, Square, Vector, namespace

MOST_DENSE = 3_000  # coordinates. Up to here a whole matrix takes seconds, and fits any dependence.
_BLOCK, _DEPTH = 8, 8
RANK = _BLOCK * _DEPTH
Axes = Float[Any, "dim rank"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LowRank:
    scales: Vector
    axes: Axes
    lengths: Float[Any, " rank"]
    transposed: bool = field(default=False, metadata={"static": True})
    __array_ufunc__ = None  # so that NumPy leaves products to the methods below

    @classmethod
    def identity(cls, dim: int) -> LowRank:
        return cls(np.ones(dim), np.zeros((dim, 0)), np.zeros(0))

    @property
    def T(self) -> LowRank:  # noqa: N802
        return replace(self, transposed=not self.transposed)

    @property
    def inverse(self) -> LowRank:
        return LowRank(1 / self.scales, self.axes, 1 / self.lengths, not self.transposed)

    def __rmatmul__(self, rows: Any) -> Any:
        rows = rows if self.transposed else rows * self.scales
        rows = rows + ((rows @ self.axes) * (self.lengths - 1)) @ self.axes.T
        return rows * self.scales if self.transposed else rows

    def __matmul__(self, columns: Any) -> Any:
        return self.T.__rmatmul__(columns.T).T

    def __getitem__(self, rows: np.ndarray) -> Rows:
        return diagonal_rows(np.ones(len(self.scales)), rows) @ self

    def __mul__(self, sizes: Any) -> LowRank:
        """By one number or, unless it is transposed, by a column."""
        return replace(self, scales=self.scales * np.ravel(sizes))

    __rmul__ = __mul__

    def __truediv__(self, sizes: Any) -> LowRank:
        return self * (1 / sizes)

    def given_the_others(self, kept: np.ndarray) -> LowRank:
        """Return the factor for the `kept` coordinates, whose precision is a block of the whole."""
        basis, triangle = np.linalg.qr(self.axes[kept])
        changes, turn = np.linalg.eigh((triangle * (self.lengths**-2 - 1)) @ triangle.T)
        return LowRank(self.scales[kept], basis @ turn, np.maximum(1 + changes, 1e-14) ** -0.5)


type Factor = Square | LowRank


def diagonal_rows(entries: Vector, rows: np.ndarray) -> Rows:
    """Return `np.diag(entries)[rows]`, without making the others."""
    return np.equal.outer(rows, np.arange(len(entries))) * entries[rows, None]


def row_norms(factor: Factor) -> Vector:
    if not isinstance(factor, LowRank):
        return np.linalg.norm(factor, axis=1)
    assert not factor.transposed
    return factor.scales * np.sqrt(1 + factor.axes**2 @ (factor.lengths**2 - 1))


def log_determinant(factor: Factor) -> Any:
    if isinstance(factor, LowRank):
        return np.log(factor.scales).sum() + np.log(factor.lengths).sum()
    return namespace(factor).linalg.slogdet(factor)[1]


def krylov_projection(times: Callable[[Rows], Rows], dim: int) -> tuple[Axes, Square]:
    """Return a basis that holds a symmetric matrix's extreme directions, and the matrix in it.

    This is the block Lanczos method (Golub and Underwood, 1977). `times` multiplies rows by it.
    """
    basis, images = np.zeros((2, 0, dim))
    block = np.random.default_rng(0).normal(size=(_BLOCK, dim))
    for _ in range(_DEPTH):
        new = np.linalg.qr(np.vstack([basis, block]).T)[0].T[-_BLOCK:]
        basis, images = np.vstack([basis, new]), np.vstack([images, block := times(new)])
    return basis.T, images @ basis.T


def leading_axes(rows: Rows) -> Axes:
    """Return about their first principal axes, by subspace iteration (Halko et al., 2011)."""
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], RANK))
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ np.linalg.qr(rows @ basis)[0])[0]
    return basis
