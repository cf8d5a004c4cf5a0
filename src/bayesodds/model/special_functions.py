"""Lend NumPyro an accurate log beta function while a model is traced.

JAX's own is wrong in the seventh digit before 0.12. Summed over the rows of a negative binomial
or beta-binomial likelihood, that would exceed the stated error.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
from numpyro.distributions import conjugate

from bayesodds.numerics.beta import log_beta


@contextmanager
def accurate_special_functions() -> Iterator[None]:
    original = conjugate.betaln
    if jax.__version_info__ < (0, 12):
        conjugate.betaln = log_beta
    try:
        yield
    finally:
        conjugate.betaln = original
