"""Follow the gradient of a log Bayes factor to its highest point in a box."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bayesodds.frontends.numpyro.parametric_density import ParametricDensity
from bayesodds.inference.optimise import minimise
from bayesodds.numerics.batches import map_rows
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats, resample
from bayesodds.sensitivity.anchors import sampled_anchor
from bayesodds.sensitivity.box import Box
from bayesodds.sensitivity.closed_form import (
    FamilySolver,
    Formula,
    IntegralSolver,
    likelihood_formula,
)
from bayesodds.sensitivity.numerical import ModelSolver

_POINTS = 2048
_MOST_VARIANCE = 0.8  # of the log weights, past which a fit no longer speaks for a place
_MOST_FITS = 4
Sets = tuple[tuple[str, int], ...]  # each argument with the number of its axis


class Term(NamedTuple):
    """One model surface's part in the function to raise."""

    solver: FamilySolver | IntegralSolver | ModelSolver
    sign: int
    sets: Sets


def _exact(formula: Formula, values: Mapping[str, Array]) -> tuple[Array, Array]:
    return formula(values), jnp.zeros(())


def _reweighted(
    parametric: ParametricDensity, points: Array, offsets: Array, values: Mapping[str, Array]
) -> tuple[Array, Array]:
    """Return log Z less a constant, and a penalty for straying from the points' own place."""
    logs = map_rows(partial(parametric.log_moving, values), (points,), parametric.terms.batch)
    return jax.nn.logsumexp(logs - offsets), 100 * jax.nn.relu(
        jnp.var(logs - offsets) - _MOST_VARIANCE
    ) ** 2


def _near(term: Term, place: Floats, rng: np.random.Generator) -> Partial | None:
    """Return the term as a smooth function that is good near `place`."""
    solver = term.solver
    if isinstance(solver, FamilySolver):
        return Partial(_exact, solver.formula)
    if isinstance(solver, IntegralSolver):  # it has no gradient
        return None
    if solver.exact:
        return Partial(_exact, likelihood_formula(solver.parametric))
    values = {name: place[axis] for name, axis in term.sets}
    if (anchor := sampled_anchor(solver.problem(values, rng))) is None:
        return None
    points = np.concatenate(anchor.points)[resample(anchor.log_weights, _POINTS, rng)]
    return Partial(
        _reweighted, solver.parametric, points, solver.parametric.moving_at(values, points)
    )


@compiled("full", static_argnums=0)
def _ascend(
    sets: tuple[Sets, ...], functions: list[Partial], signs: Array, box: Box, start: Array
) -> tuple[Array, Array, Array]:
    """Return the best place in the unit box that the functions lead to, its gain and penalty."""

    def height(unit: Array) -> tuple[Array, Array]:
        place = box.at(unit, jnp)
        parts = [
            f({name: place[axis] for name, axis in own})
            for f, own in zip(functions, sets, strict=True)
        ]
        values, penalties = map(jnp.stack, zip(*parts, strict=True))
        return signs @ values, penalties.sum()

    def loss(angles: Array) -> Array:
        value, penalty = height(jnp.sin(angles) ** 2)
        return penalty - value

    # On a face of the box the slope in the angle is 0, so start a little inside.
    angles, _ = minimise(loss, jnp.arcsin(jnp.sqrt(jnp.clip(start, 1e-3, 1 - 1e-3))), 80, 1e-13)
    end = jnp.sin(angles) ** 2
    end = jnp.where(jnp.abs(end - jnp.round(end)) < 1e-7, jnp.round(end), end)
    (before, after), (_, penalty) = jax.lax.map(height, jnp.stack([start, end]))
    return end, after - before, penalty


def climb(
    terms: list[Term], box: Box, start: Floats, streams: list[np.random.Generator]
) -> tuple[Floats, float, bool]:
    """Return the place that `start` leads to, how much higher it is, and whether it is the top.

    Fits follow the climb.
    """
    unit, total = start, 0.0
    signs, sets = np.array([float(term.sign) for term in terms]), tuple(term.sets for term in terms)
    for _ in range(_MOST_FITS):
        functions: list[Any] = [
            _near(t, box.at(unit), rng) for t, rng in zip(terms, streams, strict=True)
        ]
        if None in functions:
            break
        end, gain, penalty = jax.device_get(_ascend(sets, functions, signs, box, unit))
        if not (penalty < 1 and np.isfinite(gain)):
            break
        if gain > 0:
            unit, total = end, total + float(gain)
        if gain < 0.01 and penalty == 0:
            return unit, total, True
    return unit, total, False
