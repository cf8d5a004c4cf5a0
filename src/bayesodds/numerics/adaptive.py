"""Many integrals of one variable at once, on the log scale, by adaptive Clenshaw-Curtis panels.

SciPy's `quad_vec` and `cubature` work outside logs, and `tanhsinh` does not subdivide. A rule with
nodes at a panel's ends also lets both neighbours see a peak that lies on their border.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from bayesodds.errors import UnreliableError
from bayesodds.numerics.weights import Floats

LogIntegrand = Callable[[Floats, np.ndarray], Floats]  # of points, and of each one's integral
TOLERANCE = 1e-9
ROUNDING = 2e-15  # of a log that took some dozens of operations, relative to its size
_MOST_ROUNDS, _MOST_PANELS = 200, 4000
_MOST_ERROR = 1e-6
_AT_ONCE = 256  # panels, so that an integrand with an integral inside it stays in the cache
_NODES = -np.cos(np.pi * np.arange(33) / 32)
_STEPS = np.linspace(-1, 1, 257)
_FLOOR = -1e300


class Integral(NamedTuple):
    """The log of an integral and its error, or arrays of them."""

    log: Any
    se: Any = 0.0


def _running(nodes: Floats, ends: Floats) -> Floats:
    """Return the matrix that takes values at the nodes to integrals from -1 to each end."""
    series = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), lbnd=-1)
    return np.asarray(chebyshev.chebval(ends, series), float)


_RUNNING = _running(_NODES, _STEPS)
_FINE, _COARSE = _RUNNING[:, -1], _running(_NODES[::2], _STEPS)[:, -1]


def stratified(count: int, rng: np.random.Generator) -> Floats:
    """Return the middles of equal slices of probability, in random order."""
    return (rng.permutation(count) + 0.5) / count


@dataclass(frozen=True)
class Panels:
    """The integrals, and the panels of all of them with the log integrand at their nodes."""

    log: Floats
    se: Floats
    owner: np.ndarray
    low: Floats
    high: Floats
    heights: Floats

    def quantiles(self, levels: Floats, of: Any = 0) -> Floats:
        """Return quantiles of the normalised integrands. `of` numbers each level's integral."""
        order = np.lexsort((self.low, self.owner))
        owner, low, width = self.owner[order], self.low[order], (self.high - self.low)[order]
        values = np.exp(self.heights[order] - self.log[owner, None]) * width[:, None] / 2
        masses = values @ _FINE
        masses /= np.bincount(owner, masses)[owner]
        ends = np.cumsum(masses)
        panel = np.searchsorted(ends, of + levels).clip(max=len(ends) - 1)
        hit, which = np.unique(panel, return_inverse=True)
        running = np.maximum.accumulate(values[hit] @ _RUNNING, axis=1)[which]
        wanted = (1 - (ends[panel] - of - levels) / masses[panel]) * running[:, -1]
        step = (running < wanted[:, None]).sum(axis=1).clip(1, len(_STEPS) - 1)
        before, after = (running[np.arange(len(step)), k] for k in (step - 1, step))
        share = ((wanted - before) / np.maximum(after - before, 1e-300)).clip(0, 1)
        return low[panel] + width[panel] * (step - 1 + share) / (len(_STEPS) - 1)


def _heights(log_f: LogIntegrand, owner: np.ndarray, low: Floats, high: Floats) -> Floats:
    points = (low * (1 - _NODES[:, None]) + high * (1 + _NODES[:, None])).T / 2
    parts = [
        log_f(points[k : k + _AT_ONCE], owner[k : k + _AT_ONCE, None])
        for k in range(0, len(owner), _AT_ONCE)
    ]
    return np.maximum(np.concatenate(parts), _FLOOR)


def _weigh(heights: Floats, width: Floats) -> tuple[Floats, Floats]:
    """Return each panel's log integral, and its error as a share of that."""
    top = heights.max(axis=1)
    values = np.exp(heights - top[:, None])
    fine = values @ _FINE
    return top + np.log(fine * width / 2), np.abs(values[:, ::2] @ _COARSE / fine - 1)


@np.errstate(over="ignore", divide="ignore")
def integrate(log_f: LogIntegrand, low: Floats, high: Floats) -> Panels:
    """Integrate over first panels shaped (integral, panel), of which any may be empty.

    A peak is found however narrow it is, unless its first panel holds another one too.
    """
    count, used = len(low), high > low
    owner: Any
    owner, low, high = np.nonzero(used)[0], low[used], high[used]
    heights = _heights(log_f, owner, low, high)
    logs, errors = _weigh(heights, high - low)
    for _ in range(_MOST_ROUNDS):
        top = np.full(count, _FLOOR)
        np.maximum.at(top, owner, logs)
        shares = np.exp(logs - top[owner])
        total: Any = np.bincount(owner, shares, count)
        parts, log = shares * errors / total[owner], top + np.log(total)
        noise = ROUNDING * np.abs(log)
        middle = (low + high) / 2
        split = (parts > (TOLERANCE / 4 + noise)[owner]) & (low < middle) & (middle < high)
        if not split.any() or len(owner) > _MOST_PANELS * count:
            break
        new = (
            np.tile(owner[split], 2),
            *np.hstack([[low[split], middle[split]], [middle[split], high[split]]]),
        )
        found = _heights(log_f, *new)
        old = owner, low, high, heights, logs, errors
        owner, low, high, heights, logs, errors = (
            np.concatenate([kept[~split], added])
            for kept, added in zip(old, (*new, found, *_weigh(found, new[2] - new[1])), strict=True)
        )
    error = np.bincount(owner, parts, count)
    if not np.all(error <= _MOST_ERROR + 100 * noise):
        raise UnreliableError("An integral did not converge, as the data or the prior are extreme.")
    return Panels(log, np.maximum(error, TOLERANCE) + noise, owner, low, high, heights)


def between(log_f: LogIntegrand, breaks: Floats) -> Panels:
    """Integrate from the least to the greatest of each row's breaks."""
    breaks = np.sort(breaks, axis=-1)
    return integrate(log_f, breaks[:, :-1], breaks[:, 1:])
