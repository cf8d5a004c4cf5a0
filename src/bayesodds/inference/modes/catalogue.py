"""The modes that a search has found so far, and the local optimisation that adds to them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesodds.inference.modes.climbing import converge
from bayesodds.inference.modes.curvature import measure_mode
from bayesodds.inference.modes.effort import WIDE, effort_for
from bayesodds.inference.modes.mode import Mode
from bayesodds.inference.modes.scans import is_unexplained
from bayesodds.inference.thresholds import MOST_MODES, NEGLIGIBLE_MODE
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.compiling import side_by_side
from bayesodds.numerics.weights import Floats
from bayesodds.targets.target import Target

ROUND = WIDE.starts


class Start(NamedTuple):
    """Points to optimise from, the `scales` of the first steps, and the `widths` to smooth over.

    Unless they are `independent` of the known modes, reaching one says nothing of its basin's size.
    """

    points: Points
    scales: Any
    widths: Any
    independent: bool = True


def _same_mode(target: Target, mode: Mode, centre: Points, log_width: Points, peak: float) -> bool:
    narrower = np.log(mode.widths) - log_width
    contrast = abs(peak - mode.peak) > 1.0 and (np.sign(peak - mode.peak) * narrower).max() > 1.5
    if mode.distance(centre) < 2.0 and not contrast:
        return True
    heights = target.log_joints(np.linspace(mode.centre, centre, 16))
    # A spike on a slab has no valley before it. But it is higher and narrower, and the way up
    # sags below a straight line, as it never does on one smooth peak.
    if contrast and (np.linspace(heights[0], heights[-1], 16) - heights).max() > 0.5 * abs(
        peak - mode.peak
    ):
        return False
    return bool(heights.min() > min(heights[0], heights[-1]) - 1.0 or mode.distance(centre) < 2.0)


def _record(
    target: Target,
    modes: list[Mode],
    centres: Points,
    log_widths: Points,
    heights: Floats,
    hits: int,
) -> None:
    """Count each optimum as so many `hits` on the mode that it repeats, or on a new one."""
    peaks, known = target.log_joints(centres) if len(centres) else heights, len(modes)
    for centre, log_width, height, peak in zip(centres, log_widths, heights, peaks, strict=True):
        if height < heights[0] - 2 * NEGLIGIBLE_MODE or len(modes) - known > 2 * MOST_MODES:
            break
        # A slab round a mode spans much ground, but is not every narrow peak on that ground.
        rivals = (m for m in modes if not m.concentric or alike(m.widths, np.exp(log_width)))
        nearest = sorted(rivals, key=lambda mode: float(mode.distance(centre)))[:2]
        same = next((m for m in nearest if _same_mode(target, m, centre, log_width, peak)), None)
        if same is None:
            modes.append(replace(measure_mode(target, centre, log_width, height), hits=hits))
            continue
        same.hits += hits
        # Four points that straddle two modes make a false one, which must not hide either.
        if peak > same.peak + 1 and peak - target.dim / 2 + log_width.sum() > same.log_mass + 1:
            vars(same).update(vars(measure_mode(target, centre, log_width, height)), hits=same.hits)
    modes.sort(key=lambda mode: -mode.log_mass)


def alike(widths: Points, others: Floats) -> bool:
    return bool(abs(np.log(widths / others).mean()) < 0.7)


class Catalogue:
    """`modes` has them all, heaviest first."""

    def __init__(self, target: Target) -> None:
        self.target, self.modes, self.batch = target, list[Mode](), effort_for(target).starts

    @property
    def found(self) -> list[Mode]:
        """The modes that matter."""
        return [m for m in self.modes if m.log_mass >= self.modes[0].log_mass - NEGLIGIBLE_MODE]

    @property
    def peak(self) -> float:
        return max(mode.peak for mode in self.modes)

    def optimise(self, start: Start) -> tuple[Points, Floats]:
        """Record the modes that the starts lead to, and return the optima and their log masses."""
        known = [(mode, mode.hits) for mode in self.modes]
        if not len(start.points):
            return start.points, np.zeros(0)
        parts = np.broadcast_arrays(*start[:3])

        def converge_from(first: int) -> tuple[Points, Points, Floats]:
            return converge(self.target, *(part[first : first + self.batch] for part in parts))

        ends = side_by_side(converge_from, range(0, len(start.points), self.batch))
        centres, log_widths, heights = map(np.concatenate, zip(*ends, strict=True))
        order = np.argsort(-heights, kind="stable")
        # A few starts are aimed at signs of modes, and do not reach them by luck.
        worth = max(self.batch // len(start.points), 1)
        _record(self.target, self.modes, centres[order], log_widths[order], heights[order], worth)
        for mode, hits in () if start.independent else known:
            mode.hits = hits
        return centres, heights

    def unexplained(self, points: Points) -> np.ndarray:
        """Return, highest first, the places of points that lie well above the modes' Gaussians."""
        heights = self.target.log_joints(points) if len(points) else np.zeros(0)
        expected = np.max([m.peak - m.distance(points) ** 2 / 2 for m in self.found], axis=0)
        above = np.flatnonzero(is_unexplained(heights, expected, self.peak, self.target.dim))
        return above[np.argsort(-heights[above])]
