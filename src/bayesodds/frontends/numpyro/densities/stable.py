"""Log densities that keep their digits wherever a vague prior or a heavy-tailed proposal goes.

NumPyro's are written for the parameter values that MCMC visits. At a concentration of 1e18 some
are wrong by thousands of nats. The tests hold every distribution to mpmath.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import log1mexp, log_sigmoid, log_softmax, softplus
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.special import i0e, logit, xlogy

from bayesodds.frontends.numpyro.densities import truncation
from bayesodds.numerics.gamma import (
    log_dirichlet_kernel,
    log_factorial,
    log_gamma_kernel,
    log_rising,
)
from bayesodds.numerics.log_concave import log_upper_tail


def _times(count: Any, log_rate: Callable[[Array], Array], rate: Any, unused: float) -> Array:
    """Return count x log_rate(rate), which at a count of 0 is 0 and has no gradient."""
    return count * log_rate(jnp.where(count == 0, unused, rate))


def _log_choose(total: Any, count: Any) -> Array:
    return log_factorial(total) - log_factorial(count) - log_factorial(total - count)


def _log_diagonal(matrix: Any) -> Array:
    return jnp.log(jnp.diagonal(matrix, axis1=-2, axis2=-1))


def _solve_lower(lower: Any, right: Any) -> Array:
    batch = jnp.broadcast_shapes(jnp.shape(lower)[:-2], jnp.shape(right)[:-2])
    lower, right = (jnp.broadcast_to(m, batch + jnp.shape(m)[-2:]) for m in (lower, right))
    return solve_triangular(lower, right, lower=True)


def _bernoulli(fn: Any, value: Any) -> Array:
    """NumPyro keeps the rate from 0 and 1, which lets impossible data pass at 36 nats a row."""
    return jnp.log(jnp.clip(jnp.where(value == 0, 1.0 - fn.probs, fn.probs), 0.0, 1.0))


def _bernoulli_logits(fn: Any, value: Any) -> Array:
    """NumPyro's is accurate too, but its gradient takes twice as long."""
    return -softplus(jnp.where(value == 0, fn.logits, -fn.logits))


def _binomial(fn: Any, value: Any) -> Array:
    rate, failures = jnp.clip(fn.probs, 0.0, 1.0), fn.total_count - value
    return (
        _log_choose(fn.total_count, value)
        + _times(value, jnp.log, rate, 1.0)
        + _times(failures, jnp.log1p, -rate, 0.0)
    )


def _binomial_logits(fn: Any, value: Any) -> Array:
    failures, shared = fn.total_count - value, jnp.log1p(jnp.exp(-jnp.abs(fn.logits)))
    against = jnp.where(fn.logits < 0, -value, failures)
    linear = _times(against, jnp.positive, fn.logits, 0.0)
    return _log_choose(fn.total_count, value) - fn.total_count * shared - linear


def _multinomial_logits(fn: Any, value: Any) -> Array:
    terms = _times(value, jnp.positive, log_softmax(fn.logits), 0.0) - log_factorial(value)
    return log_factorial(fn.total_count) + terms.sum(axis=-1)


def _ordered_logistic(fn: Any, value: Any) -> Array:
    shape = jnp.broadcast_shapes(jnp.shape(value), fn.batch_shape)
    last = jnp.shape(fn.cutpoints)[-1]
    cuts = jnp.broadcast_to(fn.cutpoints, (*shape, last))
    index = jnp.broadcast_to(jnp.asarray(value, int), shape)
    low, high = (
        jnp.take_along_axis(cuts, jnp.clip(end, 0, last - 1)[..., None], -1)[..., 0]
        for end in (index - 1, index)
    )
    middle = (index > 0) & (index < last)
    return (
        jnp.where(index > 0, log_sigmoid(fn.predictor - low), 0.0)
        + jnp.where(index < last, log_sigmoid(high - fn.predictor), 0.0)
        + jnp.where(middle, log1mexp(jnp.where(middle, high - low, 1.0)), 0.0)
    )


def _poisson(fn: Any, value: Any) -> Array:
    return xlogy(value * 1.0, fn.rate) - log_factorial(value) - fn.rate


def _negative_binomial(shape: Any, log_odds: Any, value: Any) -> Array:
    return (
        log_rising(shape, value)
        - log_factorial(value)
        - shape * softplus(log_odds)
        - _times(value, softplus, -log_odds, 0.0)
    )


def _beta_binomial(fn: Any, value: Any) -> Array:
    a, b, total = fn.concentration1, fn.concentration0, fn.total_count
    rising = log_rising(a, value) + log_rising(b, total - value) - log_rising(a + b, total)
    return _log_choose(total, value) + rising


