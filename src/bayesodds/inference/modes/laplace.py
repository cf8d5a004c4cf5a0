"""Optimise the smoothed density from many points, and take the Laplace approximation at each."""

from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from bayesodds.inference.modes import quasi_newton
from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.smoothing import CORNER_COUNT, LAP_STEPS, LAP_TOLERANCE, smoothed
from bayesodds.inference.optimise import minimise_each
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points, Square
from bayesodds.numerics.compiling import side_by_side
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

MOST_PROBED = 32  # axes


@np.errstate(all="ignore")
def climb(
    target: Target,
    metric: Square,
    centres: Points,
    log_widths: Points,
    scales: Points,
    slack: Floats,
) -> tuple[Points, Points, Floats]:
    """Improve each start for a few steps, in units of its `scales` times the shared `metric`.

    `slack`, shaped (start, site), is the share of each latent's log prior that is left out.
    The steps are taken on the host, as their loop would take longer to compile than any model.
    """

    def unpack(runs: np.ndarray, steps: Points) -> tuple[Points, Points]:
        moves, growth = steps[:, : target.dim], steps[:, target.dim :]
        return centres[runs] + scales[runs] * (moves @ metric.T), log_widths[runs] + growth

    def losses(runs: np.ndarray, steps: Points) -> tuple[Floats, Points]:
        scores_at = partial(target.scores, slack=slack[runs].repeat(CORNER_COUNT, axis=0))
        heights, along, outward = smoothed(scores_at, *unpack(runs, steps))
        return -heights, -np.hstack([(along * scales[runs]) @ metric, outward])

    starts = np.zeros((len(centres), 2 * target.dim))
    steps, values = minimise_each(losses, starts, LAP_STEPS, LAP_TOLERANCE)
    return *unpack(np.arange(len(steps)), steps), -values


def one_lap(target: Target, *given: Any) -> tuple[Floats, Floats, Floats]:
    """Like `climb`, in the way that suits the target."""
    return (quasi_newton.climb if target.marginal else climb)(target, *given)


def no_slack(target: Target, *starts: int) -> Floats:
    return np.zeros((*starts, len(target.layout.latents)))


def profile(target: Target, points: Points, widths: Points, axis: int, batch: int) -> Floats:
    """Climb from each point in all coordinates but one, `batch` points at a time."""
    parts = points, np.log(widths), np.where(np.arange(target.dim) == axis, 0.0, widths)

    def climb_from(first: int) -> Floats:
        some = [part[first : first + batch] for part in (*parts, no_slack(target, len(points)))]
        return one_lap(target, np.eye(target.dim), *some)[0]

    return np.concatenate(side_by_side(climb_from, range(0, len(points), batch)))


def probe_widths(target: Target, centre: Points, steps: Floats) -> Floats:
    """Return the multiple of each step at which the density has fallen on both sides."""
    multiples = 2.0 ** np.arange(48)
    moves = np.concatenate([[0.0], multiples, -multiples])[:, None, None] * steps
    heights = target.log_joints(centre + moves.reshape(-1, target.dim)).reshape(moves.shape[:2])
    fallen = (heights[1:] < heights[0] - 1).reshape(2, len(multiples), -1).all(axis=0)
    return multiples[fallen.argmax(axis=0)]


def gaussian_from_secants(
    secants: Float[np.ndarray, "*batch dim dim"], widths: Points
) -> tuple[Floats, Floats, Points]:
    """Return the Laplace approximation's factor, its inverse, and the lengths of its axes.

    `secants` are differences of the gradient, in units of the `widths` over which they were taken.
    """
    values, vectors = np.linalg.eigh((secants + secants.mT) / 2)
    lengths = np.clip(np.abs(values), 1e-14, 1e100) ** -0.5
    factor = widths[..., None] * vectors * lengths[..., None, :]
    return factor, (vectors / lengths[..., None, :]).mT / widths[..., None, :], lengths


def measure_mode(target: Target, centre: Points, log_width: Points, height: float) -> Mode:
    """Measure curvature by differences of the gradient, a width apart to step over kinks."""
    log_width = np.clip(log_width, -300, 300)
    width = np.exp(log_width)
    steps = np.diag(width)
    probes = np.concatenate([centre - steps, centre + steps])
    heights, scores = quasi_newton.scores_at(target, probes, width)
    # The four points may straddle a real mode from afar. The centre itself then lies low.
    peak = target.log_joints(centre[None])[0]
    height = min(height, peak - target.dim / 2 + log_width.sum())
    rows = (scores[: target.dim] - scores[target.dim :]) * width / 2
    usable = np.isfinite(heights).reshape(2, -1).all(axis=0) & np.isfinite(rows).all(axis=1)
    usable &= np.diag(rows) > 1e-3
    # The density is flat along these, or meets an edge of the support.
    if len(axes := np.flatnonzero(~usable)[:MOST_PROBED]):
        width[axes] *= probe_widths(target, centre, steps[axes])
    secants = np.where(np.outer(usable, usable), rows, np.eye(target.dim))
    factor, unfactor, lengths = gaussian_from_secants(secants, width)
    return Mode(
        centre, factor, unfactor, height + (np.log(width * lengths) - log_width).sum(), peak
    )


def converge(
    target: Target, points: Points, scales: Floats, widths: Points
) -> tuple[Floats, Floats, Floats]:
    """Climb from all points until those that could matter have stopped. Returns the best first."""
    centres, log_widths, metric = points, np.log(widths), np.eye(target.dim)
    heights = np.full(len(points), -np.inf)
    for lap in range(16):
        before = heights
        slack = no_slack(target, len(points))
        centres, log_widths, heights = one_lap(target, metric, centres, log_widths, scales, slack)
        if not np.isfinite(heights).any():
            break
        # A steep start can shrink a width until it moves nothing, and the climb would stall.
        least = np.log(1e-13 * np.abs(centres) + 1e-130)
        collapsed = (log_widths < least).any(axis=1) & np.isfinite(heights)
        log_widths = np.where(log_widths < least, least + 7, log_widths)
        gains = np.where(np.isfinite(heights), heights, 0) - np.where(
            np.isfinite(heights), before, 0
        )
        margin = NEGLIGIBLE_MODE if lap < 3 else 3.0
        climbing = (gains > 0.05) & (heights + 3 * gains > heights.max() - margin)
        if not climbing.any() and not collapsed[heights.argmax()]:
            break
        scales = np.exp(np.minimum(log_widths, 300))
        if lap >= 3 and lap % 2:  # slow progress means strong correlations
            best = int(heights.argmax())
            gaussian = measure_mode(target, centres[best], log_widths[best], heights[best])
            metric = gaussian.factor / scales[best][:, None]
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    return centres[order], log_widths[order], heights[order]
