"""Optimise the smoothed density from many points at once."""

from functools import partial
from typing import Any

import numpy as np

from bayesodds.inference.modes import quasi_newton
from bayesodds.inference.modes.curvature import measure_mode
from bayesodds.inference.modes.smoothing import CORNER_COUNT, LAP_STEPS, LAP_TOLERANCE, smoothed
from bayesodds.inference.optimise import minimise_each
from bayesodds.inference.thresholds import NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.compiling import side_by_side
from bayesodds.numerics.low_rank import Factor, LowRank
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

_TOGETHER = 512  # runs


@np.errstate(all="ignore")
def climb(
    target: Target,
    metric: Factor,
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


def one_lap(
    target: Target, *given: Any, metric: Factor | None = None
) -> tuple[Floats, Floats, Floats]:
    """Like `climb`, in the way that suits the target."""
    metric = LowRank.identity(target.dim) if metric is None else metric
    return (quasi_newton.climb if target.marginal else climb)(target, metric, *given)


def no_slack(target: Target, *starts: int) -> Floats:
    return np.zeros((*starts, len(target.layout.latents)))


def ascend(target: Target, points: Points, scales: Points) -> tuple[Points, Floats]:
    """Climb the density itself for a few steps, in units of `scales`. Also returns the heights.

    Smoothing would blur a narrow peak away before the other coordinates had moved to suit it.
    """

    def climb_from(first: int) -> tuple[Points, Floats]:
        starts, units = points[first : first + _TOGETHER], scales[first : first + _TOGETHER]

        def losses(runs: np.ndarray, steps: Points) -> tuple[Floats, Points]:
            places = starts[runs] + units[runs] * steps
            heights, scores = quasi_newton.scores_at(target, places, units[runs])
            return -heights, -scores * units[runs]

        steps, values = minimise_each(losses, np.zeros_like(starts), LAP_STEPS, 10 * LAP_TOLERANCE)
        return starts + units * steps, -values

    ends, heights = zip(*side_by_side(climb_from, range(0, len(points), _TOGETHER)), strict=True)
    return np.concatenate(ends), np.concatenate(heights)


def converge(
    target: Target, points: Points, scales: Floats, widths: Points
) -> tuple[Floats, Floats, Floats]:
    """Climb from all points until those that could matter have stopped. Returns the best first."""
    centres, log_widths, metric = points, np.log(widths), None
    heights = np.full(len(points), -np.inf)
    for lap in range(16):
        before = heights
        slack = no_slack(target, len(points))
        centres, log_widths, heights = one_lap(
            target, centres, log_widths, scales, slack, metric=metric
        )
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
