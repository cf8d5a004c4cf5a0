"""The mean of a chance over one nuisance variable, such as a sample's spread."""

from collections.abc import Callable

import numpy as np

from bayesodds.numerics.adaptive import LogIntegrand, between
from bayesodds.numerics.weights import Floats

_WIDTHS = np.array([-45, -8, -3, 0, 3, 8, 45])


def expectation(
    chance: LogIntegrand, log_density: Callable[[Floats], Floats], width: float, count: int
) -> Floats:
    """Return `count` means of chance(x, number), each with an absolute error near 1e-9.

    The density need not be normalised. It has one peak of about this width, near 0.
    """
    breaks = np.tile(width * _WIDTHS, (count, 1))
    # With 1 added, the relative error that the rule controls is an absolute one of the chance.
    top = between(lambda x, k: log_density(x) + np.log1p(chance(x, k)), breaks)
    return np.expm1(top.log - between(lambda x, _: log_density(x), breaks[:1]).log)
