"""Each NumPyro model, by name, as nested samplers want it, in either NumPy or JAX.

The densities are written out because those of scipy.stats cost far more a call.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

# A map from the unit cube to the parameters, and the log likelihood of the parameters.
CubeModel = tuple[Callable[[Any], Any], Callable[[Any], Any]]


@dataclass(frozen=True)
class CubeModels:
    xp: ModuleType  # numpy or jax.numpy
    special: ModuleType  # the scipy.special that goes with it
    gamma_quantile: Callable[[Any, Any], Any]  # which JAX's lacks

    def poisson(self, x: Any, y: Any) -> CubeModel:
        log_poisson = self._log_poisson(y)
        return lambda u: 2 * self.special.ndtri(u), lambda p: log_poisson(p[0] + p[1] * x)

    def logistic(self, x: Any, y: Any) -> CubeModel:
        against = (1 - 2 * y)[:, None] * x
        return (
            lambda u: 10 * self.special.ndtri(u),
            lambda beta: -self.xp.logaddexp(0, against @ beta).sum(),
        )

    def centred(self, group: Any, y: Any, noise: Any, groups: int) -> CubeModel:
        def transform(u: Any) -> Any:
            return self._levels(5 * self.special.ndtri(u[:1]), self._half_cauchy(u[1:2], 5), u[2:])

        return transform, lambda p: self._log_normal(y, p[2:][group], noise)

    # A map from the cube is non-centred by nature, so the two forms are one.
    noncentred = centred

    def linear(self, x: Any, y: Any) -> CubeModel:
        def transform(u: Any) -> Any:
            return self.xp.concatenate([self._half_normal(u[:1], 2), self.special.ndtri(u[1:])])

        return transform, lambda p: self._log_normal(y, x @ p[1:], p[0])

    def logit_normal(self, trials: Any, y: Any) -> CubeModel:
        ways = sum(math.log(math.comb(*pair)) for pair in zip(trials, y, strict=True))

        def transform(u: Any) -> Any:
            mu = 1.5 * self.special.ndtri(u[:1])
            return self._levels(mu, self._half_normal(u[1:2], 1), u[2:])

        return transform, lambda p: ways + y @ p[2:] - trials @ self.xp.logaddexp(0, p[2:])

    def random_walk(self, y: Any) -> CubeModel:
        def transform(u: Any) -> Any:
            scales = self._half_normal(u[:2], 1)
            return self.xp.concatenate([scales, scales[0] * self.special.ndtri(u[2:]).cumsum()])

        return transform, lambda p: self._log_normal(y, p[2:], p[1])

    def poisson_gamma(self, exposure: Any, y: Any) -> CubeModel:
        log_poisson = self._log_poisson(y)

        def transform(u: Any) -> Any:
            top = -10 * self.xp.log1p(-u[:2])
            return self.xp.concatenate([top, self.gamma_quantile(top[0], u[2:]) / top[1]])

        return transform, lambda p: log_poisson(self.xp.log(p[2:] * exposure))

    def _levels(self, mu: Any, tau: Any, u: Any) -> Any:
        return self.xp.concatenate([mu, tau, mu + tau * self.special.ndtri(u)])

    def _half_normal(self, u: Any, scale: float) -> Any:
        return scale * self.special.ndtri((1 + u) / 2)

    def _half_cauchy(self, u: Any, scale: float) -> Any:
        return scale * self.xp.tan(math.pi / 2 * u)

    def _log_normal(self, y: Any, mean: Any, scale: Any) -> Any:
        return -(((y - mean) / scale) ** 2 + self.xp.log(2 * math.pi * scale**2)).sum() / 2

    def _log_poisson(self, y: Any) -> Callable[[Any], Any]:
        """Return the log likelihood of the counts, given the logs of their means."""
        orders = sum(math.lgamma(count + 1) for count in y)
        return lambda log_mean: (y * log_mean - self.xp.exp(log_mean)).sum() - orders
