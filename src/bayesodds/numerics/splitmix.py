"""SplitMix64 (Steele et al., 2014), for JAX's samplers and for our own.

JAX's default generator is a loop of its own at each use, and those took longer to compile than the
rest of a model.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def random_bits(seed: Array, shape: tuple[int, ...]) -> Array:
    places = jnp.arange(1, math.prod(shape) + 1, dtype=jnp.uint64).reshape(shape)
    return mix(mix(jnp.asarray(seed).astype(jnp.uint64)) + places * _GOLDEN)


def random_uniforms(seed: Array, shape: tuple[int, ...]) -> Array:
    return ((random_bits(seed, shape) >> 12) + 0.5) * 2.0**-52


def _packed(bits: Array) -> Array:
    return jnp.stack([bits >> 32, bits], axis=-1).astype(jnp.uint32)


def _stream(key: Array, purpose: int) -> Array:
    """Splitting a key, drawing from it and folding into it must give unrelated numbers."""
    high, low = key.astype(jnp.uint64)
    return mix((high << 32) | low) + np.uint64(purpose)


_GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _packed(seed.astype(jnp.uint64)),
    split=lambda key, shape: _packed(random_bits(_stream(key, 1), shape)),
    random_bits=lambda key, width, shape: random_bits(_stream(key, 2), shape).astype(
        f"uint{width}"
    ),
    fold_in=lambda key, data: _packed(
        mix(mix(_stream(key, 3)) + jnp.asarray(data).astype(jnp.uint64) * _GOLDEN)
    ),
    name="splitmix64",
)


def key(seed: Array) -> Array:
    """Return a key for any of JAX's samplers but Poisson's, within the scope of 64 bits."""
    return jax.random.key(seed, impl=_GENERATOR)
