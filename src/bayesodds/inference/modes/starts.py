"""Scattered points of positive density, from which every search begins."""

from dataclasses import dataclass

import numpy as np

from bayesodds.errors import ModelError
from bayesodds.inference.modes.effort import effort_for
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats
from bayesodds.targets.findings import Findings, raise_findings
from bayesodds.targets.indices import check_indices
from bayesodds.targets.target import Draw, Target

_MOST_NUMBERS, _LEAST_DRAWS = 2**21, 8


@dataclass(frozen=True)
class Starts:
    """Starting points, the most promising first, and a rough scale for each coordinate.

    `log_lost` is the part of Z that prior draws suggest where the prior's density is not finite.
    """

    points: Points
    scale: Floats
    log_lost: float = -np.inf
    heights: Floats | None = None  # of the points, if they are known


def _log_lost(target: Target, prior: Floats, heights: Floats) -> float:
    doubtful = prior[np.isneginf(heights) & np.isfinite(prior).all(axis=1)]
    if not len(doubtful) or not target.layout.can_draw_prior:
        return -np.inf
    log_prior, log_likelihood, _ = target.log_parts(doubtful)
    lost = np.where(np.isfinite(log_prior), -np.inf, log_likelihood)
    return float(np.logaddexp.reduce(lost) - np.log(len(prior)))


def find_starts(target: Target, rng: np.random.Generator, draw: Draw | None = None) -> Starts:
    """Scatter points, and refuse a model whose data or parameters prove invalid on the way."""
    # A target that is too large for all the draws is only checked here, and its marginal searched.
    count = int(
        np.clip(_MOST_NUMBERS // max(target.dim, 1), _LEAST_DRAWS, effort_for(target).draws)
    )
    findings: Findings = {}
    if target.marginal:  # the whole target has been checked
        prior = (draw or target.prior_draws)(count, rng)
    else:
        prior, findings = target.checked_prior_draws(count, rng)
    # Draws of a vague prior overflow, so points round the origin are tried too.
    radii = np.resize([2.0, 2.0, 2.0, 0.5, 2.0, 0.01, 2.0, 20.0], (count // 2, 1))
    box = radii * rng.uniform(-1, 1, (count // 2, target.dim))
    # Where the data bound the parameters, only points far to one side may be possible.
    aside = np.outer([-24, -12, -6, -3, 3, 6, 12, 24], rng.uniform(0.8, 1.2, target.dim))
    points = np.concatenate([prior, box, aside])
    heights = target.log_joints(points)
    usable = np.isfinite(heights) & np.isfinite(points).all(axis=1)
    if not target.dim:  # then data that are ruled out have an exact log Z of minus infinity
        findings = {key: flags for key, flags in findings.items() if key[0] != "ruled-out"}
    best = points[np.where(usable, heights, -np.inf).argmax()]
    # An index out of range comes first, as it may be why a parameter is NaN.
    if not target.marginal:
        check_indices(target.density, target.arguments, target.centring, best)
    raise_findings(findings, target.layout.sites, possible=bool(usable.any()))
    target.check_enumeration(best)
    if target.dim == 0:
        return Starts(points[:1], np.ones(0))
    if not usable.any():
        raise ModelError(
            f"The model's density is zero or NaN at all {len(points)} points tried. Check for NaN "
            "or infinite data, and that the priors allow values under which the data can occur."
        )

    ranked = np.argsort(-heights)[: usable.sum()]
    quartiles = np.quantile(np.nan_to_num(prior, posinf=1e100, neginf=-1e100), [0.25, 0.75], axis=0)
    spread = np.clip(quartiles[1] - quartiles[0], 1e-100, 1e100)
    # Alternate the best with arbitrary ones, which may lie in other basins.
    groups = [ranked, rng.permutation(ranked[ranked < count]), rng.permutation(ranked)]
    if target.regular:  # far from the prior it has only steep walls, which are slow to climb
        del groups[-1]
    # And with the prior's outskirts, which few draws reach.
    drawn = ranked[ranked < count]
    remoteness = np.abs((prior[drawn] - quartiles.mean(axis=0)) / spread).max(axis=1)
    groups.append(drawn[np.argsort(-remoteness)][1::3])
    turns = np.concatenate([np.arange(len(group)) for group in groups])
    order = np.concatenate(groups)[np.argsort(turns, kind="stable")]
    order = order[np.sort(np.unique(order, return_index=True)[1])]
    most = np.where(target.layout.by_coordinate("constrained"), 1.0, 1e12)
    return Starts(
        points[order],
        np.minimum(spread, most),
        _log_lost(target, prior, heights[:count]),
        heights[order],
    )
