"""A traced model whose named scalar arguments can be turned without tracing it again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.frontends.binding import BoundModel
from bayesodds.frontends.numpyro.build import build_target
from bayesodds.frontends.numpyro.log_density import log_terms
from bayesodds.frontends.numpyro.traced_function import TracedFunction
from bayesodds.numerics.arrays import Point, Points, Scalar
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats
from bayesodds.targets.program import Size
from bayesodds.targets.target import Target, zero_if_nan

_STATIC = {"static": True}


def turned[Traced: (Target, TracedFunction)](traced: Traced, values: Mapping[str, Any]) -> Traced:
    """Return the target or traced function with other values for the arguments that it names."""
    arguments = [
        values[name].astype(old.dtype) if name in values else old
        for name, old in zip(traced.names, traced.arguments, strict=True)
    ]
    return replace(traced, arguments=arguments)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ParametricDensity:
    """The terms of a log joint, as functions of some named scalar arguments.

    Points are as the model is written.
    """

    terms: TracedFunction
    reads: tuple[tuple[str, ...], ...] = field(
        metadata=_STATIC
    )  # which of those each term depends on
    size: Size = field(metadata=_STATIC)  # of the work that has to be done again for new values
    moves_likelihood: bool = field(metadata=_STATIC)

    @property
    def moving(self) -> tuple[bool, ...]:
        return tuple(map(bool, self.reads))

    def log_terms_of(
        self, names: tuple[str, ...], values: Mapping[str, Any], point: Point
    ) -> Scalar:
        """Return the sum of the terms that depend on just these arguments."""
        terms = zip(turned(self.terms, values)(point), self.reads, strict=True)
        return zero_if_nan(sum((term for term, reads in terms if reads == names), jnp.zeros(())))

    def _sum(self, moving_only: bool, values: Mapping[str, Any], point: Point) -> Array:
        terms = zip(turned(self.terms, values)(point), self.moving, strict=True)
        return zero_if_nan(
            sum((term for term, moves in terms if moves or not moving_only), jnp.zeros(()))
        )

    def log_joint(self, values: Mapping[str, Any], point: Point) -> Array:
        return self._sum(False, values, point)

    def log_moving(self, values: Mapping[str, Any], point: Point) -> Array:
        """Return the log joint, less the terms that the values cannot change."""
        return self._sum(True, values, point)

    def _at(self, moving_only: bool, values: Mapping[str, Any], points: Points) -> Floats:
        function = partial(_at_points, self, moving_only, values)
        rows = points.reshape(-1, points.shape[-1])
        return in_batches(function, rows, self.terms.batch).reshape(points.shape[:-1])

    def joint_at(self, values: Mapping[str, Any], points: Points) -> Floats:
        """Like `log_joint`, for a NumPy array of points."""
        return self._at(False, values, points)

    def moving_at(self, values: Mapping[str, Any], points: Points) -> Floats:
        return self._at(True, values, points)


@compiled("full", static_argnums=1)
def _at_points(
    parametric: ParametricDensity, moving_only: bool, values: Mapping[str, Any], points: Array
) -> Array:
    return jax.vmap(
        partial(parametric.log_moving if moving_only else parametric.log_joint, values)
    )(points)


def trace_parametric_density(
    bound: BoundModel, names: Collection[str]
) -> tuple[Target, ParametricDensity, list[str]]:
    """Return the target, its terms, and the names that the model needs as plain Python values."""
    target = build_target(bound, varying=names)
    terms = TracedFunction.trace(bound, partial(log_terms, target.layout), jnp.zeros(target.dim))
    plain = [name for name in names if name not in target.names or name not in terms.names]
    moving, size = terms.program.reach(i for i, name in enumerate(terms.names) if name in names)
    each = {n: terms.program.reach([i])[0] for i, n in enumerate(terms.names) if n in names}
    reads = tuple(tuple(n for n in each if each[n][k]) for k in range(len(moving)))
    layout = target.layout
    if layout.discrete or not layout.latents:  # one term holds everything, so go by the work
        in_likelihood = size.cost > terms.program.measure().cost / 2
    else:
        in_likelihood = any(moving[layout.sites.index(site)] for site, _ in layout.observed)
    return target, ParametricDensity(terms, reads, size, in_likelihood), plain
