"""Diagnostics of weights and chains."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayesodds.inference.thresholds import (
    EVEN_WEIGHT,
    HARMLESS_SHARE,
    HARMLESS_WEIGHT,
    LEAST_EFFECTIVE_SIZE,
    MOST_PARETO_K,
)
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, effective_size, log_mean_exp, normalise

# Sobol points even out terms up to about the 1024th largest, but not the excess of the top 32.
_COMMON, _RARE = 1024, 32


def array_statistics() -> Any:
    """Return ArviZ's functions on arrays, which are slow to import."""
    from arviz_stats.base import array_stats

    return array_stats


@np.errstate(all="ignore")
def pareto_k(log_weights: Floats) -> float:
    """Return the shape of the weights' right tail. Above 0.7 their mean barely converges.

    This is Zhang and Stephens's (2009) posterior mean, on the tail and with the weak prior of
    Vehtari et al. (2024). To import ArviZ's would take most of a second.
    """
    count = min(int(3 * np.sqrt(log_weights.size)), log_weights.size // 5)
    top = np.sort(np.partition(log_weights.ravel(), -count - 1)[-count - 1 :])
    excess = np.exp(top[1:] - top[-1]) - np.exp(top[0] - top[-1])
    if (quartile := excess[int(count / 4 - 0.5)]) <= excess[0]:  # the largest weights are tied
        return float("nan")

    def shape(rate: Any) -> Any:
        return np.log1p(-np.multiply.outer(rate, excess)).mean(axis=-1)

    nodes = 30 + int(np.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = shape(rates)
    k = shape(normalise(count * (np.log(-rates / shapes) - shapes)) @ rates)
    return float(np.nan_to_num((count * k + 5) / (count + 10), nan=np.inf, posinf=np.inf))


def check_weights(log_weights: Floats, report_k: bool = True) -> tuple[dict[str, float], list[str]]:
    """Return diagnostics of the terms of a mean, and reasons not to trust its error bar.

    Pareto's k is slow to fit. Without `report_k` it is left out where it could not matter.
    """
    size = effective_size(log_weights)
    if size < LEAST_EFFECTIVE_SIZE:
        return {"ess": size}, [f"a few weights rule the estimate (effective size {size:.0f})"]
    largest = float(np.exp(log_weights.max() - log_mean_exp(log_weights)))
    diagnostics = {"ess": size, "largest_weight": largest}
    if largest <= HARMLESS_WEIGHT and not report_k:
        return diagnostics, []
    k = diagnostics["pareto_k"] = pareto_k(log_weights)
    heavy = k > MOST_PARETO_K and largest > max(HARMLESS_SHARE * log_weights.size, HARMLESS_WEIGHT)
    return diagnostics, [f"the weights have a heavy tail (Pareto k = {k:.2f})"] * heavy


def is_even(diagnostics: dict[str, float]) -> bool:
    """Weights grow toward any part that the draws miss. If they are even, there is none."""
    return diagnostics.get("largest_weight", np.inf) < EVEN_WEIGHT


def uneven_parts(log_weights: Floats) -> tuple[float, float]:
    """Judge the weights of each part of a mixture, shaped (replicate, part, draw), on their own.

    Returns the share of Z in the uneven parts, and the largest weight over its own part's mean.
    """
    parts = np.hstack([*log_weights])
    means = log_mean_exp(parts, axis=1)
    largest = np.exp(parts.max(axis=1) - np.where(np.isfinite(means), means, 0.0))
    shares = normalise(means) if np.isfinite(means.max()) else np.zeros(len(means))
    return float(shares[largest >= EVEN_WEIGHT].sum()), float(largest.max())


def independent_error(log_terms: Floats) -> float:
    """Return the relative error of a mean of independent terms."""
    size = effective_size(log_terms)
    return float(np.sqrt(max(1 / size - 1 / log_terms.size, 0.0))) if size else float("inf")


def widening(replicates: int) -> float:
    """Return the factor that makes 1.96 errors cover 95%, when they come from few replicates."""
    return float(stdtrit(replicates - 1, 0.975) / 1.96)


def controlled(log_terms: Floats, controls: Floats | None) -> tuple[float, float]:
    """Return how far `controls` of mean 0 move the log of a mean of terms, and its relative error.

    With controls, both have the axes (replicate, component, draw), and each component gets its own
    slope. The replicates' spread is widened by Student's t, so that 1.96 errors cover 95%. Skewed
    terms make that spread too small just when the mean is too low, so the largest set a floor.
    """
    if not np.isfinite(log_terms.max()):
        return 0.0, float("inf")
    terms, count = normalise(log_terms), len(log_terms)
    if controls is not None and controls.any():
        centred = controls - controls.mean(axis=(0, 2), keepdims=True)
        slopes = (terms * centred).sum(axis=(0, 2)) / (centred**2).sum(axis=(0, 2))
        terms = terms - slopes[:, None] * controls
    terms = terms.reshape(count, -1) / (total := terms.sum())
    spread = float(widening(count) * terms.sum(axis=1).std(ddof=1) * np.sqrt(count))
    # Where Sobol points gain little, a spread below that of independent draws is mostly luck.
    if spread > 0.5 * (independent := float(terms.std() * np.sqrt(terms.size))):
        spread = max(spread, 0.9 * independent)
    common = min(_COMMON, terms.size // 8)
    top = np.sort(np.partition(terms.ravel(), -common)[-common:])
    largest = top[-_RARE:] - top[0]
    # The second part stands for terms so rare that none was drawn.
    error = np.hypot(max(spread, np.linalg.norm(largest)), 1.5 * largest.max())
    return float(np.log(total)), float(error)


def replicate_error(log_terms: Floats) -> float:
    """Return the relative error of a mean from independent rows of terms."""
    return controlled(log_terms, None)[1]


def run_error(log_estimates: Floats) -> float:
    """Return the relative error of the mean of a few independent estimates."""
    count = len(log_estimates)
    return independent_error(log_estimates) * widening(count) * float(np.sqrt(count / (count - 1)))


def chain_size(values: Floats) -> float:
    """Return the effective size for the mean of values shaped (chain, draw)."""
    spread = values.std()
    if not spread > 0:
        return float(values.size)
    return min(float(array_statistics().ess(values / spread, method="mean")), values.size)


def chain_error(log_terms: Floats) -> float:
    """Return the relative error of a mean of autocorrelated terms shaped (chain, draw)."""
    if not np.isfinite(log_terms.max()):
        return float("inf")
    ratios = np.exp(log_terms - log_mean_exp(log_terms))
    # Short chains overstate their effective size, so their own means must agree as closely.
    between = run_error(log_mean_exp(log_terms, axis=1)) if len(ratios) >= 8 else 0.0
    return max(float(ratios.std() / np.sqrt(chain_size(ratios))), between)


def worst_r_hat(points: Points) -> float:
    """Return the largest split R-hat of points shaped (chain, draw, dim); infinite if stuck."""
    half = points.shape[1] // 2
    halves = np.concatenate([points[:, :half], points[:, -half:]])
    # Gelman et al. (2013), equation 11.4. ArviZ's would loop over the coordinates in Python.
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(all="ignore"):
        r_hat = np.sqrt((half - 1) / half + between / within)
    return float(np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf).max())
