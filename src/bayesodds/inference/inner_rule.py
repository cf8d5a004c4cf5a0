"""Choose the nodes with which a marginal target samples its local parameters, and test them.

The rule is unbiased, so a poor choice shows as noise. It could hide only mass that no node ever
nears, and two tests look for that.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesodds.inference.thresholds import MOST_INNER_VARIANCE, NEGLIGIBLE_MODE, agree
from bayesodds.numerics.arrays import Point, Points
from bayesodds.numerics.batches import in_batches
from bayesodds.numerics.compiling import compiled
from bayesodds.numerics.sparse_cholesky import Factor, variances
from bayesodds.targets.marginal import lattices
from bayesodds.targets.marginal.lattices import CHUNK, MOST_NODES
from bayesodds.targets.marginal.sampled import Rule, SampledIntegral
from bayesodds.targets.marginal.target import Marginal, with_integral
from bayesodds.targets.structure.search import SMALL_GROUP

_SPREADS = (0.0, 0.7, 1.0, 1.4, 2.0, 2.8)
_TRIALS = 16  # integrals, over a few points
_QUIET = 0.08  # a variance above which the outer weights may be too uneven to pass
_STARTS = 16
_NEAR = 6.0  # standard deviations, within which any rule has nodes


class UnsoundError(Exception):
    """The locals cannot be integrated out so. The message says why."""


class _Choice(NamedTuple):
    spread: float
    nodes: int
    replicates: int


class _Trial(NamedTuple):
    """Log integrals by (point, repeat)."""

    choice: _Choice
    values: np.ndarray

    @property
    def variance(self) -> float:
        finite = np.isfinite(self.values).all()
        return float(self.values.var(axis=1, ddof=1).mean()) if finite else np.inf


class _End(NamedTuple):
    point: Any
    widths: Any
    heights: Any  # by block, as are the others
    log_masses: Any
    first_heights: Any


@compiled("quick")
def _ends(integral: SampledIntegral, globals_: Point, starts: Array) -> _End:
    conditional, groups = integral.conditional, integral.blocks
    terms = conditional.given(globals_)

    def end(start: Array) -> _End:
        peak = integral.peak(globals_, start)
        precision = conditional.precision(terms, peak.point)
        pivots = Factor.of(conditional.plan, precision).diagonal
        log_masses = peak.heights - groups.sum(jnp.log(pivots)) / 2
        widths = jnp.sqrt(jnp.abs(variances(conditional.plan, precision)))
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
    blocks = integral.blocks

    def distances(points: Points) -> np.ndarray:
        found = np.zeros((len(points), blocks.count))
        for row, point in zip(found, points, strict=True):
            np.fmax.at(row, blocks.by_local, np.abs(point - home.point[0]) / home.widths[0])
        return found

    # A long chain's nodes stay with one peak, however near another is.
    apart = distances(ends.point) > (reach if blocks.largest <= SMALL_GROUP else 1.0)
    other_peak = apart & (ends.log_masses > home.log_masses - NEGLIGIBLE_MODE)
    spike = (ends.heights > home.heights + 1) & (
        ends.log_masses - ends.heights < home.log_masses - home.heights - 2
    )
    far = distances(starts)
    slab = (far > reach) & (ends.first_heights + np.log(far) > home.heights - NEGLIGIBLE_MODE / 2)
    return bool((other_peak | spike | slab).any())


@np.errstate(invalid="ignore")
def choose_rule(marginal: Marginal, points: Points, rng: np.random.Generator) -> SampledIntegral:
    """`points` are typical values of the globals, their mode first."""
    integral = marginal.integral
    assert isinstance(integral, SampledIntegral)
    ends_from = partial(in_batches, partial(_ends, integral, points[0]), size=1, spread=True)
    # About the variance of the outer weights, after what Sobol points remove.
    outer = 0.02 + 0.006 * min(marginal.target.dim, 8) ** 2
    home = ends_from(np.zeros((1, integral.conditional.dim)))

    def with_rule(choice: _Choice) -> SampledIntegral:
        counts = np.int32(choice.nodes // CHUNK), np.int32(choice.replicates)
        seed = rng.integers(1, 2**63, dtype=np.uint64)
        return integral._replace(
            rule=Rule(lattices.table(choice.spread), home.point[0], *counts, seed)
        )

    def trial(*choice: Any) -> _Trial:
        repeats = range(max(_TRIALS // len(points), 2))
        targets = (with_integral(marginal.target, with_rule(_Choice(*choice))) for _ in repeats)
        return _Trial(_Choice(*choice), np.stack([t.log_joints(points) for t in targets], axis=1))

    def work(tried: _Trial) -> float:
        cost = integral.cost_with(tried.choice.nodes * max(tried.choice.replicates, 1))
        return float(np.expm1(min(tried.variance, 100)) + outer) * cost

    # Heavy tails in each of many variables would leave no node in the bulk of them all.
    spreads = _SPREADS if integral.groups.largest <= SMALL_GROUP else _SPREADS[:1]
    # With no replicates, the shared effects stay at their mean, and their noise hides no other.
    nodes = CHUNK * min(integral.groups.largest, 2)
    best = min((trial(spread, nodes, 0) for spread in spreads), key=work)

    def more_nodes(spread: float, nodes: int, replicates: int) -> list[_Trial]:
        wider = spreads[spreads.index(spread) :][: 2 if spread else 3]  # they can reach further
        return [trial(one, 2 * nodes, replicates) for one in wider]

    def more_replicates(spread: float, nodes: int, replicates: int) -> list[_Trial]:
        return [trial(spread, nodes, 2 * replicates)]

    def refined(best: _Trial, finer: Callable[..., list[_Trial]]) -> _Trial:
        while (
            best.choice.nodes * max(best.choice.replicates, 1) < MOST_NODES
            and best.variance > outer / 4
        ):
            tried = min(finer(*best.choice), key=work)
            if work(tried) > work(best) and best.variance < _QUIET:
                break
            best = tried
        if not best.variance <= MOST_INNER_VARIANCE:
            raise UnsoundError("their integral is too noisy, even on the most nodes")
        return best

    best = refined(best, more_nodes)
    spread, nodes, _ = best.choice
    check = trial(
        max(2 * spread, 1.0) if integral.groups.largest <= 2 else spread,
        min(4 * nodes, MOST_NODES),
        0,
    )
    # The log of an unbiased estimate lies below the truth by about half its variance.
    gap = (check.values - best.values).mean() + (check.variance - best.variance) / 2
    if not agree(gap, np.sqrt(2 * (check.variance + best.variance) / best.values.size), 1e-4):
        raise UnsoundError("a wider rule gives another integral")
    choice = (
        refined(trial(spread, nodes, 2), more_replicates).choice
        if integral.shared
        else _Choice(spread, nodes, 1)
    )
    starts = marginal.whole.prior_draws(_STARTS, rng)[:, marginal.coordinates]
    starts = np.vstack([np.nan_to_num(starts), -home.point])
    reach = max(_NEAR, -np.quantile(lattices.table(spread).nodes, 1e-3))
    for some in np.array_split(starts, max(starts.size // 2**22, 1)):
        if len(some) and _has_hidden_mass(integral, some, home, ends_from(some), reach):
            raise UnsoundError("given the others, they have more than one mode")
    return with_rule(choice)
