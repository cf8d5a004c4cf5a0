"""The main proposal: a triangular transport map from standard normals (Marzouk et al., 2016).

A few global parameters come first, each given those before it. The local ones are Gaussian given
the globals, with means and scales that follow them, and are then slightly skewed. That is the shape
of a hierarchical posterior.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from bayesodds.inference.proposals.features import features_of
from bayesodds.inference.proposals.fit import fit_parts
from bayesodds.inference.proposals.parts import Globals, Locals, Shape, can_be_global, global_count
from bayesodds.inference.proposals.protocol import Scored, draw
from bayesodds.inference.proposals.tails import Tails
from bayesodds.numerics.arrays import (
    Point,
    Rows,
    Scalar,
    Square,
    Vector,
    invert_triangle,
    namespace,
    triangle,
)
from bayesodds.numerics.batches import batch_size
from bayesodds.numerics.low_rank import Factor, LowRank, log_determinant
from bayesodds.targets.layout import Layout


class Transport(NamedTuple):
    """Implements `Proposal`. `order` lists the coordinates, globals first."""

    order: Int[Any, " dim"]
    unorder: Int[Any, " dim"]
    globals: Globals
    locals: Locals
    log_volume: Scalar
    tails: Tails | None = None

    def with_heavy_tails(self) -> Transport:
        xp = namespace(self.order)
        scaling = xp.linalg.norm(self.globals.log_scale[1:], axis=0)
        distortions = xp.concatenate(
            [xp.hypot(*self.globals.shape) + scaling, xp.hypot(*self.locals.shape)]
        )
        funnelling = xp.linalg.norm(self.locals.log_scale[1:], axis=0).max(initial=0.0)
        return self._replace(
            tails=Tails.suited_to(len(self.globals.centre), distortions, funnelling)
        )

    def _conditional(self, part: Globals | Locals, v: Array) -> tuple[Array, Array]:
        features = features_of(len(v))
        values = features(v)
        return values @ part.mean, values[: features.scale_count] @ part.log_scale

    def forward(self, z: Point) -> tuple[Point, Scalar]:
        globals_, locals_, count = self.globals, self.locals, len(self.globals.centre)
        log_jacobian = self.log_volume
        if self.tails is not None:
            z, log_stretch = self.tails.forward(z)
            log_jacobian += log_stretch
        shaped, log_slopes = globals_.shape.forward(z[:count])

        def next_global(v: Array, turn: Array) -> tuple[Array, Array]:
            mean, log_scale = self._conditional(globals_, v)
            return v + turn * (mean @ turn + jnp.exp(log_scale @ turn) * shaped), log_scale @ turn

        v, log_scales = jax.lax.scan(next_global, jnp.zeros(count), jnp.eye(count))
        mean, log_scale = self._conditional(locals_, v)
        others, other_log_slopes = locals_.shape.forward(z[count:])
        others = mean + locals_.factor @ (jnp.exp(log_scale) * (locals_.offset + others))
        point = jnp.concatenate([globals_.centre + globals_.factor @ v, others])
        log_jacobian += (log_slopes + log_scales).sum() + (log_scale + other_log_slopes).sum()
        return point[self.unorder], log_jacobian

    def inverse(self, point: Point) -> tuple[Point, Scalar]:
        globals_, locals_, count = self.globals, self.locals, len(self.globals.centre)
        point = point[self.order]
        v = globals_.unfactor @ (point[:count] - globals_.centre)
        mean, log_scales = self._conditional(globals_, v)
        first, log_slopes = globals_.shape.inverse((v - mean) * jnp.exp(-log_scales))
        mean, log_scale = self._conditional(locals_, v)
        others = locals_.unfactor @ (point[count:] - mean) * jnp.exp(-log_scale) - locals_.offset
        others, other_log_slopes = locals_.shape.inverse(others)
        z = jnp.concatenate([first, others])
        log_jacobian = (
            self.log_volume + (log_slopes + log_scales).sum() + (log_scale + other_log_slopes).sum()
        )
        if self.tails is not None:
            z, log_stretch = self.tails.inverse(z)
            log_jacobian += log_stretch
        return z, log_jacobian

    def fitted(self, layout: Layout, draws: Scored) -> Transport:
        """Draws that are too few or degenerate leave the transport as it is."""
        parts = fit_parts(layout, draws, draws, worth=1.0)
        return self if parts is None else assemble(*parts)

    def global_normals(self, normals: Rows) -> Rows:
        """Return the columns that set the global parameters."""
        return normals[:, : len(self.globals.centre)]


def assemble(order: np.ndarray, globals_: Globals, locals_: Locals) -> Transport:
    """Join the two parts."""
    xp = namespace(globals_.factor)
    log_volume = log_determinant(globals_.factor) + log_determinant(locals_.factor)
    return Transport(xp.asarray(order), xp.argsort(order), globals_, locals_, log_volume)


def _blocks(factor: Factor, first: np.ndarray, others: np.ndarray) -> tuple[Square, Rows, Factor]:
    """Return the blocks of a factor of the same covariance that has the `first` on their own."""
    if isinstance(factor, LowRank):
        rows = factor[first]
        slopes = invert_triangle(lower := triangle(rows)) @ rows @ factor.T
        return lower, slopes[:, others], factor.given_the_others(others)
    count, lower = len(first), triangle(factor[np.concatenate([first, others])])
    return lower[:count, :count], lower[count:, :count].T, lower[count:, count:]


def gaussian(layout: Layout, centre: Vector, factor: Factor) -> Transport:
    """Return the transport to a Gaussian with covariance `factor @ factor.T`."""
    count, xp = global_count(layout), namespace(centre, factor)
    order = np.argsort(~can_be_global(layout), kind="stable")
    features, centre = features_of(count), centre[order]
    top, slopes, rest = _blocks(factor, order[:count], order[count:])

    def plain(block: Factor, size: int) -> dict[str, Any]:
        return {
            "factor": block,
            "unfactor": block.inverse if isinstance(block, LowRank) else invert_triangle(block),
            "mean": np.zeros((len(features.last), size)),
            "log_scale": np.zeros((features.scale_count, size)),
            "shape": Shape(np.zeros(size), np.zeros(size)),
        }

    globals_ = Globals(centre=centre[:count], **plain(top, count))
    locals_ = Locals(offset=np.zeros(len(centre) - count), **plain(rest, len(centre) - count))
    mean = xp.vstack([centre[count:], locals_.mean[1:-count], slopes])
    return assemble(order, globals_, locals_._replace(mean=mean))


def compile_ahead(layout: Layout) -> None:
    if not layout.dense:  # compiling is a small part of so large a job
        return
    example = gaussian(layout, np.zeros(layout.dim), np.eye(layout.dim)).with_heavy_tails()
    draw.ahead(jax.device_put(example), np.zeros((batch_size(layout.dim), layout.dim)))
