"""Fit the globals' part of a transport by penalised maximum likelihood."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.inference.optimise import minimise, minimise_each
from bayesodds.inference.proposals.features import features_of, orthonormaliser
from bayesodds.inference.proposals.parts import Globals, Shape
from bayesodds.numerics.arrays import (
    PerDraw,
    Points,
    Rows,
    Vector,
    invert_triangle,
    namespace,
    triangle,
)
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats

_ROWS = 2048  # fixed, so that one compiled fit serves every model with as many globals
_STEPS, _TOLERANCE = 40, 2e-4


class _Sample(NamedTuple):
    """Standardised draws, and for the means and the scales a basis and which of it each may use."""

    v: Rows
    weights: PerDraw
    bases: tuple[Rows, ...]
    masks: tuple[np.ndarray, ...]
    noise: Any

    @property
    def zeros(self) -> np.ndarray:
        """The coefficients of a standard normal, flat."""
        return np.zeros(sum(mask.size for mask in self.masks) + 2 * self.v.shape[1])

    def unpack(self, flat: Vector) -> tuple[Rows, Rows, Shape]:
        xp, (means, scales) = namespace(flat), self.masks
        rows = flat.reshape(-1, self.v.shape[1])
        # The divisors even out the curvature; tanh keeps a few stray draws from ruling the tails.
        mean, log_scale = rows[: len(means)] * means, rows[len(means) : -2] * scales / 1.4
        return mean, log_scale, Shape(*xp.tanh(1.5 * rows[-2:]))

    def loss(self, flat: Array) -> Array:
        mean, log_scale, shape = self.unpack(flat)
        log_scales = self.bases[1] @ log_scale
        standard = (self.v - self.bases[0] @ mean) * jnp.exp(-log_scales)
        z, log_slopes = jax.vmap(shape.inverse)(standard)
        # A smooth lasso removes the terms that are only sampling noise.
        penalty = self.noise * jnp.sqrt(flat**2 + self.noise**2 / 4).sum()
        return self.weights @ (z**2 / 2 + log_slopes + log_scales).sum(axis=1) + penalty


@compiled("least")
def _slope(sample: _Sample, flat: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(sample.loss)(flat)


def _minimise_on_the_host(sample: _Sample) -> Vector:
    """The optimiser's loop would take longer to compile than its loss."""
    placed = jax.device_put(sample)

    def losses(_: np.ndarray, rows: Points) -> tuple[Floats, Points]:
        value, gradient = jax.device_get(_slope(placed, rows[0]))
        return value[None], gradient[None]

    return minimise_each(losses, sample.zeros[None], _STEPS, _TOLERANCE)[0][0]


def compile_ahead(count: int) -> None:
    sizes = len(features_of(count).last), features_of(count).scale_count
    bases = tuple(np.zeros((_ROWS, n)) for n in sizes)
    masks = tuple(np.zeros((n, count), bool) for n in sizes)
    sample = _Sample(np.zeros((_ROWS, count)), np.zeros(_ROWS), bases, masks, np.float64(1))
    _slope.ahead(jax.device_put(sample), sample.zeros)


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
    sample = _Sample(v, weights, bases, tuple(masks), xp.minimum(size, len(v)) ** -0.5)
    mean, log_scale, shape = sample.unpack(
        _minimise_on_the_host(sample)
        if xp is np
        else minimise(sample.loss, jnp.asarray(sample.zeros), _STEPS, _TOLERANCE)[0]
    )
    return Globals(centre, factor, unfactor, changes[0] @ mean, changes[1] @ log_scale, shape)
