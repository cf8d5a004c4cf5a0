"""Decide which of a model's arguments are traced, and so may change without compiling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from bayesodds.errors import BayesOddsError, ModelError
from bayesodds.model.binding import BoundModel

T = TypeVar("T")

_MOST_SEARCHED = 64
# Which arguments worked last time, by model and argument types. Only ever a first guess.
_remembered: dict[Any, frozenset[int]] = {}


@dataclass(frozen=True)
class Call:
    """`run(values)` calls the model with `values` in place of its traced arguments."""

    run: Callable[[list[Any]], Any]
    values: list[Any]


def _traceable(leaf: Any, is_hyperparameter: bool) -> Any:
    """Return the leaf as an array, or None if it has to stay a Python value."""
    if isinstance(leaf, bool):
        return None
    if isinstance(leaf, float) or (isinstance(leaf, int) and is_hyperparameter):
        return np.float64(leaf)
    if isinstance(leaf, int):
        return np.int64(leaf)
    numeric = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"
    return leaf if numeric or isinstance(leaf, jax.Array) else None


def trace_with_arguments(bound: BoundModel, trace: Callable[[Call], T]) -> T:
    """Return `trace(call)` with as many arguments traced as the model allows.

    A model may need some as plain values: a plate's size, say, or `np.unique(group)`.
    """
    paths, structure = jax.tree.flatten_with_path(
        (bound.hyperparameters, bound.data, bound.positional)
    )
    leaves = [leaf for _, leaf in paths]
    arrays = {i: _traceable(leaf, path[0].idx == 0) for i, (path, leaf) in enumerate(paths)}
    candidates = frozenset(i for i, array in arrays.items() if array is not None)

    def attempt(traced: frozenset[int]) -> T:
        order = sorted(traced)

        def run(values: list[Any]) -> Any:
            replaced = dict(zip(order, values, strict=True))
            merged = [replaced.get(i, leaf) for i, leaf in enumerate(leaves)]
            hyperparameters, data, positional = jax.tree.unflatten(structure, merged)
            return bound.function(*positional, **data, **hyperparameters)

        return trace(Call(run, [arrays[i] for i in order]))

    identity = (
        getattr(bound.function, "__code__", type(bound.function)),
        str(structure),
        candidates,
    )
    first_guess = _remembered.get(identity, candidates)
    failure: Exception | None = None
    # Untraced arrays cost no compilation later, as they become constants of the program.
    scalars = sorted(i for i in candidates if isinstance(leaves[i], int | float))
    integers = {i for i in scalars if isinstance(leaves[i], int)}
    for traced in dict.fromkeys([first_guess, candidates - integers, frozenset()]):
        try:
            result = attempt(traced)
            break
        except BayesOddsError:
            raise
        except Exception as error:  # the model is the user's code and may raise anything
            failure = error
    else:
        reason = f"{type(failure).__name__}: {str(failure).strip()}"
        raise ModelError(f"The model failed to run on these data. {reason}") from failure

    if traced != first_guess:
        for index in [i for i in scalars if i not in traced][:_MOST_SEARCHED]:
            try:
                result, traced = attempt(traced | {index}), traced | {index}
            except Exception:
                continue
        _remembered[identity] = traced
    return result
