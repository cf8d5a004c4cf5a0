"""Integrals of the Beta kernel that keep their digits for extreme shapes and deep tails.

On the logit scale t, the kernel theta^a (1 - theta)^b is log-concave. Everything here is
measured from its highest point within the bounds, so no two large terms ever cancel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike

from bayesodds.numerics.gamma import exp_remainder, stirling_remainder

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)
# Panel ends: doubling away from the peak, and evenly spaced where the logistic bends.
_PEAK_STEPS = np.concatenate([-(2.0 ** np.arange(-1, 48)), [0.0], 2.0 ** np.arange(-1, 48)])
_BENDS = np.arange(-60.0, 61.0, 2.0)


def _log_share(share: Array, rest: Array) -> Array:
    """Return log(share), where share + rest = 1."""
    return jnp.where(share < 0.5, jnp.log(share), jnp.log1p(-jnp.minimum(rest, 0.5)))


def _logit(theta: Array) -> Array:
    return jnp.log(theta) - jnp.log1p(-theta)


class BetaKernel(NamedTuple):
    """theta^a (1 - theta)^b, with its peak at theta = `peak` = 1 - `rest`.

    `bounds` is None for the whole unit interval, which has a closed form.
    """

    a: Array
    b: Array
    peak: Array
    rest: Array
    bounds: tuple[Array, Array] | None

    @classmethod
    def of(
        cls, a: ArrayLike, b: ArrayLike, bounds: tuple[ArrayLike, ArrayLike] | None = None
    ) -> BetaKernel:
        """Locate the peak of the kernel with shapes a and b."""
        a, b = jnp.asarray(a, float), jnp.asarray(b, float)
        peak, rest = a / (a + b), b / (a + b)
        if bounds is None:
            return cls(a, b, peak, rest, None)
        low, high = (jnp.asarray(bound, float) for bound in bounds)
        return cls(a, b, jnp.clip(peak, low, high), jnp.clip(rest, 1 - high, 1 - low), (low, high))

    @property
    def centre(self) -> Array:
        """The logit of the peak."""
        return jnp.log(self.peak) - jnp.log(self.rest)

    @property
    def _slope(self) -> Array:
        # Rounding would leave a false slope at an interior peak.
        slope = self.a * self.rest - self.b * self.peak
        noise = jnp.abs(slope) < 1e-15 * self.a * self.rest
        return slope - jax.lax.stop_gradient(jnp.where(noise, slope, 0.0))

    def log_height(self, offset: Array) -> Array:
        """Return the log kernel at `offset` logits from the peak, relative to the peak."""
        p, q = self.peak, self.rest
        close = jnp.clip(offset, -30.0, 30.0)
        near = jnp.log1p(q * exp_remainder(-p * close) + p * exp_remainder(q * close))
        far = jnp.logaddexp(_log_share(q, p) - p * offset, _log_share(p, q) + q * offset)
        bend = jnp.where(jnp.abs(offset) < 30.0, near, far)
        return self._slope * offset - (self.a + self.b) * bend

    def _offset_of(self, theta: Array) -> Array:
        """Return the offset of a bound, accurately when it is close to the peak."""
        gap = jnp.where(self.peak < 0.5, theta - self.peak, self.rest - (1 - theta))
        close = jnp.abs(gap) < 0.5 * jnp.minimum(self.peak, self.rest)
        near = jnp.log1p(gap / self.peak) - jnp.log1p(-gap / self.rest)
        return jnp.where(close, near, _logit(theta) - self.centre)

    def _panel_ends(self) -> Array:
        assert self.bounds is not None
        curvature = (self.a + self.b) * self.peak * self.rest
        width = 1.0 / (1.0 + jnp.abs(self._slope) + jnp.sqrt(curvature))
        ends = jnp.concatenate([width * _PEAK_STEPS, _BENDS - self.centre])
        return jnp.clip(jnp.sort(ends), *(self._offset_of(bound) for bound in self.bounds))

    def log_width(self) -> Array:
        """Return the log integral of exp(log_height) over logits. Bounded kernels are scalar."""
        if self.bounds is None:
            a, b = self.a, self.b
            remainder = stirling_remainder(a) + stirling_remainder(b) - stirling_remainder(a + b)
            return 0.5 * jnp.log(2 * np.pi * (1 / a + 1 / b)) + remainder
        ends = self._panel_ends()[:, None]
        halves = jnp.diff(ends, axis=0) / 2
        nodes = ends[:-1] + halves * (1 + _NODES[None, :])
        return logsumexp(self.log_height(nodes), b=halves * _NODE_WEIGHTS[None, :])

    def log_density(self, logit: Array) -> Array:
        """Return the normalised log density of the logit."""
        return self.log_height(logit - self.centre) - self.log_width()

    def sample_logits(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Draw logits of a bounded kernel exactly, by rejection under a step envelope."""
        ends = self._panel_ends()
        heights, widths = self.log_height(ends), jnp.diff(ends)
        roofs = jnp.maximum(heights[:-1], heights[1:])  # monotone within each panel
        cumulative = jnp.cumsum(widths * jnp.exp(roofs))

        def retry(state: tuple[Array, Array]) -> tuple[Array, Array]:
            tries, kept = state
            which, where, level = jax.random.uniform(jax.random.fold_in(key, tries), (3, *shape))
            panel = jnp.searchsorted(cumulative, which * cumulative[-1], side="right")
            offset = ends[panel] + where * widths[panel]
            accepted = jnp.log(level) < self.log_height(offset) - roofs[panel]
            return tries + 1, jnp.where(jnp.isnan(kept) & accepted, offset, kept)

        start = (jnp.asarray(0), jnp.full(shape, jnp.nan))
        _, offsets = jax.lax.while_loop(
            lambda s: jnp.isnan(s[1]).any() & (s[0] < 500), retry, start
        )
        return self.centre + offsets


@jax.jit
def log_beta_bernoulli(
    successes: ArrayLike,
    failures: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
) -> Array:
    """Return log B(a + successes, b + failures) / B(a, b), both integrals within `bounds`."""
    prior = BetaKernel.of(a, b, bounds)
    posterior = BetaKernel.of(prior.a + successes, prior.b + failures, bounds)
    p, q = posterior.peak, posterior.rest
    log_likelihood = _log_share(p, q) * successes + _log_share(q, p) * failures
    shift = jnp.log(p / prior.peak) - jnp.log(q / prior.rest)
    return log_likelihood + prior.log_height(shift) + posterior.log_width() - prior.log_width()
