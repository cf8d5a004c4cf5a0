"""The rank-sum and signed-rank tests of van Doorn and others (2020), by quadrature.

The data are the order of latent normal values. The likelihood of their shift is log-concave and
smooth, so it is worked out at a few points and interpolated.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.polynomial import Chebyshev
from scipy import special

from bayesodds.comparison.result import Comparison
from bayesodds.errors import InputError, UnreliableError
from bayesodds.numerics.weights import Floats
from bayesodds.standard import orderings
from bayesodds.standard.effect import (
    Likelihood,
    Prior,
    StudentEffect,
    against_null,
    read_prior,
    regions,
)
from bayesodds.standard.two_samples import Samples, checked_rows, read_samples

_MOST_EFFECT = 14.0  # past which two normal samples never overlap
_DROP = 30.0  # nats by which the likelihood has fallen at the ends of its interpolation
_MOST_ERROR = 2e-3
Blocks = tuple[tuple[int, int], ...]


def _blocks(data: dict[str, Floats]) -> np.ndarray:
    """Count each rank's values of the two kinds."""
    ranks = np.unique(data["rank"], return_inverse=True)[1]
    return np.column_stack([np.bincount(ranks, data["first"] == k) for k in (1, 0)]).astype(int)


def _landmark(blocks: np.ndarray, folded: bool) -> tuple[float, float]:
    """Guess the effect from the rank statistic."""
    (first, second), sizes = blocks.sum(axis=0), blocks.sum(axis=1)
    if folded:
        ranks = sizes.cumsum() - (sizes - 1) / 2
        wins, pairs, factor, size = ranks @ blocks[:, 0], ranks @ sizes, 0.5**0.5, first + second
    else:
        wins = blocks[:, 0] @ (blocks[:, 1].cumsum() - blocks[:, 1] / 2)
        pairs, factor, size = 1.0 * first * second, 2**0.5, 1 / (1 / first + 1 / second)
    centre = factor * special.ndtri((wins + 0.5) / (pairs + 1))
    return centre, math.sqrt((1 + centre**2 / 2) / size)


@lru_cache(maxsize=8)
def _interpolated(key: Blocks, folded: bool, hull: tuple[float, float]) -> tuple[Chebyshev, float]:
    """Return the log likelihood ratio over the hull and a margin round it, and its error."""
    blocks = np.array(key)
    centre, width = _landmark(blocks, folded)

    def at(effect: float) -> Any:
        return orderings.log_ratio(blocks, effect / (1 if folded else 2), folded)

    ends = []
    for side, edge in ((-1, min(hull[0], centre)), (1, max(hull[1], centre))):
        level, margin = at(edge).log, 9 * width / (1 + abs(edge - centre) / width / 4)
        while side * edge + margin < _MOST_EFFECT and at(edge + side * margin).log > level - _DROP:
            margin *= 1.6
        ends.append(side * min(side * edge + margin, _MOST_EFFECT))
    known = dict[int, Any]()
    for step in (32, 16, 8, 4, 2):  # Chebyshev points nest
        places = np.arange(0, 257, step)
        nodes = np.mean(ends) - np.ptp(ends) / 2 * np.cos(np.pi * places / 256)
        known |= {k: at(x) for k, x in zip(places.tolist(), nodes, strict=True) if k not in known}
        logs, errors = np.array([known[k] for k in places.tolist()]).T
        curve = Chebyshev.fit(nodes, logs, len(nodes) - 1, domain=ends)
        error = errors.max() + (tail := np.abs(curve.coef[-2:]).sum())
        if tail <= max(2 * errors.max(), 1e-8):
            break
    if not error <= _MOST_ERROR:
        raise UnreliableError("The likelihood of these ranks could not be worked out to 0.002.")
    return curve, float(error)


