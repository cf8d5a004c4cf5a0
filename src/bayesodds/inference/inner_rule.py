"""Choose the nodes with which a marginal target samples its local parameters, and test them.

The rule is unbiased, so a poor choice shows as noise. It could hide only mass that no node ever
nears, and two tests look for that.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bayesodds.inference.thresholds import MOST_INNER_VARIANCE, NEGLIGIBLE_MODE, agree
from bayesodds.numerics.arrays import Point, Points
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.sparse_cholesky import Factor
from bayesodds.targets.marginal import lattices
from bayesodds.targets.marginal.lattices import CHUNK, MOST_NODES
from bayesodds.targets.marginal.sampled import Rule, SampledIntegral
from bayesodds.targets.marginal.target import Marginal, with_integral
from bayesodds.targets.structure.search import SMALL_GROUP

_SPREADS = (0.0, 0.6, 0.8, 1.1, 1.5, 2.1, 3.0)
_REPEATS = 4  # at each of a few points
_OUTER_VARIANCE = 0.03  # of the outer weights, as a rule, after what Sobol points remove
_STARTS = 16
_NEAR = 6.0  # standard deviations, within which any rule has nodes


class UnsoundError(Exception):
    """The locals cannot be integrated out so. The message says why."""


class _Trial(NamedTuple):
    """Log integrals by (point, repeat)."""

    spread: float
    nodes: int
    values: np.ndarray

    @property
    def variance(self) -> float:
        finite = np.isfinite(self.values).all()
        return float(self.values.var(axis=1, ddof=1).mean()) if finite else np.inf


class _End(NamedTuple):
    point: Array
    widths: Array
    heights: Array  # by group, as are the others
    log_masses: Array
    first_heights: Array


@compiled("quick")
def _ends(integral: SampledIntegral, globals_: Point, starts: Array) -> _End:
    conditional, groups = integral.conditional, integral.groups
    terms = conditional.given(globals_)

    def end(start: Array) -> _End:
        peak = integral.peak(globals_, start)
        widths = (
            Factor.of(conditional.plan, conditional.precision(terms, peak.point)).diagonal ** -0.5
        )
        log_masses = peak.heights + groups.sum(jax.numpy.log(widths))
        return _End(peak.point, widths, peak.heights, log_masses, groups.split(terms(start))[0])

    return jax.lax.map(end, starts)


def compile_ahead(marginal: Marginal) -> None:
    if isinstance(integral := marginal.integral, SampledIntegral):
        _ends.ahead(
            integral, np.zeros(marginal.target.dim), np.zeros((1, integral.conditional.dim))
        )


@np.errstate(all="ignore")
def _has_hidden_mass(
    integral: SampledIntegral, starts: Points, home: _End, ends: _End, reach: float
) -> bool:
    """Whether some group has a higher peak, or mass at a start or at its end that lies far off."""
    labels = (
        np.arange(starts.shape[1])
        if integral.groups.labels is None
        else np.asarray(integral.groups.labels)
    )

    def distances(points: Points) -> np.ndarray:
        found = np.zeros((len(points), integral.groups.count))
        for row, point in zip(found, points, strict=True):
            np.fmax.at(row, labels, np.abs(point - home.point[0]) / home.widths[0])
        return found

    # A long chain's nodes stay with one peak, however near another is.
    apart = distances(ends.point) > (reach if integral.groups.largest <= SMALL_GROUP else 1.0)
    other_peak = apart & (ends.log_masses > home.log_masses - NEGLIGIBLE_MODE)
    spike = (ends.heights > home.heights + 1) & (
        ends.log_masses - ends.heights < home.log_masses - home.heights - 2
    )
    far = distances(starts)
    slab = (far > reach) & (ends.first_heights + np.log(far) > home.heights - NEGLIGIBLE_MODE / 2)
    return bool((other_peak | spike | slab).any())


def choose_rule(marginal: Marginal, points: Points, rng: np.random.Generator) -> SampledIntegral:
    """`points` are typical values of the globals, their mode first."""
    integral = marginal.integral
    assert isinstance(integral, SampledIntegral)
    ends_from = partial(in_batches, partial(_ends, integral, points[0]), size=1, spread=True)
    home = ends_from(np.zeros((1, integral.conditional.dim)))
    # The noise depends on all but the last bits of a point.
    repeats = points[:, None] + 1e-10 * np.arange(_REPEATS)[:, None] * (
        np.abs(points[:, None]) + 1e-100
    )

    def with_rule(spread: float, nodes: int) -> SampledIntegral:
        rule = Rule(lattices.table(spread), home.point[0], np.int32(nodes // CHUNK), np.True_)
        return integral._replace(rule=rule)

    def trial(spread: float, nodes: int) -> _Trial:
        target = with_integral(marginal.target, with_rule(spread, nodes))
        return _Trial(
            spread, nodes, target.log_joints(np.concatenate(repeats)).reshape(len(points), -1)
        )

    def work(tried: _Trial) -> float:
        return (np.expm1(min(tried.variance, 100)) + _OUTER_VARIANCE) * integral.cost_with(
            tried.nodes
        )

    # Heavy tails in each of many variables would leave no node in the bulk of them all.
    spreads = _SPREADS if integral.groups.largest <= SMALL_GROUP else _SPREADS[:1]
    best = min((trial(spread, 2 * CHUNK) for spread in spreads), key=work)
    while best.nodes < MOST_NODES and best.variance > _OUTER_VARIANCE:
        wider = spreads[spreads.index(best.spread) :][:2]  # more nodes can afford to reach further
        finer = min((trial(spread, 2 * best.nodes) for spread in wider), key=work)
        if work(finer) > work(best) and best.variance < MOST_INNER_VARIANCE / 2:
            break
        best = finer
    if not best.variance <= MOST_INNER_VARIANCE:
        raise UnsoundError(f"their integral is too noisy, even on {best.nodes:,} nodes")

    check = trial(
        max(2 * best.spread, 1.1) if len(spreads) > 1 else 0.0, min(8 * best.nodes, MOST_NODES)
    )
    # The log of an unbiased estimate lies below the truth by about half its variance.
    gap = (check.values - best.values).mean() + (check.variance - best.variance) / 2
    if not agree(gap, np.sqrt(2 * (check.variance + best.variance) / best.values.size), 1e-4):
        raise UnsoundError("a wider rule gives another integral")
    starts = marginal.whole.prior_draws(_STARTS, rng)[0][:, marginal.coordinates]
    starts = np.vstack([np.nan_to_num(starts), -home.point])
    reach = max(_NEAR, -np.quantile(lattices.table(best.spread).nodes, 1e-3))
    for some in np.array_split(starts, max(starts.size // 2**22, 1)):
        if len(some) and _has_hidden_mass(integral, some, home, ends_from(some), reach):
            raise UnsoundError("given the others, they have more than one mode")
    return with_rule(best.spread, best.nodes)
