"""Catch an index past the end of an array, which JAX silently clamps."""

from typing import Any

import jax
import numpy as np
from jax import Array

from bayesodds.errors import ModelError
from bayesodds.model.program import Program


@jax.jit
def _indices(program: Program, arguments: tuple[Any, ...]) -> list[Array]:
    return program.lookups()[0](*arguments)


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
