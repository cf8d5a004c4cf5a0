"""Sums of products of numbers that are held as logs, as a backend for opt_einsum.

Shifting each operand by its own maximum, as funsor does, loses every term where two operands
disagree by 708 nats. Here each sum is shifted by its own largest term.
"""

from functools import reduce

import jax
import jax.numpy as jnp
from funsor.einsum.util import Tensordot
from jax import Array

transpose = jnp.transpose


def einsum(equation: str, *operands: Array) -> Array:
    inputs, output = equation.split("->")
    letters = [*output, *dict.fromkeys(c for c in inputs if c not in output + ",")]

    def aligned(own: str, operand: Array) -> Array:
        ordered = jnp.transpose(operand, [own.index(c) for c in letters if c in own])
        return jnp.expand_dims(ordered, [k for k, c in enumerate(letters) if c not in own])

    terms = reduce(jnp.add, map(aligned, inputs.split(","), operands, strict=True))
    summed = tuple(range(len(output), len(letters)))
    top = jax.lax.stop_gradient(terms.max(summed, keepdims=True))
    total = jnp.exp(terms - jnp.where(top == -jnp.inf, 0.0, top)).sum(summed)
    # An impossible state has no terms, and must leave the gradient finite.
    return jnp.log(jnp.where(total == 0, 1.0, total)) + top.reshape(total.shape)


tensordot = Tensordot(einsum)
