"""The Beta-Bernoulli evidence as rising factorials, for surfaces of millions of cells."""

import jax
from jax import Array

from bayesodds.numerics.gamma import log_rising

# The three terms cancel, which costs about 5e-15 for each trial.
MOST_QUICK_TRIALS = 100_000


def quick_beta_bernoulli(successes: Array, failures: Array, a: Array, b: Array) -> Array:
    """Return log B(a + successes, b + failures) / B(a, b)."""
    # Over a surface of a by b these vary along one axis only, and must not be worked out anew.
    heads, tails = jax.lax.optimization_barrier((log_rising(a, successes), log_rising(b, failures)))
    return heads + tails - log_rising(a + b, successes + failures)
