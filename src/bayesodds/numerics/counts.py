"""Log probabilities of counts that keep their digits however large the counts are.

They follow Loader (2000), "Fast and accurate computation of binomial probabilities": the large
parts of the factorials are cancelled by algebra, and what is left is a deviance.
"""

from typing import Any

import numpy as np
from scipy import special

from bayesodds.numerics.weights import Floats


def _stirling_remainder(x: Any) -> Floats:
    """Return log Gamma(x) less (x - 1/2) log x - x + log(2 pi) / 2."""
    small, inverse = np.minimum(x, 30.0), 1 / np.maximum(x, 30.0)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    series = inverse * np.polyval([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], inverse**2)
    return np.where(x < 30, direct, series)


def log_poisson(count: Any, log_mean: Any) -> Floats:
    some = np.where(count > 0, count, 1.0)
    gap = np.maximum(log_mean - np.log(some), -1e280)
    rest = np.log(2 * np.pi * some) / 2 + _stirling_remainder(some)
    return np.where(count > 0, some * (gap - np.expm1(gap)) - rest, -np.exp(log_mean))


@np.errstate(divide="ignore")
def log_multinomial(counts: Floats, log_chances: Floats) -> Floats:
    """The categories lie along the last axis."""
    total = counts.sum(axis=-1)
    parts = log_poisson(counts, np.log(total)[..., None] + log_chances)
    return parts.sum(axis=-1) - log_poisson(total, np.log(total))


def log_multiset(count: Any, shape: Any) -> Floats:
    """Return log Gamma(count + shape) / (Gamma(shape) count!)."""
    a, b = count + 1.0, shape * 1.0
    log_beta = -(a - 0.5) * np.log1p(b / a) - (b - 0.5) * np.log1p(a / b)
    log_beta += np.log(2 * np.pi / (a + b)) / 2
    log_beta += _stirling_remainder(a) + _stirling_remainder(b) - _stirling_remainder(a + b)
    return -np.log(count + shape) - log_beta


def log_dirichlet_multinomial(counts: Floats, shapes: Any) -> Floats:
    shapes = np.broadcast_to(shapes, counts.shape)
    whole = log_multiset(counts.sum(axis=-1), shapes.sum(axis=-1))
    return log_multiset(counts, shapes).sum(axis=-1) - whole


@np.errstate(divide="ignore")
def log_hypergeometric(table: Floats) -> float:
    """Return the log probability of a table given both its margins, under independence."""
    columns = table.sum(axis=0)
    chances = np.log(columns / columns.sum())
    return float(log_multinomial(table, chances).sum() - log_multinomial(columns, chances))
