"""The Beta-Bernoulli evidence as rising factorials, for surfaces of millions of cells."""

from functools import reduce
from operator import mul

import jax
import jax.numpy as jnp
from jax import Array

from bayesodds.numerics.beta import stirling_series

# The three terms cancel, which costs about 5e-15 for each trial.
MOST_QUICK_TRIALS = 100_000
_SHIFT = 8


def _log_rising(x: Array, n: Array) -> Array:
    """Return log Gamma(x + n) - log Gamma(x), with no branch and no call of log Gamma.

    Both arguments are first shifted up, to where Stirling's series holds.
    """
    low, high = x + _SHIFT, x + n + _SHIFT
    skipped = [reduce(mul, (start + i for i in range(_SHIFT))) for start in (x, x + n)]
    return (
        (low - 0.5) * jnp.log1p(n / low)
        + n * (jnp.log(high) - 1)
        + (stirling_series(1 / high) - stirling_series(1 / low))
        + jnp.log(skipped[0] / skipped[1])
    )


def quick_beta_bernoulli(successes: Array, failures: Array, a: Array, b: Array) -> Array:
    """Return log B(a + successes, b + failures) / B(a, b)."""
    # Over a surface of a by b these vary along one axis only, and must not be worked out anew.
    heads, tails = jax.lax.optimization_barrier(
        (_log_rising(a, successes), _log_rising(b, failures))
    )
    return heads + tails - _log_rising(a + b, successes + failures)
