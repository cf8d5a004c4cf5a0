"""A linear model with some levels of a factor in a given order (Morey and Wagenmakers, 2014).

Its prior is the unrestricted one times k! where the order holds. Given the g's, the gaps between
the levels are multivariate t. They are integrated along with the g's, and no draws are counted, so
an order that the data contradict gets its right, tiny factor.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from scipy import special

from bayesodds.comparison.terms import term_name
from bayesodds.numerics import cubature
from bayesodds.numerics.cubature import Cloud, Peak
from bayesodds.numerics.weights import Floats, resample
from bayesodds.standard.g_likelihood import Conditional, GLikelihood
from bayesodds.standard.linear import Linear
from bayesodds.standard.orders import gaps_at

_AT_ONCE = 2**19  # numbers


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

    def _misfit(
        self, likelihood: GLikelihood, given: Conditional, gaps: Floats, which: Any = slice(None)
    ) -> tuple[Floats, Floats, Floats]:
        """Return the gaps' scale matrix, their scores under it, and the residual they leave."""
        steps = self._to_gaps(likelihood)
        scale = (root := steps @ given.root) @ root.mT
        apart = gaps - (given.mean @ steps.T)[which]
        scores = np.einsum("pij,pj->pi", np.linalg.inv(scale)[which], apart)
        return scale, scores, given.residual[which] + (scores * apart).sum(axis=1)

    def _posed(self, likelihood: GLikelihood) -> tuple[cubature.LogFunction, list[Peak], Floats]:
        """Return the integrand over log g and the gaps, its peaks, and the gaps' widths."""
        over_g, peaks = self.log_joint(likelihood), self.peaks(likelihood)
        steps, df = self._to_gaps(likelihood), likelihood.data.rows - 1
        count, at = len(steps), likelihood.conditional(np.array([peak.place for peak in peaks]))
        widths = np.linalg.norm(steps @ at.root[0], axis=1) * math.sqrt(at.residual[0] / df)
        constant = math.lgamma(count + 2) + math.log(special.poch(df / 2, count / 2))

        @np.errstate(all="ignore")
        def some(points: Floats) -> Floats:
            log_g, (gaps, jacobian) = points[:, :-count], gaps_at(points[:, -count:], widths)
            # On a grid, runs of points share their g's.
            fresh = np.diff(log_g, axis=0, prepend=np.inf).any(axis=1)
            given, which = likelihood.conditional(log_g[fresh].clip(-60, 60)), np.cumsum(fresh) - 1
            scale, _, left = self._misfit(likelihood, given, gaps, which)
            logs = np.linalg.slogdet(scale)[1] - df * np.log(given.residual)
            logs = over_g(log_g[fresh]) + constant - (logs + count * math.log(math.pi)) / 2
            logs = logs[which] - (df + count) / 2 * np.log(left)
            return np.nan_to_num(logs + jacobian, nan=-np.inf, neginf=-np.inf)

        def log_f(points: Floats) -> Floats:
            step = max(_AT_ONCE // steps.shape[1] ** 2, 1)
            return np.concatenate([some(points[k : k + step]) for k in range(0, len(points), step)])

        free = np.maximum(at.mean @ steps.T / widths, 0)
        starts = [np.append(peak.place, gaps) for peak, gaps in zip(peaks, free, strict=True)]
        starts.append(np.append(self._centres(likelihood), np.zeros(count)))
        return log_f, cubature.distinct(cubature.climb(log_f, start) for start in starts), widths

    def cloud(self, likelihood: GLikelihood) -> Cloud:
        log_f, peaks, _ = self._posed(likelihood)
        return cubature.integrate(log_f, peaks, self.target_se, likelihood.nanoseconds + 500)

    def posterior_draws(
        self, data: dict[str, Any], count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        likelihood = self.likelihood(data)
        (log_f, peaks, widths), steps = self._posed(likelihood), self._to_gaps(likelihood)
        cloud = cubature.sample(log_f, peaks, self.target_se, 2 * likelihood.nanoseconds + 2000)
        points, thetas, sigmas = cloud.points[resample(cloud.log_weights, count, rng)], [], []
        for part in np.array_split(points, min(count * steps.shape[1] ** 2 // _AT_ONCE + 1, count)):
            given = likelihood.conditional(part[:, : -len(steps)])
            gaps = gaps_at(part[:, -len(steps) :], widths)[0]
            left = self._misfit(likelihood, given, gaps)[2]
            sigmas.append(np.sqrt(left / rng.chisquare(len(data["y"]) - 1 + len(steps), len(part))))
            noise = given.root @ rng.standard_normal((*given.mean.shape, 1))
            free = given.mean + sigmas[-1][:, None] * noise[..., 0]
            # A free draw, moved by its regression on the gaps, is a draw given the gaps.
            scores = self._misfit(likelihood, given._replace(mean=free), gaps)[1]
            thetas.append(free + (given.root @ given.root.mT @ (scores @ steps)[..., None])[..., 0])
        return self.named(likelihood, np.concatenate(thetas), np.concatenate(sigmas))