@dataclass(frozen=True)
class Ranks(StudentEffect):
    """Two samples are latently N(+-delta / 2, 1), and only their order is seen.

    One sample is latently N(delta, 1), and only its signs and the order of its sizes are seen.
    The data are each value's `rank` from 0, and whether it is of the `first` sample, or positive.
    """

    data_names = row_names = ("first", "rank")
    samples: int = 1
    ranks: int = 1  # how many different ones there are

    def program(self, first: Any, rank: Any, **prior: Any) -> None:
        """The latent values are integrated out, but for the largest of each rank."""
        delta, folded = self.sample_effect(**prior), self.samples == 1
        member = rank[:, None] == jnp.arange(self.ranks)
        blocks = jnp.stack([first @ member, (1 - first) @ member], axis=1)
        gaps = dist.Normal(0, 2).expand([self.ranks - 1]).to_event(1)
        free = numpyro.sample("gaps", gaps)
        logged = np.arange(self.ranks - 1) >= (not folded)
        cuts = jnp.where(logged, jnp.exp(free), free).cumsum()
        shift, functions = delta / self.samples, jax.scipy.special
        density = orderings.log_density_of_cuts(cuts, blocks, shift, folded, jnp, functions)
        numpyro.factor("order", density + free @ logged - gaps.log_prob(free))

    def check_data(self, data: dict[str, Any]) -> dict[str, Any]:
        rows = checked_rows(data, self.data_names if self.samples == 2 else ("rank",))
        return rows | {"first": np.asarray(data["first"], float)}

    def likelihood(self, data: dict[str, Any]) -> Likelihood:
        blocks, folded = _blocks(data), self.samples == 1
        log_z = orderings.log_chance_at_zero(blocks, folded)
        if not self.region:
            return Likelihood(log_z, np.zeros_like, [])
        marks = [0.0, self.location, *(e for part in self.region for e in part if math.isfinite(e))]
        if max(map(abs, marks)) > _MOST_EFFECT / 2:
            raise InputError(f"Ranks cannot tell effects over {_MOST_EFFECT / 2:g} apart.")
        key = tuple(map(tuple, orderings.merged(blocks).tolist()))
        curve, error = _interpolated(key, folded, (min(marks), max(marks)))
        # Being concave, it lies below its tangents. If the samples do not overlap, one is level.
        falls = np.abs(curve.deriv()(curve.domain)) * (curve.deriv()(curve.domain) * [1, -1] > 0.1)

        def log_ratio(effects: Floats) -> Floats:
            near = effects.clip(*curve.domain)
            return curve(near) - np.where(effects < near, falls[0], falls[1]) * abs(effects - near)

        return Likelihood(log_z, log_ratio, [_landmark(blocks, folded)], error)


def _test(read: Samples, title: str, alternative: Any, prior: Any, interval: Any) -> Comparison:
    where, null = regions(alternative, interval)
    y, notes = read.data["y"], read.notes
    if (first := read.data.get("first")) is None:
        notes += (f"Left out {(y == 0).sum():,} differences of 0.",) * (0 in y)
        y, first = np.abs(y[y != 0]), (y[y != 0] > 0) * 1.0
    values, ranks = np.unique(y, return_inverse=True)
    if len(values) < len(read.data):
        raise InputError("All values are tied, or all differences are 0, so there are no ranks.")
    model = Ranks(where, *read_prior(prior, Prior()), len(read.data), len(values))
    meaning = f"the shift of {read.contrast} on a latent normal scale"
    about = {"title": title, "descriptives": read.descriptives, "notes": notes}
    return against_null(model, null, {"first": first, "rank": ranks}, meaning, **about)


def rank_sum(
    x: Any,
    y: Any,
    alternative: str | tuple[float, float] = "two-sided",
    prior: Any = None,
    *,
    interval: tuple[float, float] | None = None,
    mu: float = 0.0,
) -> Comparison:
    """Test whether x lies above or below y, from their ranks. The arguments are those of `ttest`.

    Examples:
        >>> import bayesodds as bo
        >>> bo.rank_sum([5, 7, 8, 9, 12], [1, 2, 2, 4, 6]).best
        'alternative'
    """
    if y is None:
        raise InputError("A rank-sum test takes two samples. For one, use signed_rank.")
    return _test(read_samples(x, y, False, mu), "Rank-sum test", alternative, prior, interval)


def signed_rank(
    x: Any,
    y: Any = None,
    alternative: str | tuple[float, float] = "two-sided",
    prior: Any = None,
    *,
    interval: tuple[float, float] | None = None,
    mu: float = 0.0,
) -> Comparison:
    """Test whether x, or x minus its pair in y, lies above or below `mu`, from the signed ranks.

    Differences of 0 are left out. The arguments are those of `ttest`.
    """
    read = read_samples(x, y, y is not None, mu)
    return _test(read, "Signed-rank test", alternative, prior, interval)
