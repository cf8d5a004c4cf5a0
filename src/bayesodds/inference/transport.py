"""The proposal: an invertible map from standard normals to the model's coordinates.

A few coordinates, the drivers, come first, each given those before it. The rest are Gaussian
given the drivers, with means and scales that follow them, and then slightly skewed. That is the
shape of a hierarchical posterior, whose drivers are the top-level parameters.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from bayesodds.inference.features import features_of
from bayesodds.inference.tails import Tails
from bayesodds.model.layout import Layout
from bayesodds.numerics.batches import batch_size, in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.weights import Floats

SHAPE_WIDTH = 2.0
MOST_DRIVERS = 6


def can_drive(layout: Layout) -> np.ndarray:
    """Return which coordinates look top-level: those of small sites, other than the largest.

    Group-level coordinates must follow the drivers, as only that fit can trace a narrow ridge.
    """
    sizes = layout.by_coordinate("size")
    return sizes <= np.clip(sizes.max() - 1, 2, 6)


def driver_count(layout: Layout) -> int:
    return int(np.clip(can_drive(layout).sum(), 1, 4 if layout.dim < 16 else MOST_DRIVERS))


class Shape(NamedTuple):
    """Jones and Pewsey's sinh-arcsinh map, with slope 1 at 0. Zeros make it the identity."""

    skew: Any
    log_tail: Any

    def forward(self, z: Array) -> tuple[Array, Array]:
        """Return the image and the log slopes."""
        tail, ratio = jnp.exp(self.log_tail), z / SHAPE_WIDTH
        root = jnp.sqrt(1 + ratio**2)
        grown = jnp.exp(tail * jnp.log(ratio + root) + self.skew)
        sinh, cosh = (grown - 1 / grown) / 2, (grown + 1 / grown) / 2
        image = SHAPE_WIDTH * (sinh - jnp.sinh(self.skew)) / (tail * jnp.cosh(self.skew))
        return image, jnp.log(cosh / (root * jnp.cosh(self.skew)))

    def inverse(self, image: Array) -> tuple[Array, Array]:
        """Return the origin and the log slopes of `forward` there."""
        tail = jnp.exp(self.log_tail)
        sinh = image * tail * jnp.cosh(self.skew) / SHAPE_WIDTH + jnp.sinh(self.skew)
        ratio = jnp.sinh((jnp.arcsinh(sinh) - self.skew) / tail)
        slope_squared = (1 + sinh**2) / ((1 + ratio**2) * jnp.cosh(self.skew) ** 2)
        return SHAPE_WIDTH * ratio, jnp.log(slope_squared) / 2


class Drivers(NamedTuple):
    """x = centre + factor v, where v_j = mean_j(v) + scale_j(v) shape(z_j) looks only backwards."""

    centre: Any
    factor: Any
    unfactor: Any
    mean: Any
    log_scale: Any
    shape: Shape


class Rest(NamedTuple):
    """x = mean(v) + factor (scale(v) (offset + shape(z)))."""

    mean: Any
    factor: Any
    unfactor: Any
    log_scale: Any
    offset: Any
    shape: Shape


