"""A traced model whose named scalar arguments can be turned without tracing it again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.model.binding import BoundModel
from bayesodds.model.build import build_target
from bayesodds.model.density import log_terms
from bayesodds.model.program import Size
from bayesodds.model.routine import Routine
from bayesodds.model.target import Target, zero_if_nan

_STATIC = {"static": True}
Traced = TypeVar("Traced", Target, Routine)


def turned(traced: Traced, values: Mapping[str, Any]) -> Traced:
    """Return the target or routine with other values for the arguments that it names."""
    arguments = [
        values[name].astype(old.dtype) if name in values else old
        for name, old in zip(traced.names, traced.arguments, strict=True)
    ]
    return replace(traced, arguments=arguments)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dial:
    """The terms of a log joint. Those that are `moving` depend on the turned arguments."""

    terms: Routine
    moving: tuple[bool, ...] = field(metadata=_STATIC)
    size: Size = field(metadata=_STATIC)  # of the work that has to be done again for new values

    def log_moving(self, values: Mapping[str, Any], point: Array) -> Array:
        """Return the log joint at a point as written, less terms that the values cannot change."""
        terms = zip(turned(self.terms, values)(point), self.moving, strict=True)
        return zero_if_nan(sum((term for term, moves in terms if moves), jnp.zeros(())))


def trace_dial(bound: BoundModel, names: Collection[str]) -> tuple[Target, Dial, list[str]]:
    """Return the target, its dial, and the names that the model needs as plain Python values."""
    target = build_target(bound)
    terms = Routine.trace(bound, partial(log_terms, target.layout), jnp.zeros(target.dim))
    plain = [name for name in names if name not in target.names or name not in terms.names]
    moving, size = terms.program.reach(i for i, name in enumerate(terms.names) if name in names)
    return target, Dial(terms, moving if target.dim else (True,), size), plain
