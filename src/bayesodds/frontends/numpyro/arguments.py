"""Decide which of a model's arguments are traced, and so may change without compiling."""

import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from bayesodds.errors import BayesOddsError, ModelError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.trace_signature import TraceSignature, trace_signature
from bayesodds.frontends.numpyro.user_handlers import AsTheUserMeans
from bayesodds.targets.rounding import UNTESTED

_MOST_SEARCHED = 64
# Which arguments worked last time, by model and argument types. Only ever a first guess.
_remembered: dict[Any, frozenset[int]] = {}


@dataclass(frozen=True)
class Call:
    """`run(values)` calls the model with `values` in place of its traced arguments.

    `names` has the keyword of each value that is a whole argument, and None for a part of one.
    """

    run: Callable[[list[Any]], Any]
    values: list[Any]
    names: tuple[Any, ...]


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


def _first_to_run[T](
    run: Callable[[frozenset[int]], T], choices: list[frozenset[int]]
) -> tuple[T, frozenset[int]]:
    failures = []
    for choice in dict.fromkeys(choices):
        try:
            return run(choice), choice
        except BayesOddsError:
            raise
        except Exception as error:  # the model is the user's code and may raise anything
            failures.append((len(choice), error))
    # With the fewest arguments traced, the failure is least likely to be of our making.
    _, failure = min(
        failures, key=lambda pair: (isinstance(pair[1], jax.errors.JAXTypeError), pair[0])
    )
    reason = f"{type(failure).__name__}: {str(failure).strip()}"
    ours = (
        str(Path(__file__).parents[2]),
        sysconfig.get_path("purelib"),
        sysconfig.get_path("stdlib"),
    )
    frames = [
        f for f in traceback.extract_tb(failure.__traceback__) if not f.filename.startswith(ours)
    ]
    place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    raise ModelError(f"The model failed{place}. {reason}") from failure


def _code_of(function: Any, depth: int = 4) -> Any:
    """Return the function's code and that of the functions it wraps, as a decorator does."""
    wrapped = [getattr(function, name, None) for name in ("func", "fn")]
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # an empty cell
            wrapped.append(cell.cell_contents)
    inner = [_code_of(f, depth - 1) for f in wrapped if depth and callable(f)]
    return getattr(function, "__code__", type(function)), *inner


def trace_with_arguments[T](
    bound: BoundModel, trace: Callable[[Call], T], sketch: Callable[..., Any], *examples: Any
) -> T:
    """Return `trace(call)` with as many arguments traced as the model allows.

    A model may need some as plain values: a plate's size, say, or `np.unique(group)`. Or it may
    branch on an argument's type, which shows in `sketch(call, call.values, *examples)`.
    """
    edits = bound.edits
    paths, structure = jax.tree.flatten_with_path(
        (bound.hyperparameters, bound.data, edits.weights, bound.positional, edits.pinned)
    )
    leaves = [leaf for _, leaf in paths]
    names = [path[1].key if len(path) == 2 and path[0].idx < 3 else None for path, _ in paths]
    arrays = {i: _traceable(leaf, path[0].idx == 0) for i, (path, leaf) in enumerate(paths)}
    candidates = frozenset(i for i, array in arrays.items() if array is not None)

    def call_with(traced: frozenset[int], disguised: frozenset[int] = frozenset()) -> Call:
        # A scalar disguised as an array fails the tests of type that a tracer fails.
        order, fixed = sorted(traced), {i: np.asarray(arrays[i]) for i in disguised}

        def run(values: list[Any]) -> Any:
            replaced = fixed | dict(zip(order, values, strict=True))
            merged = [replaced.get(i, leaf) for i, leaf in enumerate(leaves)]
            hyperparameters, data, weights, positional, pinned = jax.tree.unflatten(
                structure, merged
            )
            model = AsTheUserMeans(bound.function)
            if any(edits):
                model = handlers.substitute(
                    model, substitute_fn=partial(edits.apply, pinned, weights)
                )
            with jax.named_scope(UNTESTED):
                return model(*positional, **data, **hyperparameters)

        return Call(run, [arrays[i] for i in order], tuple(names[i] for i in order))

    types = tuple(type(leaves[i]) for i in sorted(candidates))
    identity = (_code_of(bound.function), _code_of(trace), str(structure), candidates, types)
    if identity in _remembered:
        with suppress(Exception):
            return trace(call_with(_remembered[identity]))

    @cache
    def trace_signature_with(*choices: frozenset[int]) -> TraceSignature:
        call = call_with(*choices)
        return trace_signature(partial(sketch, call), call.values, *examples)

    scalars = sorted(i for i in candidates if isinstance(leaves[i], int | float))
    expected, plainest = _first_to_run(
        trace_signature_with, [frozenset(), candidates.difference(scalars), candidates]
    )

    def faithful(chosen: frozenset[int]) -> bool:
        with suppress(Exception):
            found = trace_signature_with(chosen)
            if found.structure != expected.structure:
                return False
            if not (new := chosen.intersection(scalars) - plainest):
                return True
            plain = trace_signature_with(chosen - new)
            disguised = trace_signature_with(chosen - new, new)
            return (
                found.integer_powers == plain.integer_powers and plain.numbers <= disguised.numbers
            )
        return False

    traced = plainest
    if faithful(candidates):
        traced = candidates
    # Untraced arrays cost no compilation later, as they become constants of the program.
    for more in [candidates.difference(scalars), *({i} for i in scalars[:_MOST_SEARCHED])]:
        traced = traced | more if faithful(traced | more) else traced
    # Summing a site out may need plain values that running forwards does not.
    integers = {i for i in scalars if isinstance(leaves[i], int)}
    result, _remembered[identity] = _first_to_run(
        lambda chosen: trace(call_with(chosen)), [traced, traced - integers, plainest]
    )
    return result