def _beta_negative_binomial(fn: Any, value: Any) -> Array:
    a, b, n = fn.concentration1, fn.concentration0, fn.n
    least, most = jnp.minimum(a, n), jnp.maximum(a, n)  # the density is symmetric in these
    at_zero = log_rising(b, least) - log_rising(b + most, least)
    rising = log_rising(a, value) + log_rising(n, value) - log_rising(a + b + n, value)
    return at_zero + rising - log_factorial(value)


def _dirichlet_multinomial(fn: Any, value: Any) -> Array:
    def log_multisets(shape: Any, count: Any) -> Array:
        return log_rising(shape, count) - log_factorial(count)

    whole = log_multisets(jnp.sum(fn.concentration, -1), jnp.sum(value, -1))
    return log_multisets(fn.concentration, value).sum(axis=-1) - whole


def _zero_inflated_logits(fn: Any, value: Any) -> Array:
    counted = log_sigmoid(-fn.gate_logits) + fn.base_dist.log_prob(value)
    return jnp.where(value == 0, jnp.logaddexp(log_sigmoid(fn.gate_logits), counted), counted)


def _dirichlet(fn: Any, value: Any) -> Array:
    kernel = log_dirichlet_kernel(jnp.asarray(fn.concentration, float), value)
    return kernel - jnp.log(value).sum(axis=-1)


def _student(df: Any, squares: Array, dim: int) -> Array:
    constant = log_rising(df / 2, dim / 2) - dim / 2 * jnp.log(df * np.pi)
    return constant - (df + dim) / 2 * jnp.log1p(squares / df)


@jax.jit
def bayesodds_normal(factor: Array, moves: Array) -> Array:
    """NumPyro's is accurate too. But for many rows, inverting once is several times as fast.

    `targets.pencil` knows this function by its name.
    """
    if moves.size <= factor.size:
        standard = _solve_lower(factor, moves[..., None])[..., 0]
    else:
        inverse = _solve_lower(factor, np.eye(factor.shape[-1]))
        standard = jnp.einsum("...ij,...j->...i", inverse, moves)
    return -(standard**2 + np.log(2 * np.pi)).sum(-1) / 2 - _log_diagonal(factor).sum(-1)


def _multivariate_student(fn: Any, value: Any) -> Array:
    dim = fn.event_shape[0]
    inverse = _solve_lower(fn.scale_tril, np.eye(dim))
    standard = jnp.einsum("...ij,...j->...i", inverse, value - fn.loc)
    return _student(fn.df, (standard**2).sum(-1), dim) - _log_diagonal(fn.scale_tril).sum(-1)


def _low_rank_normal(fn: Any, value: Any) -> Array:
    """A sum of squares, where Woodbury's identity would subtract two."""
    root = jnp.sqrt(fn.cov_diag)
    factor, standard = fn.cov_factor / root[..., None], (value - fn.loc) / root
    lower = jnp.linalg.cholesky(np.eye(factor.shape[-1]) + factor.mT @ factor)
    gain = cho_solve((lower, True), factor.mT)
    scores = jnp.einsum("...ij,...j->...i", gain, standard)
    left = standard - jnp.einsum("...ij,...j->...i", factor, scores)
    squares = (left**2 + np.log(2 * np.pi)).sum(-1) + (scores**2).sum(-1)
    return -squares / 2 - jnp.log(root).sum(-1) - _log_diagonal(lower).sum(-1)


def _lkj(fn: Any, value: Any) -> Array:
    steps, shape = np.arange(1, fn.dimension), jnp.expand_dims(fn.concentration, -1)
    # Each row has length 1, and its other entries keep the digits of a diagonal that is near 1.
    rest = (jnp.tril(value, -1)[..., 1:, :] ** 2).sum(axis=-1)
    near_one = jnp.log1p(-jnp.minimum(rest, 0.5)) / 2
    logs = jnp.where(rest < 0.5, near_one, _log_diagonal(value)[..., 1:])
    spare = fn.dimension - 1 - steps
    constants = log_rising(shape + spare / 2, steps / 2) - steps / 2 * np.log(np.pi)
    return ((2 * shape - 2 + spare) * logs + constants).sum(axis=-1)


def _bartlett(freedom: Any, standard: Array, value: Any) -> Array:
    """The factor of a standard Wishart has independent chi and normal entries."""
    rows = np.arange(standard.shape[-1])
    squares = jnp.diagonal(standard, axis1=-2, axis2=-1) ** 2
    chis = log_gamma_kernel((jnp.expand_dims(freedom, -1) - rows) / 2, 0.5, squares) + np.log(2)
    normals = -((jnp.tril(standard, -1) ** 2).sum(axis=-1) + rows * np.log(2 * np.pi)) / 2
    volumes = rows / 2 * jnp.log(squares) - (rows + 1) * _log_diagonal(value)
    return (chis + normals + volumes).sum(axis=-1)