class Transport(NamedTuple):
    """`order` lists the model's coordinates, drivers first; `log_volume` is of both factors."""

    order: Any
    unorder: Any
    drivers: Drivers
    rest: Rest
    log_volume: Any
    tails: Tails | None = None

    def with_heavy_tails(self) -> "Transport":
        """Return the transport to use as a proposal."""
        scaling = np.linalg.norm(self.drivers.log_scale[1:], axis=0)
        distortions = np.concatenate(
            [np.hypot(*self.drivers.shape) + scaling, np.hypot(*self.rest.shape)]
        )
        funnelling = np.linalg.norm(self.rest.log_scale[1:], axis=0).max(initial=0.0)
        return self._replace(
            tails=Tails.suited_to(len(self.drivers.centre), distortions, funnelling)
        )

    def _conditional(self, part: Drivers | Rest, v: Array) -> tuple[Array, Array]:
        features = features_of(len(v))
        values = features(v, jnp)
        return values @ part.mean, values[: features.scale_count] @ part.log_scale

    def forward(self, z: Array) -> tuple[Array, Array]:
        """Return the point for one vector of normals, and the log Jacobian."""
        drivers, rest, count = self.drivers, self.rest, len(self.drivers.centre)
        log_jacobian = self.log_volume
        if self.tails is not None:
            z, log_stretch = self.tails.forward(z)
            log_jacobian += log_stretch
        shaped, log_slopes = drivers.shape.forward(z[:count])

        def next_driver(v: Array, turn: Array) -> tuple[Array, Array]:
            mean, log_scale = self._conditional(drivers, v)
            return v + turn * (mean @ turn + jnp.exp(log_scale @ turn) * shaped), log_scale @ turn

        v, log_scales = jax.lax.scan(next_driver, jnp.zeros(count), jnp.eye(count))
        mean, log_scale = self._conditional(rest, v)
        others, other_log_slopes = rest.shape.forward(z[count:])
        others = mean + rest.factor @ (jnp.exp(log_scale) * (rest.offset + others))
        point = jnp.concatenate([drivers.centre + drivers.factor @ v, others])
        log_jacobian += (log_slopes + log_scales).sum() + (log_scale + other_log_slopes).sum()
        return point[self.unorder], log_jacobian

    def inverse(self, point: Array) -> tuple[Array, Array]:
        """Return the normals for one point, and the log Jacobian of `forward` there."""
        drivers, rest, count = self.drivers, self.rest, len(self.drivers.centre)
        point = point[self.order]
        v = drivers.unfactor @ (point[:count] - drivers.centre)
        mean, log_scales = self._conditional(drivers, v)
        first, log_slopes = drivers.shape.inverse((v - mean) * jnp.exp(-log_scales))
        mean, log_scale = self._conditional(rest, v)
        others = rest.unfactor @ (point[count:] - mean) * jnp.exp(-log_scale) - rest.offset
        others, other_log_slopes = rest.shape.inverse(others)
        z = jnp.concatenate([first, others])
        log_jacobian = (
            self.log_volume + (log_slopes + log_scales).sum() + (log_scale + other_log_slopes).sum()
        )
        if self.tails is not None:
            z, log_stretch = self.tails.inverse(z)
            log_jacobian += log_stretch
        return z, log_jacobian

    def push(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return the points for rows of normals, and the proposal's log density at each."""
        return in_batches(
            partial(_push, jax.device_put(self)), normals, batch_size(len(self.order))
        )

    def pull(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the normals for rows of points, and the proposal's log density at each."""
        return in_batches(partial(_pull, jax.device_put(self)), points, batch_size(len(self.order)))


def proposal_density(normals: Array, log_jacobian: Array) -> Array:
    """Return the log density of the point that a transport makes of these normals."""
    value = -(normals**2 + np.log(2 * np.pi)).sum(axis=-1) / 2 - log_jacobian
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)


@compiled("quick")
def _push(transport: Transport, normals: Array) -> tuple[Array, Array]:
    points, log_jacobian = jax.vmap(transport.forward)(normals)
    return points, proposal_density(normals, log_jacobian)


@compiled("quick")
def _pull(transport: Transport, points: Array) -> tuple[Array, Array]:
    normals, log_jacobian = jax.vmap(transport.inverse)(points)
    return normals, proposal_density(normals, log_jacobian)


def assemble(order: np.ndarray, drivers: Drivers, rest: Rest) -> Transport:
    """Join the two parts."""
    log_volume = sum(np.linalg.slogdet(part.factor)[1] for part in (drivers, rest))
    return Transport(order, np.argsort(order), drivers, rest, np.float64(log_volume))


def triangle(factor: Floats) -> Floats:
    """Return the Cholesky factor of `factor @ factor.T`, without squaring its condition number."""
    lower = np.matrix_transpose(np.linalg.qr(factor.mT, mode="r"))
    return lower * np.where(np.linalg.diagonal(lower) < 0, -1.0, 1.0)[..., None, :]


def invert_triangle(lower: Floats) -> Floats:
    return solve_triangular(lower, np.eye(len(lower)), lower=True)


def gaussian(layout: Layout, centre: Floats, factor: Floats) -> Transport:
    """Return the transport to a Gaussian with covariance `factor @ factor.T`."""
    count = driver_count(layout)
    order = np.argsort(~can_drive(layout), kind="stable")
    features, centre, lower = features_of(count), centre[order], triangle(factor[order])

    def plain(block: Floats) -> dict[str, Any]:
        size = len(block)
        return {
            "factor": block,
            "unfactor": invert_triangle(block),
            "mean": np.zeros((len(features.last), size)),
            "log_scale": np.zeros((features.scale_count, size)),
            "shape": Shape(np.zeros(size), np.zeros(size)),
        }

    drivers = Drivers(centre=centre[:count], **plain(lower[:count, :count]))
    rest = Rest(offset=np.zeros(len(centre) - count), **plain(lower[count:, count:]))
    rest.mean[0], rest.mean[-count:] = centre[count:], lower[count:, :count].T
    return assemble(order, drivers, rest)


def compile_ahead(layout: Layout) -> None:
    example = gaussian(layout, np.zeros(layout.dim), np.eye(layout.dim)).with_heavy_tails()
    _push.ahead(jax.device_put(example), np.zeros((batch_size(layout.dim), layout.dim)))
