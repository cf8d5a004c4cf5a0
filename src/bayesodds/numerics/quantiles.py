"""Distribution functions and quantiles of common distributions, by their names in `scipy.stats`.

That module takes longer to import than a report without figures takes to write.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesodds.numerics.weights import Floats

Function = Callable[..., Any]  # of the shapes, and then a standard value or a level
# The least standard value, the distribution function, and its inverse.
STANDARD: dict[str, tuple[float, Function, Function]] = {
    "norm": (-np.inf, special.ndtr, special.ndtri),
    "t": (-np.inf, special.stdtr, special.stdtrit),
    "cauchy": (-np.inf, lambda x: np.arctan2(1, -x) / np.pi, lambda p: -1 / np.tan(np.pi * p)),
    "logistic": (-np.inf, special.expit, special.logit),
    "laplace": (
        -np.inf,
        lambda x: (x > 0) + np.copysign(np.exp(-np.abs(x)) / 2, 0.5 - (x > 0)),
        lambda p: np.copysign(np.log(2 * np.minimum(p, 1 - p)), p - 0.5),
    ),
    "uniform": (0, lambda x: np.minimum(x, 1), lambda p: p),
    "halfnorm": (0, lambda x: special.erf(x / 2**0.5), lambda p: special.erfinv(p) * 2**0.5),
    "halfcauchy": (0, lambda x: 2 * np.arctan(x) / np.pi, lambda p: np.tan(np.pi * p / 2)),
    "expon": (0, lambda x: -np.expm1(-x), lambda p: -np.log1p(-p)),
    "gamma": (0, special.gammainc, special.gammaincinv),
    "invgamma": (
        0,
        lambda a, x: special.gammaincc(a, 1 / x),
        lambda a, p: 1 / special.gammainccinv(a, p),
    ),
    "lognorm": (
        0,
        lambda s, x: special.ndtr(np.log(x) / s),
        lambda s, p: np.exp(s * special.ndtri(p)),
    ),
    "beta": (0, lambda a, b, x: special.betainc(a, b, np.minimum(x, 1)), special.betaincinv),
}


class Common(NamedTuple):
    """The `arguments` are the shapes, the location and the scale."""

    name: str
    arguments: tuple[float, ...]

    @np.errstate(divide="ignore")
    def cdf(self, value: float) -> float:
        (*shapes, location, scale), (least, function, _) = self.arguments, STANDARD[self.name]
        return float(function(*shapes, np.maximum((value - location) / scale, least)))

    @np.errstate(divide="ignore", over="ignore")
    def ppf(self, levels: Floats) -> Floats:
        *shapes, location, scale = self.arguments
        return location + scale * STANDARD[self.name][2](*shapes, levels)

    def pdf(self, values: Floats) -> Floats:
        from scipy import stats

        return getattr(stats, self.name).pdf(values, *self.arguments)
