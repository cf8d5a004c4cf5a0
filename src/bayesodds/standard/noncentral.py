"""The likelihood of a standardised effect, from a t statistic."""

from typing import Any

import numpy as np
from scipy import special

from bayesodds.numerics.weights import Floats

# A trapezoid rule whose nodes thin out to the left, where the tail may be only exponential.
_EVEN = np.arange(-11.0, 8.6, 0.36)
_NODES, _WEIGHTS = _EVEN - np.exp(-(_EVEN + 5) / 2), 1 + np.exp(-(_EVEN + 5) / 2) / 2


def _log_remainder(mode: Floats, power: Floats) -> Floats:
    """Integrate s^power exp(b s - s^2 / 2) over log s, relative to its value at its mode."""
    width = 1 / np.sqrt(mode**2 + power)
    logs = width[..., None] * _NODES
    rise = np.expm1(logs)
    heights = np.exp(power[..., None] * (logs - rise) - (mode[..., None] * rise) ** 2 / 2)
    return np.log(width * (heights @ _WEIGHTS))


def log_density_ratio(t: Any, df: Any, shift: Any) -> Floats:
    """Return the noncentral t density at noncentrality `shift`, over the central one, as a log.

    It is exp(-shift^2 / 2) E[exp(shift s t / sqrt(df + t^2))] with s ~ chi(df + 1). The integrand
    is positive, so the far tails keep their digits, which they do not in SciPy's `nct`.
    """
    power, total = np.asarray(df + 1.0), df + t * t
    log_mode = np.arcsinh(shift * t / (2 * np.sqrt(total * power)))
    peak = power * (log_mode - np.expm1(-2 * log_mode) / 2) - shift**2 * df / (2 * total)
    root = np.sqrt(power)
    return peak + _log_remainder(root * np.exp(log_mode), power) - _log_remainder(root, power)


def log_student(t: Any, df: Any) -> Floats:
    return -special.betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(t * t / df)


def landmark(t: Any, df: Any, size: Any) -> tuple[Any, Any]:
    """Return about where the effect's likelihood peaks, and its width."""
    return t / np.sqrt(size), np.sqrt((1 + t * t / (2 * df)) / size)
