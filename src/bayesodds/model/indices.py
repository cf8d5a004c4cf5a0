"""Catch an index past the end of an array, which JAX silently clamps."""

import jax
import numpy as np
from jax import Array

from bayesodds.errors import ModelError
from bayesodds.model.target import Target
from bayesodds.numerics.weights import Floats


@jax.jit
def _indices(target: Target, point: Array) -> list[Array]:
    return target.density.lookups()[0](target.arguments, target.centring, point)


def check_indices(target: Target, point: Floats) -> None:
    """Refuse a model that indexes out of bounds at `point`, as groups counted from 1 do."""
    limits = target.density.lookups()[1]
    for indices, last in zip(_indices(target, point) if limits else [], limits, strict=True):
        for index, most in zip(np.asarray(indices).reshape(-1, len(last)).T, last, strict=True):
            if index.max(initial=0) > most:
                raise ModelError(
                    f"The model looks up index {index.max()} in an array of {most + 1} entries. "
                    "Indices such as group numbers count from 0."
                )
