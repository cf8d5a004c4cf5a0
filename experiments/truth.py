"""Exact values, from SciPy alone. Nothing here may use bayesodds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, logsumexp


def shapes(mode: ArrayLike, concentration: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return a and b of the beta distribution with this mode and concentration."""
    mode, weight = np.asarray(mode), np.asarray(concentration) - 2
    return mode * weight + 1, (1 - mode) * weight + 1


def log_evidence(successes: ArrayLike, trials: int, a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Return the log probability of one sequence of flips under a Beta(a, b) prior."""
    successes = np.asarray(successes)
    return betaln(successes + a, trials - successes + b) - betaln(a, b)


def log_integral(log_values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Integrate exp(log_values) over its last axis, by the trapezoid rule on evenly spaced nodes.

    The error falls exponentially with the spacing if the integrand is smooth and flat at both ends.
    """
    weights = np.full(len(nodes), nodes[1] - nodes[0])
    weights[[0, -1]] /= 2
    return logsumexp(log_values + np.log(weights), axis=-1)
