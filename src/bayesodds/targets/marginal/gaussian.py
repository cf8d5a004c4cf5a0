"""Integrate out, exactly, local parameters in which the log density is quadratic.

With n of them, their precision H and their mean m, which is one Newton step from anywhere,

    log integral = f(m) + n/2 log(2 pi) - 1/2 log det H.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from bayesodds.numerics.arrays import Scalar, Vector
from bayesodds.numerics.sparse_cholesky import Factor, relative_error
from bayesodds.numerics.splitmix import random_uniforms
from bayesodds.targets.marginal.conditional import Conditional, total
from bayesodds.targets.marginal.integral import LOG_ROOT_TWO_PI, LOST, LocalDraws


class GaussianIntegral(NamedTuple):
    """Implements `Integral`."""

    conditional: Conditional

    @property
    def cost(self) -> float:
        return self.conditional.cost

    def _solve(self, globals_: Vector) -> tuple[Vector, Factor, Scalar, Scalar]:
        """Return the mean, the precision's factor, the log density there, and the error."""
        conditional, origin = self.conditional, jnp.zeros(self.conditional.dim)
        terms = conditional.given(globals_)
        precision = conditional.precision(terms, origin)
        factor = Factor.of(conditional.plan, precision)
        # The density is level at its peak, so neither an error nor a move of the mean changes it.
        mean = jax.lax.stop_gradient(factor.solve(jax.grad(lambda x: total(terms(x)))(origin)))
        return mean, factor, total(terms(mean)), relative_error(factor, precision)

    def with_doubt(self, globals_: Vector) -> tuple[Scalar, Scalar]:
        """Return the log integral, and about how far rounding may have moved it."""
        mean, factor, peak, error = self._solve(globals_)
        return peak + len(mean) * LOG_ROOT_TWO_PI - factor.log_determinant() / 2, error

    def log_integral(self, globals_: Vector) -> Scalar:
        value, doubt = self.with_doubt(globals_)
        return jnp.where(doubt < LOST, value, -jnp.inf)

    def draw(self, globals_: Vector, seed: Array, count: int) -> LocalDraws:
        mean, factor, peak, error = self._solve(globals_)
        normals = ndtri(random_uniforms(seed, (count, len(mean))))
        return LocalDraws(
            mean + jax.vmap(factor.colour)(normals), peak - (normals**2).sum(axis=1) / 2, error
        )
