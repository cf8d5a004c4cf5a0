"""A linear model with some levels of a factor in a given order (Morey and Wagenmakers, 2014).

Its prior is the unrestricted one times k! where the order holds. Given the g's and sigma, the gaps
between the levels are normal. Taking each in turn, cut at 0 given those before it (Genz, 1992),
leaves a smooth integrand. No draws are counted, so an order that the data contradict gets its
right, tiny factor.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from scipy import special

from bayesodds.comparison.terms import term_name
from bayesodds.numerics import cubature
from bayesodds.numerics.counts import log_poisson
from bayesodds.numerics.cubature import Cloud, Peak
from bayesodds.numerics.weights import Floats, resample
from bayesodds.standard.g_likelihood import Conditional, GLikelihood
from bayesodds.standard.linear import Linear
from bayesodds.standard.samples import triangular_root

_AT_ONCE = 2**19  # numbers


class _Walk(NamedTuple):
    """The integrand at some points. `which` gives each one's row of `given`."""

    logs: Floats
    given: Conditional
    which: np.ndarray
    sigma: Floats
    gaps: Floats


@dataclass(frozen=True)
class OrderedMeans(Linear):
    """`order` has the positions of the factor's levels, from the least effect up."""

    factor: str = ""
    order: tuple[int, ...] = ()

    @property
    def _steps(self) -> Floats:
        return np.diff(self.design.coding(self.factor)[[*self.order]], axis=0)

    def restrict(self, name: str, theta: Any) -> None:
        if name == term_name((self.factor,)):
            holds = jnp.all(self._steps @ theta > 0)
            numpyro.factor("order", jnp.where(holds, math.lgamma(len(self.order) + 1), -jnp.inf))

    def _to_gaps(self, likelihood: GLikelihood) -> Floats:
        return self._steps @ likelihood.turn[likelihood.data.places[self.factor,]]

    @np.errstate(all="ignore")
    def _walk(self, likelihood: GLikelihood, points: Floats) -> _Walk:
        """A point has the log g, a score for sigma, and one for each gap but perhaps the last."""
        size, df = len(likelihood.kinds), likelihood.data.rows - 1
        log_g = points[:, :size]
        log_ratio = points[:, size] * (2 / df) ** 0.5
        scores = points[:, size + 1 :]
        fresh = np.diff(log_g, axis=0, prepend=np.inf).any(axis=1)  # on a grid, runs share their g
        given, which = likelihood.conditional(log_g[fresh].clip(-60, 60)), np.cumsum(fresh) - 1
        sigma = np.sqrt(given.residual[which] / df / np.exp(log_ratio))
        steps = self._to_gaps(likelihood)
        upper = triangular_root((steps @ given.root).mT)
        root = (upper.mT * np.sign(np.einsum("pkk->pk", upper))[:, None])[which]
        gaps = (given.mean @ steps.T)[which] / sigma[:, None]
        logs = self.log_joint(likelihood)(log_g[fresh])[which] + math.lgamma(len(steps) + 2)
        logs += log_poisson(df / 2, math.log(df / 2) + log_ratio) + math.log(df / 2) / 2
        for k in range(len(steps)):
            logs += (chance := special.log_ndtr(gaps[:, k] / root[:, k, k]))
            if k < scores.shape[1]:
                logs -= (scores[:, k] ** 2 + math.log(2 * math.pi)) / 2
                level = np.minimum(chance + special.log_ndtr(-scores[:, k]), -1e-300)
                gaps -= root[:, :, k] * special.ndtri_exp(level)[:, None]
        logs = np.where(np.isfinite(logs), logs, -np.inf)
        return _Walk(logs, given, which, sigma, gaps * sigma[:, None])

    def _walks(self, likelihood: GLikelihood, points: Floats) -> Iterator[_Walk]:
        step = max(_AT_ONCE // likelihood.turn.shape[1] ** 2, 1)
        return (self._walk(likelihood, points[k : k + step]) for k in range(0, len(points), step))

    def _posed(
        self, likelihood: GLikelihood
    ) -> tuple[cubature.LogFunction, list[Peak], float, float]:
        """Return the arguments of the integral."""

        def log_f(points: Floats) -> Floats:
            return np.concatenate([walk.logs for walk in self._walks(likelihood, points)])

        starts = [*(peak.place for peak in self.peaks(likelihood)), self._centres(likelihood)]
        scores = np.zeros(len(self.order) - 1)
        peaks = cubature.distinct(cubature.climb(log_f, np.append(g, scores)) for g in starts)
        return log_f, peaks, self.target_se, 2 * likelihood.nanoseconds + 500

    def cloud(self, likelihood: GLikelihood) -> Cloud:
        return cubature.integrate(*self._posed(likelihood))

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        likelihood = self.likelihood(data)
        cloud, steps = cubature.sample(*self._posed(likelihood)), self._to_gaps(likelihood)
        points = cloud.points[resample(cloud.log_weights, count, rng)]
        thetas, sigmas = [], []
        for walk in self._walks(likelihood, np.column_stack([points, rng.standard_normal(count)])):
            mean, root = walk.given.mean[walk.which], walk.given.root[walk.which]
            free = (
                mean + walk.sigma[:, None] * (root @ rng.standard_normal((*mean.shape, 1)))[..., 0]
            )
            # A free draw, moved by its regression on the gaps, is a draw given the gaps.
            shared, apart = root @ root.mT @ steps.T, (walk.gaps - free @ steps.T)[..., None]
            thetas.append(free + (shared @ np.linalg.solve(steps @ shared, apart))[..., 0])
            sigmas.append(walk.sigma)
        return self.named(likelihood, np.concatenate(thetas), np.concatenate(sigmas))
