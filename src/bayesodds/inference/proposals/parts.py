"""The parts of a transport: its global parameters, its local ones, and their skewed shapes."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from bayesodds.numerics.arrays import Square, Vector
from bayesodds.numerics.low_rank import Factor
from bayesodds.targets.layout import Layout

SHAPE_WIDTH = 2.0
MOST_GLOBALS = 6


def can_be_global(layout: Layout) -> np.ndarray:
    """Return which coordinates look top-level: those of small sites, other than the largest.

    Group-level coordinates must follow the globals, as only that fit can trace a narrow ridge.
    """
    sizes = layout.by_coordinate("size")
    return sizes <= np.clip(sizes.max() - 1, 2, 6)


def global_count(layout: Layout) -> int:
    if layout.few_globals:
        return min(layout.dim, MOST_GLOBALS)
    return int(np.clip(can_be_global(layout).sum(), 1, 4 if layout.dim < 16 else MOST_GLOBALS))


class Shape(NamedTuple):
    """The sinh-arcsinh map of Jones and Pewsey (2009), with slope 1 at 0. Zeros give z itself."""

    skew: Vector
    log_tail: Vector

    def forward(self, z: Array) -> tuple[Array, Array]:
        """Return the image and the log slopes."""
        tail, ratio = jnp.exp(self.log_tail), z / SHAPE_WIDTH
        root = jnp.sqrt(1 + ratio**2)
        grown = jnp.exp(tail * jnp.log(ratio + root) + self.skew)
        sinh, cosh = (grown - 1 / grown) / 2, (grown + 1 / grown) / 2
        image = SHAPE_WIDTH * (sinh - jnp.sinh(self.skew)) / (tail * jnp.cosh(self.skew))
        return image, jnp.log(cosh / (root * jnp.cosh(self.skew)))

    def inverse(self, image: Array) -> tuple[Array, Array]:
        """Return the origin and the log slopes of `forward` there."""
        tail = jnp.exp(self.log_tail)
        sinh = image * tail * jnp.cosh(self.skew) / SHAPE_WIDTH + jnp.sinh(self.skew)
        ratio = jnp.sinh((jnp.arcsinh(sinh) - self.skew) / tail)
        slope_squared = (1 + sinh**2) / ((1 + ratio**2) * jnp.cosh(self.skew) ** 2)
        return SHAPE_WIDTH * ratio, jnp.log(slope_squared) / 2


class Globals(NamedTuple):
    """x = centre + factor v, where v_j = mean_j(v) + scale_j(v) shape(z_j) looks only backwards."""

    centre: Vector
    factor: Square
    unfactor: Square
    mean: Float[Any, "feature dim"]
    log_scale: Float[Any, "scale_feature dim"]
    shape: Shape


class Locals(NamedTuple):
    """x = mean(v) + factor (scale(v) (offset + shape(z)))."""

    mean: Float[Any, "feature dim"]
    factor: Factor
    unfactor: Factor
    log_scale: Float[Any, "scale_feature dim"]
    offset: Vector
    shape: Shape
