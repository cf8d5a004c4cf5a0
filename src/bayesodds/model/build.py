"""Trace a bound model into a target."""

import gc
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bayesodds.errors import InputError, ModelError
from bayesodds.model.arguments import Call, trace_with_arguments
from bayesodds.model.binding import BoundModel
from bayesodds.model.centring import Centring
from bayesodds.model.checks import Findings
from bayesodds.model.density import audit_enumeration, evaluate
from bayesodds.model.layout import Layout, run_forwards
from bayesodds.model.program import Program
from bayesodds.model.repairs import tracing
from bayesodds.model.rounding import may_cancel
from bayesodds.model.routine import Routine
from bayesodds.model.target import Target
from bayesodds.numerics.batches import batch_size

MAX_ARRAY_SIZE = 200_000_000
_truly_narrow: set[str] = set()


def _trace_target(call: Call) -> Target:
    layouts = []

    def forwards(arguments: list[Any], seed: Array) -> tuple[Array, Findings]:
        layout, point, findings = run_forwards(call, arguments, jax.random.key(seed), {})
        layouts.append(layout)
        return point, findings

    forwards_program = Program.trace(forwards, call.values, np.int64(0))
    (layout,) = layouts
    centring = Centring.as_written(layout.dim)
    density = Program.trace(
        partial(evaluate, call, layout), call.values, centring, np.zeros(layout.dim)
    )
    cost, largest, factorisation = density.measure()
    if largest > MAX_ARRAY_SIZE:
        raise InputError(
            f"One evaluation of the model makes an array of {largest:,} numbers; the limit is "
            f"{MAX_ARRAY_SIZE:,}. Discrete latents in a chain belong in numpyro's scan."
        )
    audit = None
    if layout.discrete:
        audit = Program.trace(
            partial(audit_enumeration, call, layout), call.values, np.zeros(layout.dim), np.int64(0)
        )
    arguments, centring = jax.device_put((call.values, centring))
    return Target(
        arguments,
        centring,
        density,
        forwards_program,
        audit,
        call.names,
        layout,
        cost + 50.0 * layout.dim + 50.0,
        batch_size(largest, factorisation),
        may_cancel=layout.fragile or may_cancel(density),
    )


def _sites_of(call: Call, arguments: list[Any]) -> OrderedDict[str, None]:
    """Return the names as the structure of a pytree."""
    return OrderedDict.fromkeys(run_forwards(call, arguments, jax.random.key(0), {})[0].sites)


def _without_stale_constants(trace: Callable[[], Target]) -> Target:
    """Trace again if JAX handed the model 32-bit copies of NumPy arrays that it closes over.

    JAX remembers such a copy by the array's identity, for as long as code traced with it lives.
    """
    try:
        target = trace()
        if not target.density.narrow or target.density.code.fingerprint in _truly_narrow:
            return target
    except ModelError as error:
        if "int32" not in str(error) and "float32" not in str(error):
            raise
    jax.clear_caches()
    gc.collect()
    target = trace()
    if target.density.narrow:
        _truly_narrow.add(target.density.code.fingerprint)
    return target


def build_target(bound: BoundModel, must_observe: bool = True) -> Target:
    """Trace the model. Nothing is compiled or evaluated yet."""
    with tracing():
        target = _without_stale_constants(
            partial(trace_with_arguments, bound, _trace_target, _sites_of)
        )
    has_arrays = any(np.ndim(leaf) for leaf in jax.tree.leaves(bound.data))
    if must_observe and has_arrays and not target.layout.observed:
        raise ModelError(
            "The model was given data but observes nothing. Give the outcome's numpyro.sample an "
            "obs= argument, and check that it is not None."
        )
    return target


def as_fitted(bound: BoundModel) -> Target:
    """Trace a fitted model again, and refuse one that is no longer the same."""
    target = build_target(bound, must_observe=False)
    if bound.snapshot is not None:
        bound.snapshot.check(target)
    return target


def flattener(bound: BoundModel, layout: Layout) -> Routine:
    """Return the map from values of all the continuous latents, by site name, to a flat point."""

    def flatten(call: Call, arguments: list[Any], values: dict[str, Array]) -> Array:
        return run_forwards(call, arguments, jax.random.key(0), values)[1]

    example = {latent.name: np.zeros(latent.shape) for latent in layout.latents}
    return Routine.trace(bound, flatten, example)
