"""Names for the shapes of arrays, and algebra that runs in NumPy or JAX, as its argument does.

Small algebra that runs once is quicker in NumPy than compiled. The same code is traced under `vmap`
for a batch.
"""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float

Point = Float[Array, " dim"]  # in traced code
Scalar = Float[Array, ""]
Points = Float[np.ndarray, "*batch dim"]  # on the host
Vector = Float[Any, " dim"]  # these three are NumPy's or JAX's
Rows = Float[Any, "draw dim"]
Square = Float[Any, "dim dim"]
PerDraw = Float[Any, " draw"]


def namespace(*arrays: Any) -> ModuleType:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def solve_triangle(triangle: Square, right: Any, lower: bool) -> Any:
    linalg = jax.scipy.linalg if namespace(triangle, right) is jnp else scipy.linalg
    return linalg.solve_triangular(triangle, right, lower=lower, check_finite=False)


def invert_triangle(lower: Square) -> Square:
    return solve_triangle(lower, np.eye(len(lower)), lower=True)


def triangle(factor: Float[Any, "*batch dim rank"]) -> Float[Any, "*batch dim dim"]:
    """Return the Cholesky factor of `factor @ factor.T`, without squaring its condition number."""
    xp = namespace(factor)
    lower = xp.linalg.qr(factor.mT, mode="r").mT
    return lower * xp.where(xp.linalg.diagonal(lower) < 0, -1.0, 1.0)[..., None, :]
