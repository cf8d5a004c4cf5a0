"""The Bayes factor of a block of coefficients under the Zellner-Siow prior, many at a time.

With k = n g and g ~ InverseGamma(1/2, r^2/2), the factor of p coefficients that explain the share
R^2 of data with df degrees of freedom is (Liang and others, 2008)

    E[(1 + k)^((df - p) / 2) (1 + k (1 - R^2))^(-df / 2)].

On log k the integrand is analytic and no narrower than sqrt(2 / (p + 1)), so the trapezoid rule at
a fixed share of that width has an error below 1e-9.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesodds.numerics.adaptive import ROUNDING, TOLERANCE, Integral
from bayesodds.numerics.weights import Floats, log_mean_exp

_AT_ONCE = 512


def zellner_siow(
    odds: Any, df: Any, size: Any, spread: Any, log_weight: Callable[..., Floats] | None = None
) -> Integral:
    """`odds` is R^2 / (1 - R^2), `size` is p and `spread` is n r^2. They broadcast.

    `log_weight` is a further term of k, and of the flat positions that its rows are for.
    """
    shape = np.broadcast(odds, df, size, spread).shape
    odds, df, size, spread = (np.broadcast_to(v, shape).ravel() for v in (odds, df, size, spread))
    rate = (size + 1) / 2
    step = np.minimum(0.33, 0.55 / np.sqrt(rate))
    # The peak lies between the prior's and the one that the data alone would give.
    low = np.log(spread / 2 / rate) - np.log1p(30 / rate + np.sqrt(60 / rate))
    high = np.log((spread + df * odds) / 2 / rate + 1) + 25 / rate + np.sqrt(50 / rate) / 2
    nodes = np.ceil((high - low) / step).astype(int) + 1
    order, logs = np.argsort(nodes), np.empty(len(odds))
    for start in range(0, len(order), _AT_ONCE):
        rows = order[start : start + _AT_ONCE, None]
        log_k = low[rows] + step[rows] * np.arange(count := nodes[rows].max())
        k = np.exp(log_k)
        heights = df[rows] * np.log1p(odds[rows] * k / (1 + odds[rows] + k))
        heights -= size[rows] * np.log1p(k) + log_k + spread[rows] / k
        heights = heights / 2 + (log_weight(k, rows) if log_weight else 0)
        logs[rows[:, 0]] = log_mean_exp(heights, axis=1) + np.log(count)
    logs += np.log(step) + np.log(spread / (2 * np.pi)) / 2
    return Integral(logs.reshape(shape), (TOLERANCE + ROUNDING * np.abs(logs)).reshape(shape))
