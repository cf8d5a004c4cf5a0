"""The cheapest proposal: a Gaussian with heavy tails, fitted by matching moments."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesodds.inference.proposals.protocol import Scored, locate
from bayesodds.inference.proposals.tails import Tails
from bayesodds.numerics.arrays import Point, Scalar, Square, Vector
from bayesodds.targets.layout import Layout


class Gaussian(NamedTuple):
    """Implements `Proposal`. The covariance is `factor @ factor.T`, with that `log_volume`."""

    centre: Vector
    factor: Square
    unfactor: Square
    log_volume: Scalar
    tails: Tails | None = None

    def with_heavy_tails(self) -> Gaussian:
        dim = self.centre.shape[-1]
        return self._replace(tails=Tails.suited_to(dim, np.zeros(dim), 0.0))

    def forward(self, z: Point) -> tuple[Point, Scalar]:
        z, log_slopes = (z, 0.0) if self.tails is None else self.tails.forward(z)
        return self.centre + self.factor @ z, self.log_volume + log_slopes

    def inverse(self, point: Point) -> tuple[Point, Scalar]:
        z = self.unfactor @ (point - self.centre)
        z, log_slopes = (z, 0.0) if self.tails is None else self.tails.inverse(z)
        return z, self.log_volume + log_slopes

    def fitted(self, _: Layout, draws: Scored) -> Gaussian:
        """The draws' error for this Gaussian's own known moments is a control variate."""
        z = (draws.points - self.centre) @ self.unfactor.T
        own = -(z**2).sum(axis=1) / 2 - locate.function(self.with_heavy_tails(), draws.points)[1]
        weights = jax.nn.softmax(draws.log_weights) - jax.nn.softmax(own)
        mean = weights @ z
        covariance = jnp.eye(len(mean)) + (z.T * weights) @ z - jnp.outer(mean, mean)
        variances, axes = jnp.linalg.eigh(covariance)
        widths = jnp.sqrt(jnp.clip(variances, 0.2, 9.0))
        return Gaussian(
            self.centre + self.factor @ mean,
            self.factor @ (axes * widths),
            (axes / widths).T @ self.unfactor,
            self.log_volume + jnp.log(widths).sum(),
        )
