"""What a way of integrating out the local parameters must supply."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array
from jaxtyping import Float

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.targets.marginal.conditional import Conditional

LOST = 0.1  # an integral with so much doubt is only noise
LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class LocalDraws(NamedTuple):
    """Draws of the locals, given the globals.

    `log_joints` are what the structure that was found predicts for them, so the model itself can
    check it. `doubt` is about how far the integral may be off, other than by its sampling noise.
    """

    values: Float[Any, "draw local"]
    log_joints: Float[Any, " draw"]
    doubt: Scalar


class Integral(Protocol):
    """A pytree. Its methods take the values of the global parameters, and can be traced."""

    @property
    def conditional(self) -> Conditional: ...

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one integral."""

    def log_integral(self, globals_: Vector, /) -> Scalar: ...

    def draw(self, globals_: Vector, seed: Array, count: int, /) -> LocalDraws: ...
