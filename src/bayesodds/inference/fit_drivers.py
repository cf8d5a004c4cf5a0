"""Fit the drivers' part of a transport by penalised maximum likelihood, with optax."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bayesodds.inference.features import features_of, orthonormaliser
from bayesodds.inference.optimise import minimise
from bayesodds.inference.transport import Drivers, Shape, invert_triangle, triangle
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats

_ROWS = 2048  # fixed, so that one compiled fit serves every model with as many drivers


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
    bases, masks = (
        (np.zeros((_ROWS, n)) for n in sizes),
        (np.zeros((n, count), bool) for n in sizes),
    )
    _maximise.ahead(np.zeros((_ROWS, count)), np.zeros(_ROWS), (*bases,), (*masks,), np.float64(1))


def fit_drivers(points: Floats, weights: Floats, size: float) -> Drivers:
    """Fit to weighted draws that are worth `size` independent ones."""
    centre = weights @ points
    factor = triangle(((points - centre) * np.sqrt(weights)[:, None]).T)
    unfactor = invert_triangle(factor)
    rows = np.linspace(0, len(points), _ROWS, endpoint=False).astype(int)
    # A repeated row shares its weight among its copies.
    weights = weights[rows] / np.bincount(rows)[rows]
    weights /= weights.sum()
    v = (points[rows] - centre) @ unfactor.T
    features = features_of(len(centre))
    values = features(v)

    # Sorted by their last driver, the features that a driver may use stay so when orthonormalised.
    changes, masks = [], []
    for used in (len(features.last), features.scale_count):
        order = np.argsort(features.last[:used], kind="stable")
        changes.append(orthonormaliser(values[:, order], weights, ridge=0.03)[np.argsort(order)])
        masks.append(features.last[order, None] < np.arange(len(centre)))
    bases = tuple(values[:, : len(change)] @ change for change in changes)
    noise = np.float64(min(size, _ROWS) ** -0.5)
    mean, log_scale, shape = jax.device_get(_maximise(v, weights, bases, tuple(masks), noise))
    return Drivers(centre, factor, unfactor, changes[0] @ mean, changes[1] @ log_scale, shape)
