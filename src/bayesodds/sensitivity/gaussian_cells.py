"""Every cell in closed form, for a large model that is Gaussian in all its parameters."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.estimators.marginalised import marginal_problems
from bayesodds.estimators.problem import Problem
from bayesodds.inference.thresholds import DENSITY_ERROR, MOST_DOUBT
from bayesodds.numerics.weights import Floats
from bayesodds.targets.marginal.target import has_probes, probes_of
from bayesodds.targets.stack import Stack
from bayesodds.targets.target import Target


def _integrate(target: Target, probes: tuple[Array, ...]) -> Array:
    log_z, doubt = target.arguments[1].with_doubt(jnp.zeros(0))
    sound = has_probes(target, probes) & (doubt < MOST_DOUBT) & jnp.isfinite(log_z)
    return jnp.where(sound, jnp.stack([log_z, jnp.hypot(doubt, DENSITY_ERROR)]), jnp.nan)


def exact_cells(first: Problem, values: Mapping[str, np.ndarray]) -> Floats | None:
    """Return each cell's log Z and error, or NaN where the integral loses its digits.

    `first` is the problem at the first cell. Returns None if the model is of another kind.
    """
    if first.layout.by_coordinate("constrained").any():
        return None
    smaller = next(marginal_problems(first), None)
    if smaller is None or smaller.layout.dim or not smaller.is_exact:
        return None
    whole = smaller.marginal.whole
    traced = {name: column for name, column in values.items() if name in whole.names}
    if not traced or (stack := Stack.of(whole, traced)) is None:
        return None
    stack = Stack(smaller.marginal.target, stack.changed)
    probes = tuple(rows[0] for rows in stack[:1].map(probes_of, 1, ()))
    return np.asarray(stack.map(_integrate, 1, (probes,)))
