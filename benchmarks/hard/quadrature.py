"""The trapezoid rule, which converges geometrically for a smooth integrand that dies away."""

from typing import Any

import numpy as np
from scipy.special import logsumexp


def log_integral(log_values: Any, *axes: Any) -> Any:
    """Integrate out the leading axes, whose evenly spaced nodes are given."""
    volume = np.prod([np.ptp(nodes) / (np.size(nodes) - 1) for nodes in axes])
    return logsumexp(log_values, axis=tuple(range(len(axes)))) + np.log(volume)


def log_half_cauchy(log_value: Any, scale: float = 1.0) -> Any:
    """The density of the log of a half-Cauchy variable."""
    return -np.log(np.pi * np.cosh(log_value - np.log(scale)))
