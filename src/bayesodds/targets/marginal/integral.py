"""What a way of integrating out the local parameters must supply."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.targets.marginal.conditional import Conditional

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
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


def random_bits(seed: Array, shape: tuple[int, ...]) -> Array:
    """SplitMix64 (Steele et al., 2014). JAX's own generator takes as long to compile as a model."""
    places = jnp.arange(1, np.prod(shape, dtype=int) + 1, dtype=jnp.uint64).reshape(shape)
    return mix(mix(seed.astype(jnp.uint64)) + places * _GOLDEN)


def mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def random_uniforms(seed: Array, shape: tuple[int, ...]) -> Array:
    return ((random_bits(seed, shape) >> 12) + 0.5) * 2.0**-52


def seed_from(point: Vector) -> Array:
    """The last bits are left out, so that a point which was rounded another way has the same."""
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(point), jnp.uint64) >> 12
    return mix(bits + random_bits(jnp.zeros((), jnp.uint64), point.shape)).sum()
