"""Catch an index past the end of an array, which JAX silently clamps."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.errors import ModelError
from bayesodds.model.program import Program
from bayesodds.numerics.compiling import compiled


@compiled("least")
def _indices(program: Program, arguments: tuple[Any, ...]) -> list[Array]:
    return program.lookups()[0](*arguments)


def is_out_of_bounds(program: Program, *arguments: Any) -> Array:
    """The test of `check_indices`, for traced code."""
    lookups, limits = program.lookups()
    pairs = zip(lookups(*arguments), limits, strict=True)
    beyond = [(indices.reshape(-1, len(last)) > np.array([last])).any() for indices, last in pairs]
    return jnp.array(beyond, bool).any()


def check_indices(program: Program, *arguments: Any) -> None:
    """Refuse a model that indexes out of bounds at these arguments, as groups counted from 1 do."""
    limits = program.lookups()[1]
    for indices, last in zip(_indices(program, arguments) if limits else [], limits, strict=True):
        for index, most in zip(np.asarray(indices).reshape(-1, len(last)).T, last, strict=True):
            if index.max(initial=0) > most:
                raise ModelError(
                    f"The model looks up index {index.max()} in an array of {most + 1} entries. "
                    "Indices such as group numbers count from 0."
                )
