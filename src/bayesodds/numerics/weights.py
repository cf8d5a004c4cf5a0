"""Arithmetic on log weights."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

Floats = NDArray[np.float64]


def log_mean_exp(log_values: Floats, axis: int | None = None) -> Floats:
    """Return log(mean(exp(values))) without overflow."""
    # SciPy's logsumexp takes ten times as long on the short rows that a batch has thousands of.
    top = np.max(log_values, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        return np.log(np.exp(log_values - top).mean(axis)) + top.squeeze(axis)


def normalise(log_weights: Floats) -> Floats:
    """Return weights that sum to 1, or zeros if every weight is zero."""
    top = log_weights.max()
    if top == -np.inf:
        return np.zeros_like(log_weights)
    weights = np.exp(log_weights - top)
    return weights / weights.sum()


def effective_size(log_weights: Floats) -> float:
    """Return Kish's effective sample size."""
    squares = float(np.sum(normalise(log_weights) ** 2))
    return 1.0 / squares if squares else 0.0


def temper(log_weights: Floats, least_size: float) -> Floats:
    """Flatten log weights just enough that their effective size reaches `least_size`."""
    if effective_size(log_weights) >= least_size:
        return log_weights
    low, high = -40.0, 0.0
    for _ in range(14):
        middle = (low + high) / 2
        if effective_size(np.exp(middle) * log_weights) >= least_size:
            low = middle
        else:
            high = middle
    return np.exp(low) * log_weights


def resample(log_weights: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return `count` indices by stratified resampling, in random order."""
    cumulative = np.cumsum(normalise(log_weights.ravel()))
    levels = (np.arange(count) + rng.random(count)) / count * cumulative[-1]
    chosen = np.searchsorted(cumulative, levels, side="right")
    return rng.permutation(np.minimum(chosen, len(cumulative) - 1))


class Reservoir:
    """A fixed number of equally weighted draws from a stream of weighted points."""

    def __init__(self, size: int, dim: int, rng: np.random.Generator) -> None:
        self.points = np.zeros((size, dim))
        self._log_mass = -np.inf
        self._rng = rng

    def add(self, points: Floats, log_weights: Floats) -> None:
        """Let new points take their share of the places."""
        log_mass = float(logsumexp(log_weights))
        if log_mass == -np.inf:
            return
        self._log_mass = float(np.logaddexp(self._log_mass, log_mass))
        replaced = self._rng.random(len(self.points)) < np.exp(log_mass - self._log_mass)
        self.points[replaced] = points[resample(log_weights, int(replaced.sum()), self._rng)]