def _dagum(fn: Any, value: Any) -> Array:
    log_odds = fn.sharpness * jnp.log(value / fn.scale)
    constant = jnp.log(fn.sharpness) + jnp.log(fn.concentration) - jnp.log(value)
    return constant + fn.concentration * log_sigmoid(log_odds) + log_sigmoid(-log_odds)


def _kumaraswamy(fn: Any, value: Any) -> Array:
    a, b = fn.concentration1, fn.concentration0
    rest = _times(b - 1, log1mexp, -a * jnp.log(value), 1.0)
    return jnp.log(a) + jnp.log(b) + xlogy(a - 1.0, value) + rest


def _power_law(fn: Any, value: Any) -> Array:
    """The log of the value is an exponential that is cut at both ends."""
    rate, span = fn.alpha + 1.0, jnp.log(fn.high / fn.low)
    decay = jnp.where(rate == 0, 1e-300, jnp.abs(rate) * span)
    from_peak = jnp.log(value / jnp.where(rate > 0, fn.high, fn.low))
    return rate * from_peak + jnp.log(decay) - log1mexp(decay) - jnp.log(span * value)


def _projected_normal(fn: Any, value: Any) -> Array:
    """Integrate the normal along the ray, on the log scale and outward from its peak."""
    dim, along = fn.event_shape[0], (fn.concentration * value).sum(axis=-1)
    across = ((fn.concentration - along[..., None] * value) ** 2).sum(axis=-1)
    peak = np.sqrt(dim) * jnp.exp(jnp.arcsinh(along / np.sqrt(4 * dim)))

    def log_density(sign: int, t: Array) -> Array:
        grown = jnp.expm1(jnp.minimum(sign * t, 100.0))
        return dim * (sign * t + jnp.log(peak)) - (peak * grown + dim / peak) ** 2 / 2

    zero = jnp.zeros_like(along)
    halves = (
        log_upper_tail(partial(log_density, sign), zero, zero, zero + dim) for sign in (1, -1)
    )
    return jnp.logaddexp(*halves) - (across + dim * np.log(2 * np.pi)) / 2


def _von_mises(fn: Any, value: Any) -> Array:
    constant = jnp.log(2 * np.pi * i0e(fn.concentration))
    return -2 * fn.concentration * jnp.sin((value - fn.loc) / 2) ** 2 - constant


# Subclasses inherit these, and mixtures, hurdles and transforms call them.
LOG_PROBS: dict[type, Callable[[Any, Any], Array]] = {
    dist.BernoulliLogits: _bernoulli_logits,
    dist.BernoulliProbs: _bernoulli,
    dist.BetaBinomial: _beta_binomial,
    dist.BetaNegativeBinomial: _beta_negative_binomial,
    dist.BinomialLogits: _binomial_logits,
    dist.BinomialProbs: _binomial,
    dist.Dagum: _dagum,
    dist.Dirichlet: _dirichlet,
    dist.DirichletMultinomial: _dirichlet_multinomial,
    dist.DoublyTruncatedPowerLaw: _power_law,
    dist.Gamma: lambda f, x: log_gamma_kernel(f.concentration, f.rate, x) - jnp.log(x),
    dist.GammaPoisson: lambda f, x: _negative_binomial(f.concentration, -jnp.log(f.rate), x),
    dist.IntervalCensoredDistribution: truncation.interval_log_prob,
    dist.InverseWishartCholesky: lambda f, x: _bartlett(
        f.concentration, _solve_lower(x, f.scale_tril), x
    ),
    dist.Kumaraswamy: _kumaraswamy,
    dist.LeftCensoredDistribution: partial(truncation.one_sided_log_prob, False),
    dist.LKJCholesky: _lkj,
    dist.LowRankMultivariateNormal: _low_rank_normal,
    dist.MultinomialLogits: _multinomial_logits,
    dist.MultivariateNormal: lambda f, x: bayesodds_normal(f.scale_tril, x - f.loc),
    dist.MultivariateStudentT: _multivariate_student,
    dist.NegativeBinomialLogits: lambda f, x: _negative_binomial(f.total_count, f.logits, x),
    dist.NegativeBinomialProbs: lambda f, x: _negative_binomial(f.total_count, logit(f.probs), x),
    dist.OrderedLogistic: _ordered_logistic,
    dist.Poisson: _poisson,
    dist.ProjectedNormal: _projected_normal,
    dist.RightCensoredDistribution: partial(truncation.one_sided_log_prob, True),
    dist.StudentT: lambda f, x: _student(f.df, ((x - f.loc) / f.scale) ** 2, 1) - jnp.log(f.scale),
    dist.VonMises: _von_mises,
    dist.WishartCholesky: lambda f, x: _bartlett(f.concentration, _solve_lower(f.scale_tril, x), x),
    dist.ZeroInflatedLogits: _zero_inflated_logits,
    **dict.fromkeys(truncation.TRUNCATED, truncation.truncated_log_prob),
}
