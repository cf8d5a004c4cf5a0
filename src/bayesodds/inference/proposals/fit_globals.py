"""Fit the globals' part of a transport by penalised maximum likelihood, with optax."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bayesodds.inference.optimise import minimise
from bayesodds.inference.proposals.features import features_of, orthonormaliser
from bayesodds.inference.proposals.parts import Globals, Shape
from bayesodds.numerics.arrays import PerDraw, Rows, invert_triangle, namespace, triangle
from bayesodds.numerics.compiling import compiled

_ROWS = 2048  # fixed, so that one compiled fit serves every model with as many globals


@compiled("least")
def _maximise(
    v: Array, weights: Array, bases: tuple[Array, Array], masks: tuple[Array, Array], noise: Array
) -> tuple[Array, Array, Shape]:
    count = v.shape[1]
    zeros, unravel = ravel_pytree(
        (jnp.zeros(masks[0].shape), jnp.zeros(masks[1].shape), jnp.zeros((2, count)))
    )

    def unpack(flat: Array) -> tuple[Array, Array, Shape]:
        mean, log_scale, shape = unravel(flat)
        # The divisors even out the curvature; tanh keeps a few stray draws from ruling the tails.
        return mean * masks[0], log_scale * masks[1] / 1.4, Shape(*jnp.tanh(1.5 * shape))

    def loss(flat: Array) -> Array:
        mean, log_scale, shape = unpack(flat)
        log_scales = bases[1] @ log_scale
        z, log_slopes = jax.vmap(shape.inverse)((v - bases[0] @ mean) * jnp.exp(-log_scales))
        # A smooth lasso removes the terms that are only sampling noise.
        penalty = noise * jnp.sqrt(flat**2 + noise**2 / 4).sum()
        return weights @ (z**2 / 2 + log_slopes + log_scales).sum(axis=1) + penalty

    return unpack(minimise(loss, zeros, most_steps=40, tolerance=2e-4)[0])


def compile_ahead(count: int) -> None:
    sizes = len(features_of(count).last), features_of(count).scale_count
    bases = (np.zeros((_ROWS, n)) for n in sizes)
    masks = (np.zeros((n, count), bool) for n in sizes)
    _maximise.ahead(np.zeros((_ROWS, count)), np.zeros(_ROWS), (*bases,), (*masks,), np.float64(1))


def fit_globals(points: Rows, weights: PerDraw, size: Any) -> Globals:
    """Fit to weighted draws that are worth `size` independent ones."""
    xp, centre = namespace(points), weights @ points
    factor = triangle(((points - centre) * xp.sqrt(weights)[:, None]).T)
    unfactor = invert_triangle(factor)
    if xp is np:  # a repeated row shares its weight among its copies
        rows = np.linspace(0, len(points), _ROWS, endpoint=False).astype(int)
        points, weights = points[rows], weights[rows] / np.bincount(rows)[rows]
    v, weights = (points - centre) @ unfactor.T, weights / weights.sum()
    features = features_of(len(centre))
    values = features(v)

    # Sorted by their last global, the features that a global may use stay so when orthonormalised.
    changes, masks = [], []
    for used in (len(features.last), features.scale_count):
        order = np.argsort(features.last[:used], kind="stable")
        changes.append(orthonormaliser(values[:, order], weights, ridge=0.03)[np.argsort(order)])
        masks.append(features.last[order, None] < np.arange(len(centre)))
    bases = tuple(values[:, : len(change)] @ change for change in changes)
    given = v, weights, bases, tuple(masks), xp.minimum(size, len(v)) ** -0.5
    mean, log_scale, shape = (
        jax.device_get(_maximise(*given)) if xp is np else _maximise.function(*given)
    )
    return Globals(centre, factor, unfactor, changes[0] @ mean, changes[1] @ log_scale, shape)
