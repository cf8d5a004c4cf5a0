"""Whiten the coordinates that are exactly Gaussian given all the others.

With x those coordinates and g the rest, let m(g) be their conditional mean and L(g) L(g)' their
precision. Then z = L(g)' (x - m(g)) is standard normal whatever g is. That removes any funnel
between the two, as of regression coefficients whose noise scale can shrink to 0. The map has its
Jacobian, so Z is unchanged.

If only the likelihood is Gaussian in x, as with a Cauchy prior on an effect size, one Newton step
gives m(g). Then z is only nearly normal, but the map is still exact, and straightens a curved
ridge.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from bayesodds.inference.modes.mode import Mode
from bayesodds.numerics.arrays import Point
from bayesodds.numerics.batches import batch_size
from bayesodds.targets.density import Density
from bayesodds.targets.target import Target

_REACHES = np.array([1.0, 30.0, 1000.0])  # in standard deviations
_MOST_SITES = 64


def _is_quadratic(target: Target, mode: Mode, chosen: np.ndarray) -> bool:
    """Whether the gradient in those coordinates is affine along random lines, near and far."""
    rng, spread = np.random.default_rng(0), mode.spreads
    centres = mode.centre + rng.normal(size=(len(_REACHES), target.dim)) @ mode.factor.T / 2
    steps = _REACHES[:, None] * spread * chosen * rng.normal(size=centres.shape)
    heights, scores = target.scores(np.concatenate([centres - steps, centres, centres + 2 * steps]))
    below, middle, above = (scores * spread)[:, chosen].reshape(3, len(_REACHES), -1)
    with np.errstate(invalid="ignore"):
        bend, size = 2 * below - 3 * middle + above, np.abs(above - below) + np.abs(middle)
        return bool(
            np.isfinite(heights).all() and (np.abs(bend) < 1e-7 * size.max(1)[:, None]).all()
        )


def gaussian_coordinates(target: Target, mode: Mode) -> np.ndarray:
    """Return which coordinates are jointly Gaussian given the others. Large sites come first."""
    layout, chosen = target.layout, np.zeros(target.dim, bool)
    names, real = layout.by_coordinate("name"), ~layout.by_coordinate("constrained")
    if not real.any() or _is_quadratic(target, mode, real):
        return real
    latents = [latent for latent in layout.latents if not latent.constrained]
    for latent in sorted(latents, key=lambda one: -one.size)[:_MOST_SITES]:
        if _is_quadratic(target, mode, more := chosen | (names == latent.name)):
            chosen = more
    return chosen


def likelihood_alone(target: Target) -> Target:
    def wrapper(density: Callable[[Point], Density], point: Point) -> Density:
        return (found := density(point))._replace(log_joint=found.log_likelihood)

    return target.wrapped(wrapper)


def cost_of_whitening(target: Target, chosen: np.ndarray) -> float:
    """Return the rough nanoseconds of one evaluation of the whitened target."""
    return 3 * chosen.sum() * target.cost + 0.1 * chosen.sum() ** 3


def whitened(target: Target, chosen: np.ndarray, centre: np.ndarray, exact: bool) -> Target:
    """`centre` is a point of the posterior. If not `exact`, only the likelihood is quadratic."""
    own = np.flatnonzero(chosen)

    def wrapper(density: Callable[[Point], Density], point: Point) -> Density:
        def at(values: Array) -> Density:
            return density(point.at[own].set(values))

        def expansion(part: str) -> tuple[Array, Array]:
            score = jax.grad(lambda values: getattr(at(values), part))
            slope, curvature = jax.linearize(score, jnp.asarray(centre[own]))
            return slope, -jax.vmap(curvature)(jnp.eye(len(own)))

        slope, precision = expansion("log_joint" if exact else "log_likelihood")
        if not exact:  # a heavy tail curves upward, but the precision must stay positive
            prior_slope, prior_precision = expansion("log_prior")
            slope += prior_slope
            precision += jnp.diag(jnp.abs(jnp.diag(prior_precision)) + prior_slope**2 + 1e-300)
        lower = jnp.linalg.cholesky(precision)
        shift = solve_triangular(lower, slope, lower=True) + point[own]
        found = at(centre[own] + solve_triangular(lower, shift, lower=True, trans="T"))
        return found.with_volume(-jnp.log(jnp.diag(lower)).sum())

    wrapped = target.wrapped(wrapper)
    _, largest, factorisation = wrapped.density.measure()
    cost, batch = cost_of_whitening(target, chosen), batch_size(largest, factorisation)
    # Deep enough in a funnel, the precision has no digits left of the prior's part.
    return replace(wrapped, cost=cost, batch=batch, may_cancel=True)
