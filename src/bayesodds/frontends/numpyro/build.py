"""Trace a bound model into a target."""

import gc
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bayesodds.errors import ModelError
from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.arguments import Call, trace_with_arguments
from bayesodds.frontends.numpyro.densities.repairs import tracing
from bayesodds.frontends.numpyro.forward_run import run_forwards
from bayesodds.frontends.numpyro.log_density import audit_enumeration, evaluate
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.numerics import splitmix
from bayesodds.targets.findings import Findings
from bayesodds.targets.layout import Layout
from bayesodds.targets.program import Program
from bayesodds.targets.target import Target

_truly_narrow: set[str] = set()


def _trace_target(call: Call) -> Target:
    layouts = []

    def forwards(arguments: list[Any], seed: Array) -> tuple[Array, Findings]:
        layout, point, findings = run_forwards(call, arguments, splitmix.key(seed), {})
        layouts.append(layout)
        return point, findings

    forwards_program = Program.trace(forwards, call.values, np.int64(0))
    (layout,) = layouts
    density = partial(evaluate, call, layout)
    target = Target.trace(density, forwards_program, layout, call.values, call.names)
    if not layout.discrete:
        return target
    audit = partial(audit_enumeration, call, layout)
    return replace(
        target, audit=Program.trace(audit, call.values, np.zeros(layout.dim), np.int64(0))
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


def build_target(
    bound: BoundModel, must_observe: bool = True, varying: Collection[str] = ()
) -> Target:
    """Trace the model, so that its `varying` arguments can be given other values."""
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
    return target.factorised(varying)


def as_fitted(bound: BoundModel) -> Target:
    """Trace a fitted model again, and refuse one that is no longer the same."""
    target = build_target(bound, must_observe=False)
    if bound.snapshot is not None:
        bound.snapshot.check(target)
    return target


def flattener(bound: BoundModel, layout: Layout) -> TracedFunction:
    """Return the map from values of all the continuous latents, by site name, to a flat point."""

    def flatten(call: Call, arguments: list[Any], values: dict[str, Array]) -> Array:
        return run_forwards(call, arguments, jax.random.key(0), values)[1]

    example = {latent.name: np.zeros(latent.shape) for latent in layout.latents}
    return TracedFunction.trace(bound, flatten, example)
