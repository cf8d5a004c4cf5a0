"""A pilot run that chooses the powers and tunes the moves.

Later runs follow its schedule unchanged. Tuning on a run's own particles would bias its Z.
"""

from collections.abc import Callable

import numpy as np
import scipy

from bayesodds.inference.proposals.fit_locals import whiten
from bayesodds.inference.smc.tempering import LADDER, RUNGS, Path, Stage
from bayesodds.numerics.arrays import Points
from bayesodds.numerics.weights import Floats, effective_size, resample

_KEPT_SHARE = 0.7  # of the effective size, in one stage
_MOST_MOVES, _MOST_LEAPS, _MOST_STAGES = 32, 12, 2000
_MIXED = 0.4  # rank correlation with the stage's start
_LEAST_SURVIVORS = 16


class StuckError(Exception):
    """The pilot could not reach the posterior. The message says why."""


def _ranks(values: Floats) -> Floats:
    return scipy.stats.rankdata(np.nan_to_num(values)) / len(values)


def _reined(rows: Floats) -> Floats:
    """Shorten the longest rows, which in heavy tails would rule any covariance."""
    rows = np.clip(np.nan_to_num(rows), -1e100, 1e100)
    lengths = np.linalg.norm(rows / (np.quantile(np.abs(rows), 0.7, axis=0) + 1e-50), axis=1)
    return rows * np.minimum(1.0, np.quantile(lengths, 0.9) / (lengths + 1e-100))[:, None]


class Pilot:
    """`stages` is the schedule, and `evaluations` what it cost to find."""

    def __init__(self, path: Path, points: Points, rng: np.random.Generator) -> None:
        self._path, self._rng, self._power = path, rng, 0.0
        heights = path.heights(0.0, points)
        self._take(points, heights, np.where(np.isfinite(heights), 0.0, -np.inf))
        self._factor, self._unfactor = np.diag(self._widths), np.diag(1 / self._widths)
        self._jumps, self._tries = np.zeros(len(RUNGS)), np.full(len(RUNGS), 1e-9)
        self._chances, self._leaps = np.full(len(RUNGS), 1 / len(RUNGS)), 3
        self.stages, self.evaluations = list[Stage](), 0.0

    def _take(self, points: Points, heights: Floats, log_weights: Floats) -> None:
        if (alive := np.isfinite(log_weights).sum()) < _LEAST_SURVIVORS:
            raise StuckError(
                f"the data are possible at only {alive} of {len(points):,} prior draws"
            )
        chosen = resample(log_weights, len(points), self._rng)
        self._points, self._heights = points[chosen], heights[chosen]
        widths = np.subtract(*np.quantile(self._points, [0.9, 0.1], axis=0)) / 2.5
        self._widths = np.where(widths > 0, widths, 1.0)

    def _rises(self, power: float) -> Floats:
        self.evaluations += len(self._points)
        return self._path.heights(power, self._points) - self._heights

    def _next_power(self) -> float:
        def bearable(log_rise: float) -> bool:
            rises = self._rises(min(self._power + np.exp(log_rise), 1.0))
            return effective_size(rises) >= _KEPT_SHARE * np.isfinite(rises).sum()

        if bearable(0.0):
            return 1.0
        low, high = np.log(self._power) - 6 if self._power else -650.0, 0.0
        while high - low > 0.1:
            middle = (low + high) / 2
            low, high = (middle, high) if bearable(middle) else (low, middle)
        return float(min(self._power + np.exp(low), 1.0))

    def _refit(self, scores: Points) -> None:
        """Update the units of the moves. No direction may be wider than its gradients allow."""
        moves = _reined((self._points - np.median(self._points, axis=0)) @ self._unfactor.T)
        scores, count = _reined(scores), len(scores)
        try:
            with np.errstate(all="raise", under="ignore"):
                factor, unfactor = whiten(moves, scores, np.full(count, 1 / count))
                forces, axes = np.linalg.eigh((scores @ factor).T @ (scores @ factor) / count)
        except np.linalg.LinAlgError, FloatingPointError:
            return
        # Between separated modes the spread overstates how far a particle can move.
        excess = np.sqrt(np.maximum(forces / (1 + np.sqrt(len(forces) / count)) ** 2, 1.0))
        self._factor = self._factor @ factor @ (axes / excess) @ axes.T
        self._unfactor = (axes * excess) @ axes.T @ unfactor @ self._unfactor

    def _favour(self, rungs: np.ndarray, jumps: Floats) -> None:
        """Favour the step sizes that have moved particles the farthest in rank."""
        self._jumps = 0.7 * self._jumps + np.bincount(rungs, jumps**2, len(RUNGS))
        self._tries = 0.7 * self._tries + np.bincount(rungs, minlength=len(RUNGS))
        merit = (self._jumps / (self._tries + 10)) ** 4 + 1e-100
        merit /= merit.sum()
        near = scipy.ndimage.convolve1d(
            merit.reshape(2, -1), [0.03, 0.05, 0.1, 0.78, 0.04, 0, 0], mode="constant"
        )
        near = near.ravel()
        self._chances = 0.94 * near / near.sum() + 0.06 / len(RUNGS)
        typical = np.exp(merit @ np.log(RUNGS))
        self._leaps = int(np.clip(np.round(1.5 / typical), 2, _MOST_LEAPS))

    def _stage(self, low: float, moves: int) -> Stage:
        units = self._factor, self._widths
        return Stage(low, self._power, moves, self._leaps, *units, self._chances)

    def _move(self, all_at_once: bool = False) -> tuple[Floats, np.ndarray]:
        stage = self._stage(self._power, 1)
        if all_at_once:
            chances = self._chances * (np.arange(len(RUNGS)) < len(LADDER))
            stage = stage._replace(chances=chances / chances.sum())
        moved = self._path.advance(stage, self._points, self._heights, self._rng)
        self.evaluations += stage.evaluations * len(self._points)
        self._points, self._heights = moved.points, moved.heights
        return moved.scores, moved.rungs

    def _mix(self, low: float) -> int:
        """Move until the particles have forgotten their weights, and return how long that took."""

        def ranks() -> Floats:
            return _ranks(self._rises(low) if self._power else self._heights)

        self._refit(self._move(all_at_once=True)[0])
        first = before = ranks()
        memory = [1.0, 1.0]
        while len(memory) - 2 < _MOST_MOVES and first.std():
            rungs, now = self._move()[1], ranks()
            self._favour(rungs, now - before)
            memory.append(1 - np.mean((now - first) ** 2) / (2 * first.var()))
            before = now
            # What moves cannot change, such as a particle's mode, is not worth more of them.
            if memory[-1] < _MIXED or (len(memory) > 4 and memory[-3] - memory[-1] < 0.03):
                break
        return max(len(memory) - 2, 1)

    def run(self, budget: float, report: Callable[[str], None]) -> None:
        rounded = self._path.target.layout.near_bounds(self._points).any()
        for _ in range(3 if rounded else 1):
            self._mix(0.0)
        if rounded:  # moves under the prior alone put such draws where they belong
            self.stages.append(self._stage(0.0, _MOST_MOVES))
        while self._power < 1:
            if self.evaluations > budget or len(self.stages) > _MOST_STAGES:
                raise StuckError(
                    f"the work budget ran out with the likelihood at power {self._power:.2g}"
                )
            report(f"tempering: the likelihood is at power {self._power:.2g}")
            low, power = self._power, self._next_power()
            rises = self._rises(power)
            self._take(self._points, self._heights + rises, rises)
            self._power = power
            self.stages.append(self._stage(low, self._mix(low)))
